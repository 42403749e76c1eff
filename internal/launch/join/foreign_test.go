package join

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/pmi"
)

func setEnvironment(t *testing.T, entries string) {
	t.Setenv(takenVariable, "")
	t.Setenv(pmi.SizeVariable, "")
	for _, f := range foreigners {
		t.Setenv(f.mark, "")
	}
	for entry := range strings.FieldsSeq(entries) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

func wantAlone(t *testing.T) {
	t.Helper()
	launched := Launched()
	if m, err := Job(""); launched || err != nil || m.Size != 1 {
		t.Errorf("launched is %v, with %d ranks and %v; want a world of one", launched, m.Size, err)
	}
}

func TestAForeignLauncherIsAnErrorWithARemedy(t *testing.T) {
	for environment, remedy := range map[string]string{
		"PMIX_RANK=0": "PMI_SIZE=1 if",
		"PMIX_RANK=3": "shmrma run",
		"PMIX_RANK=0 PMIX_NAMESPACE=j PJM_MPI_PROC=4": "PMI_SIZE to the number of ranks and SHMRMA_RENDEZVOUS",
		"PMI_RANK=0":            "without PMI_FD",
		"PMI_RANK=0 PMI_SIZE=2": "shmrma run",
		"PMI_RANK=1 PMI_SIZE=1": "shmrma run",
		"PMI_PORT=a:1 PMI_ID=0": "-pmi-port",
		"SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 PMIX_RANK=0":     "--mpi=pmi2",
		"SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 PMIX_RANK=1":     "PMIX_RANK=1",
		"FLUX_TASK_RANK=0 FLUX_JOB_SIZE=2 FLUX_JOB_ID=j":        "pmi=simple, or set SHMRMA_RENDEZVOUS",
		"JSM_NAMESPACE_RANK=0 JSM_NAMESPACE_SIZE=6 PMIX_RANK=0": "jsrun",
		"MV2_COMM_WORLD_RANK=0 MV2_COMM_WORLD_SIZE=2":           "mpirun_rsh",
		"PALS_RANKID=0 PALS_APID=j PALS_LOCAL_SIZE=1":           "SHMRMA_RENDEZVOUS",
		"ALPS_APP_PE=0": "aprun",
	} {
		t.Run(environment, func(t *testing.T) {
			setEnvironment(t, environment)
			launched := Launched()
			if _, err := Job(""); !launched || !errors.Is(err, pmi.ErrLauncher) || !strings.Contains(err.Error(), remedy) {
				t.Errorf("launched is %v, with %v; want an error with %q", launched, err, remedy)
			}
		})
	}
}

func TestABatchScriptOrAJobOfOneRunsAlone(t *testing.T) {
	for _, environment := range []string{
		"",
		"SLURM_JOB_ID=7 SLURM_NTASKS=96 SLURM_PROCID=0",
		"PJM_JOBID=7 PJM_MPI_PROC=96",
		"PBS_JOBID=7 LSB_JOBID=7 FLUX_URI=local",
		"SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 SLURM_NTASKS=96 PMIX_RANK=0",
		"FLUX_TASK_RANK=0 FLUX_JOB_SIZE=1 PALS_RANKID=0",
		"JSM_NAMESPACE_RANK=0 JSM_NAMESPACE_SIZE=1 PMIX_RANK=0",
		"PMIX_RANK=0 PMI_SIZE=1",
		"PMI_RANK=0 PMI_SIZE=1",
	} {
		t.Run(environment, func(t *testing.T) {
			setEnvironment(t, environment)
			wantAlone(t)
		})
	}
}

func TestAChildOfARankIsNoRank(t *testing.T) {
	setEnvironment(t, "PMIX_RANK=2 PMIX_NAMESPACE=first PMI_SIZE=3")
	if m, err := Job(t.TempDir()); err != nil || m.Rank != 2 || m.Size != 3 || os.Getenv("PMIX_RANK") != "2" {
		t.Fatalf("rank %d of %d, %v, and PMIX_RANK=%s", m.Rank, m.Size, err, os.Getenv("PMIX_RANK"))
	}
	wantAlone(t)
	t.Setenv(pmixJob, "second")
	if !Launched() {
		t.Error("a rank of a job that the first has started takes itself for a child")
	}
}

func TestJobsWithoutANameShareNoDirectory(t *testing.T) {
	setEnvironment(t, "PMI_RANK=0 PMI_SIZE=2 PMI_JOBID=")
	if _, err := Job(t.TempDir()); !errors.Is(err, pmi.ErrLauncher) {
		t.Errorf("got %v", err)
	}
}
