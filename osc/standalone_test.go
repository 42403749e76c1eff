package osc_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

// A piped is a Comm that owes nothing to package comm. Its two ranks talk through named pipes.
type piped struct {
	rank    int
	in, out *os.File
}

func (p piped) Rank() int { return p.rank }
func (p piped) Size() int { return 2 }

func (p piped) Allgather(send, recv []byte) error {
	copy(recv[p.rank*len(send):], send)
	must(p.out.Write(send))
	return errorOf(io.ReadFull(p.in, recv[(1-p.rank)*len(send):][:len(send)]))
}

func newPiped(directory string, rank int) piped {
	pipe := func(to int) *os.File {
		name := filepath.Join(directory, strconv.Itoa(to))
		if err := unix.Mkfifo(name, 0o600); !errors.Is(err, os.ErrExist) {
			check(err)
		}
		return must(os.OpenFile(name, os.O_RDWR, 0))
	}
	return piped{rank, pipe(rank), pipe(1 - rank)}
}

// The memory is shared from birth, and errors name the rank that the process took afterwards.
func TestAllocMemBeforeAnyJob(t *testing.T) {
	for name, join := range map[string]func() osc.Comm{
		"comm":    func() osc.Comm { return must(comm.Init()) },
		"foreign": func() osc.Comm { return newPiped(os.Getenv("PIPES"), must(strconv.Atoi(os.Getenv("PMI_RANK")))) },
	} {
		t.Run(name, func(t *testing.T) {
			ranks.Start(t, 2, func(*testing.T) {
				data := must(osc.AllocMem[int64](4))
				data[3] = 7
				c := join()
				w := must(osc.Create(c, data))
				equal("the peer's element", must(osc.SharedQuery[int64](w, 1-c.Rank()))[3], 7)
				check(c.Allgather([]byte{0}, make([]byte, 2)))
				if c.Rank() == 1 {
					ranks.Die()
				}
				lost, named := errors.AsType[*osc.PeerError](errors.Join(w.Fence(), w.Free()))
				expect(named && lost.Rank == 1, "the loss of rank 1 is reported as %v", lost)
			}, ranks.Killed(1), ranks.Env("SHMRMA_ROUTES=shm", "SHMRMA_ADOPT=never", "PIPES="+t.TempDir()))
		})
	}
}
