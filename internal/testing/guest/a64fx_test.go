package guest

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/hugepool"
)

const module = "github.com/shmrma/shmrma/"

// multiProcessPackages have tests that need a whole arm64 kernel.
var multiProcessPackages = []string{
	module + "shm",
	module + "cma",
	module + "internal/adopt",
	module + "internal/adopt/freeze",
	module + "osc",
}

// tooSlow matches long tests that add little here: other tests take the same routes, and
// a leak does not depend on the processor.
const tooSlow = `TestBehaviour/^(socket|socket_then_shm|tcp)$|TestCyclesLeaveNothingBehind|TestCreateAndFreeStayFlat`

// neverSkipped need several NUMA nodes or a pool of huge pages, which the guest may be alone in having.
var neverSkipped = []string{
	"TestPagesStayOnTheirNode",
	"TestHugetlbStaysHuge",
	"TestHugetlbBehaviour",
	"TestHugetlbPagesKeepTheirNUMANode",
	"TestAllocatedPagesAreOnTheOwnersNUMANode",
	"TestControlWordsAreOnTheOwnersNUMANode",
	"TestAdoptedPagesStayOnTheOwnersNUMANode",
}

func TestMultiProcessPackagesOnA64FX(t *testing.T) {
	var console bytes.Buffer
	c := Default()
	c.Nodes = 2
	c.Packages = multiProcessPackages
	c.Flags = []string{"-test.short", "-test.skip=" + tooSlow}
	c.Env = append(c.Env, hugepool.Permission)
	c.Env = append(c.Env, "TEST_OWNS_THE_KERNEL=1")
	c.Console = &console
	dependOnSources(t, c)
	report, err := run(t.Context(), t, c)
	if err != nil {
		t.Fatalf("%s\n%v\n%v", &console, report, err)
	}
	t.Logf("\n%v", report)
	if len(report) != len(c.Packages) {
		t.Errorf("%d of %d packages have tests", len(report), len(c.Packages))
	}
	for _, result := range report {
		if result.Passed == 0 {
			t.Errorf("no test of %s passed", result.Package)
		}
	}
	for _, name := range neverSkipped {
		if !strings.Contains(console.String(), "--- PASS: "+name+" ") {
			t.Errorf("%s did not run", name)
		}
	}
}

// dependOnSources lists the folders that the guest's tests are built from. The go
// command notices, and does not reuse this test's result once they have changed.
func dependOnSources(t *testing.T, c Config) {
	list := []string{"list", "-deps", "-test", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}"}
	dirs, err := c.goCommand(t.Context(), append(list, c.Packages...)...)
	if err != nil {
		t.Fatal(err)
	}
	for dir := range strings.Lines(dirs) {
		if _, err := os.ReadDir(strings.TrimSuffix(dir, "\n")); err != nil {
			t.Fatal(err)
		}
	}
}
