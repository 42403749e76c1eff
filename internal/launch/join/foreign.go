package join

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/shmrma/shmrma/internal/pmi"
)

// A foreign launcher speaks no protocol that this package does. Each field names a variable.
type foreign struct {
	name   string
	mark   string // is set in its tasks, and not in a batch script
	rank   string
	size   string // empty if it tells only through its library
	job    string // differs between launches; empty if there is none
	remedy string
}

// One launch may match several rows, so those that say more come first.
var foreigners = []foreign{
	{"srun", slurmTasks, "SLURM_PROCID", slurmTasks, "SLURM_JOB_ID", "use srun --mpi=pmi2"},
	{"Flux", "FLUX_TASK_RANK", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", "FLUX_JOB_ID", "use flux run -o pmi=simple"},
	{"jsrun", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", pmixJob, ""},
	{"mpirun_rsh", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MPIRUN_ID", ""},
	{"mpiexec", "PMI_PORT", "PMI_ID", "", "", "run mpiexec without -pmi-port"},
	{"PALS", "PALS_RANKID", "PALS_RANKID", "", "PALS_APID", ""},
	{"aprun", "ALPS_APP_PE", "ALPS_APP_PE", "", "ALPS_APP_ID", ""},
	{"a PMIx launcher", "PMIX_RANK", "PMIX_RANK", "", pmixJob, ""}, // Fujitsu's mpiexec is one
	{"a PMI launcher", pmi.RankVariable, pmi.RankVariable, "", "PMI_JOBID", ""},
}

// takenVariable holds the place that an ancestor has taken. The launcher's own variables
// stay, as the program or an MPI in it may need them.
const takenVariable = "COMM_TAKEN_PLACE"

// foreignPlace describes the launch and the rank, as far as foreign launchers do.
func foreignPlace() string {
	var place []string
	for _, f := range foreigners {
		if os.Getenv(f.mark) != "" {
			place = append(place, f.mark+"="+os.Getenv(f.mark)+","+f.jobName())
		}
	}
	return strings.Join(place, " ")
}

func (f foreign) jobName() string {
	if os.Getenv(f.job) == "" {
		return ""
	}
	return os.Getenv(f.job) + "." + os.Getenv("SLURM_STEP_ID") // the steps of a Slurm job share its ID
}

// sizeVariable falls back on PMI's, which several launchers set, and which a user can.
func (f foreign) sizeVariable() string { return cmp.Or(f.size, pmi.SizeVariable) }

// foreignLauncher returns the one that has started this process, unless its job has just one rank.
func foreignLauncher() (launcher foreign, found bool) {
	if foreignPlace() == os.Getenv(takenVariable) {
		return foreign{}, false
	}
	present := slices.DeleteFunc(slices.Clone(foreigners), func(f foreign) bool { return os.Getenv(f.mark) == "" })
	alone := false
	for _, f := range present {
		size := os.Getenv(f.sizeVariable())
		if cmp.Or(os.Getenv(f.rank), "0") != "0" || cmp.Or(size, "1") != "1" {
			return f, true
		}
		alone = alone || size == "1"
	}
	if alone || len(present) == 0 {
		return foreign{}, false
	}
	return present[0], true
}

// join meets the other ranks in the rendezvous directory, or says what that would take.
func (f foreign) join(rendezvous string) (Member, error) {
	named := f.jobName() != "" && os.Getenv(f.rank) != "" // or two jobs could mix in one directory
	sized := os.Getenv(f.sizeVariable()) != ""
	if named && sized && rendezvous != "" {
		m, err := readPlace(f.rank, f.sizeVariable())
		m.Board = newDirectoryBoard(rendezvous, f.jobName(), m.Rank)
		return m, err
	}
	remedies := []string{cmp.Or(f.remedy, "start the program with shmrma run, or with the mpiexec of MPICH or Open MPI")}
	switch {
	case named && sized:
		remedies = append(remedies, "set SHMRMA_RENDEZVOUS to a directory that all ranks share")
	case named:
		remedies = append(remedies, "set "+f.sizeVariable()+" to the number of ranks and SHMRMA_RENDEZVOUS to a directory that they share")
	}
	if !sized {
		remedies = append(remedies, "set "+f.sizeVariable()+"=1 if this is the only rank")
	}
	return Member{}, fmt.Errorf("%w: %s has started this process (%s=%s) without %s; %s",
		pmi.ErrLauncher, f.name, f.mark, os.Getenv(f.mark), pmi.SocketVariable, strings.Join(remedies, ", or "))
}
