package skipping

import (
	"os/exec"
	"testing"
)

func TestIngress(t *testing.T) {
	for _, name := range []string{"made", "removed"} {
		t.Run(name, func(t *testing.T) {
			if exec.Command("kubectl", "get", "--raw", "/apis/networking.k8s.io/v1/ingresses").Run() != nil {
				t.Skip("no v1 Ingress")
			}
		})
	}
}
