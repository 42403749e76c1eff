package comparison

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/child"
)

func TestLaunchersAsPeopleTypeThem(t *testing.T) {
	home := t.TempDir()
	bin := filepath.Join(home, "my mpi")
	child.Must(t, os.Mkdir(bin, 0o700))
	for _, name := range []string{"mpirun", "mpiexec.hydra", "srun", "env", "nice", "start"} {
		child.Must(t, os.WriteFile(filepath.Join(bin, name), nil, 0o700))
	}
	t.Setenv("PATH", bin)
	t.Setenv("HOME", home)
	for typed, want := range map[string]string{
		" mpirun ":                           "mpirun|-n|2",
		"mpirun -np 2 --bind-to core":        "mpirun|-np|2|--bind-to|core",
		"mpiexec.hydra numactl -l":           "mpiexec.hydra|-n|2|numactl|-l",
		"srun --mpi=pmix":                    "srun|-N|1|-n|2|--mpi=pmix",
		"srun -N1 -c 4":                      "srun|-n|2|-N1|-c|4",
		"srun -n2":                           "srun|-n2",
		"srun --ntasks=2":                    "srun|--ntasks=2",
		"srun --ntasks-per-node=2 -N 1":      "srun|-n|2|--ntasks-per-node=2|-N|1",
		`mpirun --mca osc '^ucx' -x "A=b c"`: "mpirun|-n|2|--mca|osc|^ucx|-x|A=b c",
		bin + "/mpirun":                      "mpirun|-n|2",
		bin + "/mpirun -n 2":                 "mpirun|-n|2",
		"'" + bin + "/mpirun' -v":            "mpirun|-n|2|-v",
		`~/my\ mpi/mpirun`:                   "mpirun|-n|2",
		"A=1 mpirun":                         "env|A=1|mpirun|-n|2",
		"nice -n 5 mpirun":                   "nice|-n|5|mpirun|-n|2",
		"start pair":                         "start|pair",
		"mpirun -np 48":                      "the comparison needs exactly 2 ranks, not 48",
		"srun -n1":                           "the comparison needs exactly 2 ranks, not 1",
		"mpirum -n 2":                        `"mpirum": executable file not found in $PATH`,
		`mpirun "-n`:                         "Unterminated double-quoted string",
		" ":                                  "it names no program",
	} {
		words, err := splitCommand(typed)
		if err == nil {
			words, err = withTwoRanks(words)
		}
		got := strings.TrimPrefix(strings.Join(words, "|"), bin+"/")
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s gave %s, want %s", typed, got, want)
		}
	}
}

func TestBindingOfAPair(t *testing.T) {
	for places, want := range map[[2]string]string{
		{"n 0 1 1", "n 1 2 2"}:     "bound to CPUs 0 and 1",
		{"n 0-1 3 3", "n 2-3 c c"}: "bound to CPUs 0-1 and 2-3",
		{"n 0 1 -", "n 1 2 -"}:     "bound to CPUs 0 and 1",
		{"n 0 0,00000001 1,00000001", "n 32 1,00000000 1,00000001"}: "they share a core (CPUs 0 and 32)",
		{"n 0 1 1", "n 0 1 1"}:     "they share a core (CPUs 0 and 0)",
		{"n 0-3 f 1", "n 0-3 f 1"}: "not bound to cores of their own (CPUs 0-3 and 0-3)",
		{"n - - -", "n - - -"}:     "their binding is unknown",
	} {
		got, apart := describePair(parsePlace(places[0]), parsePlace(places[1]))
		if got != "2 on n; "+want || apart != strings.HasPrefix(want, "bound") {
			t.Errorf("%q gave %s, %v; want %s", places, got, apart, want)
		}
	}
}

func TestLibraryNames(t *testing.T) {
	for version, want := range map[string]string{
		"Open MPI v4.1.4, package: Debian OpenMPI, ident: 4.1.4": "Open MPI 4.1.4",
		"MPICH Version:\t4.0.2":                                  "MPICH 4.0.2",
		"MVAPICH2 Version      :\t2.3.7":                         "MVAPICH2 2.3.7",
		"Intel(R) MPI Library 2021.13 for Linux* OS":             "Intel(R) MPI Library 2021.13",
	} {
		if got := libraryName(version); got != want {
			t.Errorf("%q gave %q, want %q", version, got, want)
		}
	}
}
