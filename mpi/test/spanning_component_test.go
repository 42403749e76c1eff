package test

import (
	"slices"
	"testing"
)

// testSpanningComponent runs with no preloaded library, so only adoption can map the memory.
func (h host) testSpanningComponent(t *testing.T) {
	needNodes(t)
	home := homeWith(t, "", h.built(t, h.kind, "mca_osc_shmrma.so"))
	cases := []string{"spanning_query", "spanning_counter_through", "spanning_fence_orders", "spanning_polling"}
	launch := slices.Concat([]string{twoNodes, "2+2"}, h.mpiexec, []string{h.cases(t), "--spanning"}, cases)
	output := succeed(t, []string{home, "SHMRMA_ADOPT=always", counting}, launch...)
	for _, name := range cases {
		wantIn(t, output, "PASS "+name)
	}
	wantSharedMemory(t, output)
}
