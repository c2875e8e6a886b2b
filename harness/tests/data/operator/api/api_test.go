//go:build operator

package api

import (
	"os/exec"
	"testing"
)

// Go's test cache does not see what is read before the tests begin.
var kubectl, _ = exec.LookPath("kubectl")

func TestIngress(t *testing.T) {
	if out, err := exec.Command(kubectl, "get", "--raw", "/apis/networking.k8s.io/v1/ingresses").CombinedOutput(); err != nil {
		t.Fatalf("no v1 Ingress: %s", out)
	}
}
