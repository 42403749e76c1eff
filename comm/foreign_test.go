package comm_test

import (
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/ranks"
)

func TestALauncherThatCannotBeJoinedIsAnError(t *testing.T) {
	runProgram(t, nil, []string{"PMIX_RANK=0"}, 1, "PMIX_RANK=0", "shmrma run")
	runProgram(t, nil, []string{"PMI_RANK=0", "PMI_SIZE=2"}, 1, "without PMI_FD", "shmrma run")
}

// Each rank gets the variables that the launcher would give it.
func TestForeignLaunchersMeetInADirectory(t *testing.T) {
	for name, variables := range map[string]string{
		"pmix": "PMIX_RANK=$PMI_RANK PMIX_NAMESPACE=job PMI_SIZE=3",
		"srun": "SLURM_PROCID=$PMI_RANK SLURM_STEP_NUM_TASKS=3 SLURM_JOB_ID=7 SLURM_STEP_ID=0",
	} {
		t.Run(name, func(t *testing.T) {
			directory := t.TempDir()
			ranks.Run(t, 3, func(t *testing.T, world *comm.Comm) {
				wantMembers(t, world, world, 0, 1, 2)
				check(t, exchange(world, 1, 1000))
			}, ranks.Prefix("sh", "-c", `exec env -u PMI_FD -u PMI_RANK -u PMI_SIZE `+variables+` "$@"`, "sh"), ranks.Env("SHMRMA_RENDEZVOUS="+directory))
			wantEmpty(t, directory)
		})
	}
}
