package test

import (
	"flag"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/guest"
)

var rdmaSpanningFlag = flag.Bool("rdma-spanning", false, "run windows that span nodes over Soft-RoCE")

// testSpanningOverRoCE leaves the hosts no transport between ranks but the adapter, which writes to registered pages.
func testSpanningOverRoCE(t *testing.T, hosts []host, shmrma string) {
	if !*rdmaSpanningFlag {
		t.Skip("takes minutes in an emulated machine; needs -rdma-spanning")
	}
	script, err := filepath.Abs(twoNodes)
	child.Must(t, err)
	sources, err := filepath.Glob("testdata/c/spanning*.c")
	child.Must(t, err)
	sources = append(sources, "testdata/c/main.c", "testdata/c/support.c", "testdata/c/scatter.c")
	var commands []guest.Command
	wanted := 0
	for _, h := range slices.Backward(hosts) {
		if !h.in(openMPI4 | mpich4) {
			continue
		}
		env := onUCX + "ROUNDS=4 "
		cases := strings.Fields("spanning_query_gives_memory_of_node_mates spanning_malloc spanning_pages spanning_counter_by " +
			"spanning_counter_under spanning_fence_orders")
		if h.in(openMPI4) { // whose osc/ucx alone crashes in the random programs
			env += "OMPI_MCA_pml=ucx OMPI_MCA_btl=self OMPI_MCA_osc=^pt2pt,rdma OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any"
		} else {
			cases = append(cases, "spanning_programs_at")
		}
		h = h.installed(t, shmrma)
		program := h.compile(t, h.mpicc, "cases", append(sources, "-pthread", "-Wno-deprecated-declarations")...)
		launch := h.onTwoNodes("2+2", program, "--spanning")[1:]
		commands = append(commands, guest.Command{Name: h.name, Words: slices.Concat(strings.Fields(env), []string{script, "-n"}, launch, cases)})
		wanted += len(cases)
	}
	runOverRoCE(t, commands, "PASS spanning_", wanted)
}
