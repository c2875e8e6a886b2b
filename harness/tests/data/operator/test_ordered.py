"""The second test fails after the first, and would pass alone."""

from test_api import need

operator = {"api": "/api/v1"}


def test_turns_ingress_on():
    operator["api"] = "/apis/networking.k8s.io/v1/ingresses"


def test_finds_its_api():
    need(operator["api"])
