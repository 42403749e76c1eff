package meetings

import (
	"errors"
	"io"
	"os"
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/osc"
)

func init() {
	roles["share-then-dial"] = func(name string, _ []int) error {
		if err := shareOverPipes(pipes{1, os.Stdin, os.Stdout}); err != nil {
			return err
		}
		c, err := dial(name)
		if err != nil {
			return err
		}
		return work(c)
	}
}

// pipes is a program's own communicator of two.
type pipes struct {
	rank int
	in   io.Reader
	out  io.Writer
}

func (p pipes) Rank() int { return p.rank }
func (p pipes) Size() int { return 2 }

func (p pipes) Allgather(send, recv []byte) error {
	_, sent := p.out.Write(send)
	copy(recv[p.rank*len(send):], send)
	_, received := io.ReadFull(p.in, recv[(1-p.rank)*len(send):][:len(send)])
	return errors.Join(sent, received)
}

func shareOverPipes(p pipes) error {
	if _, err := comm.Init(); err != nil { // so each is rank 0 of its own world
		return err
	}
	win, err := osc.AllocateOf[int](p, 1)
	if err != nil {
		return err
	}
	return swap(win, p.rank)
}

func TestProgramsMeetAfterAWindowOnTheirOwnCommunicator(t *testing.T) {
	child.Run(t, func() { // since a process keeps such a peer for good
		l, name := listen(t)
		p := launch(t, nil, "share-then-dial", name)
		must(t, shareOverPipes(pipes{0, p.output, p.input}))
		c := accept(t, l)
		if self, _ := comm.Self(); c.Group().RanksIn(self.Group())[1] != comm.Undefined {
			t.Fatal("the dialer is taken for this process")
		}
		must(t, work(c))
		p.finish()
	})
}
