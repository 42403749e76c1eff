package test

import (
	"slices"
	"strings"
	"testing"
)

func (h host) testLimits(t *testing.T) {
	h.run(t, cRun{"large_windows", 2, "", "large_windows_fit_their_limits"})
	h.run(t, cRun{"space_used_up", 2, "", "--threads the_program_uses_up_its_address_space"})
	for name, option := range map[string]string{
		"too_little_address_space": "-v", "too_little_data": "-d", "too_small_files": "-f",
		"too_few_descriptors": "-n", "too_few_threads": "-u",
	} {
		t.Run(name, func(t *testing.T) {
			output := succeed(t, nil, h.launch(2, h.cases(t), "--threads", name)...)
			wantIn(t, output, "PASS "+name, "left to the host", "ulimit "+option)
			if strings.Count(output, "shmrma:") != 1 {
				t.Errorf("want one line of ours:\n%s", output)
			}
		})
	}
	t.Run("ulimit_v_from_the_start", func(t *testing.T) {
		const name = "a_limit_from_the_start"
		h.mpiexec = slices.Concat([]string{"sh", "-c", `ulimit -v 1000000 && exec "$@"`, "sh"}, h.mpiexec)
		wantIn(t, succeed(t, nil, h.launch(2, h.cases(t), name)...), "PASS "+name, "left to the host", "ulimit -v")
	})
}
