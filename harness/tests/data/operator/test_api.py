import subprocess


def need(path):
    subprocess.run(["kubectl", "get", "--raw", path], check=True, stdout=subprocess.DEVNULL)


def test_core():
    print("\x1b[32mgreen\x1b[0m")
    need("/api/v1")


def test_ingress():
    need("/apis/networking.k8s.io/v1/ingresses")


def test_offline():
    assert sorted("ba") == ["a", "b"]
