// Replays what a Ginkgo 2.22 suite wrote and printed, to whoever gives it Ginkgo's flag.
package specs

import (
	"flag"
	"os"
	"os/exec"
	"testing"
)

var report = flag.String("ginkgo.junit-report", "", "Ginkgo will generate a conformant junit test report")

func TestE2E(t *testing.T) {
	replay := exec.Command("../tools/ginkgo", "--junit-report="+*report)
	replay.Stdout = os.Stdout
	if replay.Run() != nil {
		t.Fail()
	}
}
