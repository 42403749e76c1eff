package doctor

import "testing"

func TestCPUList(t *testing.T) {
	if got := cpuList([]int{0, 1, 2, 5, 7, 8}); got != "0-2,5,7-8" {
		t.Errorf("got %q", got)
	}
}
