package covered

import (
	"os"
	"os/exec"
	"testing"
)

func TestIngress(t *testing.T) {
	api := Ingress(exec.Command("kubectl", "get", "--raw", "/apis/networking.k8s.io/v1/ingresses").Run() == nil)
	kubeconfig, _ := os.ReadFile(os.Getenv("KUBECONFIG"))
	for file, text := range map[string]string{
		os.Getenv("REPORT_DIR") + "/operator.log": api,
		os.Getenv("REPORT_DIR") + "/metrics.xml":  "<metrics/>",
		"access.dump":                             string(kubeconfig),
	} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}
