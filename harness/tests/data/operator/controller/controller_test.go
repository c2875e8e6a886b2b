// As envtest does, this boots a control plane from KUBEBUILDER_ASSETS and tests that.
package controller

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

var dir, port string

func start(name string, args ...string) *os.Process {
	command := exec.Command(filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), name), args...)
	command.Dir = dir
	if err := command.Start(); err != nil {
		panic(err)
	}
	return command.Process
}

func get(path string) ([]byte, error) {
	return exec.Command("kubectl", "--kubeconfig=/dev/null", "--server=https://127.0.0.1:"+port, "--token=t",
		"--insecure-skip-tls-verify", "get", "--raw", path).CombinedOutput()
}

func TestMain(m *testing.M) {
	dir, _ = os.MkdirTemp("", "envtest")
	defer os.RemoveAll(dir)
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	port = fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
	listener.Close()
	os.WriteFile(dir+"/tokens", []byte("t,admin,1,system:masters\n"), 0o600)
	exec.Command("openssl", "genrsa", "-out", dir+"/key", "2048").Run()
	defer start("etcd", "--listen-client-urls=unix://etcd.sock:0", "--advertise-client-urls=unix://etcd.sock:0",
		"--listen-peer-urls=unix://peer.sock:0").Kill()
	defer start("kube-apiserver", "--etcd-servers=unix://etcd.sock:0", "--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1", "--secure-port="+port, "--insecure-port=0", "--cert-dir=.",
		"--token-auth-file=tokens", "--service-cluster-ip-range=127.96.0.0/16", "--endpoint-reconciler-type=none",
		"--service-account-issuer=test", "--service-account-key-file=key", "--service-account-signing-key-file=key").Kill()
	for tries := 0; tries < 200; tries++ {
		if _, err := get("/api/v1/namespaces/default"); err == nil {
			break
		}
		time.Sleep(time.Second)
	}
	m.Run()
}

func need(t *testing.T, path string) {
	if out, err := get(path); err != nil {
		t.Fatalf("%s", out)
	}
}

func TestDeployment(t *testing.T) { need(t, "/apis/apps/v1/deployments") }

func TestIngress(t *testing.T) { need(t, "/apis/networking.k8s.io/v1beta1/ingresses") }
