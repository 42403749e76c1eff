// Package join is a rank's side of a launch: it finds out from the environment
// who started this process, and swaps a short string with a few other ranks.
package join

import (
	"encoding/hex"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/pmi"
)

// The variables of launchers that do not speak PMI-1 over a descriptor.
const (
	openMPIRank      = "OMPI_COMM_WORLD_RANK"
	openMPISize      = "OMPI_COMM_WORLD_SIZE"
	openMPILocalSize = "OMPI_COMM_WORLD_LOCAL_SIZE"
	pmixJob          = "PMIX_NAMESPACE"
	pmixDirectory    = "PMIX_SERVER_TMPDIR"
	slurmTasks       = "SLURM_STEP_NUM_TASKS"
)

// A Board is where ranks meet before they can reach each other.
type Board interface {
	// Exchange publishes value, which is not empty, and returns the values of the neighbours.
	// All ranks call it equally often, and each is a neighbour of its neighbours.
	Exchange(value []byte, neighbours []int) ([][]byte, error)
	// Close removes every trace, so the neighbours must be done with Exchange.
	Close() error
}

// A Member is this process's place in its job.
type Member struct {
	Rank, Size int
	Board
}

// Launched reports whether a launcher has started this process as a rank.
func Launched() bool {
	_, foreign := foreignLauncher()
	return os.Getenv(pmi.SocketVariable) != "" || os.Getenv(openMPIRank) != "" || foreign
}

// Job joins the job that this process belongs to, which is a job of one if it
// was started alone. Children of this process will not take themselves for ranks.
// The rendezvous directory, if not empty, is for launchers without PMI-1.
func Job(rendezvous string) (Member, error) {
	defer func() {
		for _, name := range []string{pmi.SocketVariable, openMPIRank, slurmTasks} {
			os.Unsetenv(name)
		}
		if place := foreignPlace(); place != "" {
			os.Setenv(takenVariable, place)
		}
	}()
	switch {
	case os.Getenv(pmi.SocketVariable) != "":
		return throughPMI()
	case os.Getenv(openMPIRank) != "":
		return throughDirectory(rendezvous)
	}
	if launcher, found := foreignLauncher(); found {
		return launcher.join(rendezvous)
	}
	return Member{0, 1, nobody{}}, nil
}

func readPlace(rankVariable, sizeVariable string) (m Member, err error) {
	rank, size := os.Getenv(rankVariable), os.Getenv(sizeVariable)
	if m.Rank, err = strconv.Atoi(rank); err == nil {
		m.Size, err = strconv.Atoi(size)
	}
	if err != nil || m.Rank < 0 || m.Rank >= m.Size {
		return m, fmt.Errorf("%w: %s=%q and %s=%q name no rank", pmi.ErrLauncher, rankVariable, rank, sizeVariable, size)
	}
	return m, nil
}

type nobody struct{}

func (nobody) Exchange([]byte, []int) ([][]byte, error) { return nil, nil }
func (nobody) Close() error                             { return nil }

type pmiBoard struct {
	*pmi.Client
	rank, round int
}

func throughPMI() (Member, error) {
	m, err := readPlace(pmi.RankVariable, pmi.SizeVariable)
	if err != nil {
		return m, err
	}
	text := os.Getenv(pmi.SocketVariable)
	fd, err := strconv.Atoi(text)
	if err == nil {
		_, err = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE) // never write to some other file
	}
	if err != nil {
		return m, fmt.Errorf("%w: %s=%q is not an inherited socket: %w", pmi.ErrLauncher, pmi.SocketVariable, text, err)
	}
	client, err := pmi.NewClient(os.NewFile(uintptr(fd), "pmi"))
	m.Board = &pmiBoard{Client: client, rank: m.Rank}
	return m, err
}

func (b *pmiBoard) Exchange(value []byte, neighbours []int) ([][]byte, error) {
	b.round++
	key := func(rank int) string { return fmt.Sprintf("shmrma-%d-%d", b.round, rank) }
	if err := b.Put(key(b.rank), hex.EncodeToString(value)); err != nil {
		return nil, err
	}
	if err := b.Barrier(); err != nil {
		return nil, err
	}
	values := make([][]byte, len(neighbours))
	for i, rank := range neighbours {
		text, err := b.Get(key(rank))
		if err == nil {
			values[i], err = hex.DecodeString(text)
		}
		if err != nil {
			return nil, fmt.Errorf("look up rank %d: %w", rank, err)
		}
	}
	return values, nil
}
