package route

import (
	"errors"
	"testing"

	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/wait"
)

// The gate stays shut throughout a fork, while the owner's threads run on private pages.
func TestNoErrandIsOfferedAtAShutGate(t *testing.T) {
	a := new(arena.Arena)
	a.Init()
	id, err := a.Admit()
	child.Must(t, err)
	guest, err := a.Visit(id)
	child.Must(t, err)
	a.Gate().Lock()

	errWaited := errors.New("had to wait")
	m := memory{guest: &guest, watch: &wait.Watch{Check: func() error { return errWaited }}, target: &Target{Window: new(Window)}}
	child.WantError(t, m.moveBlock(make([]byte, 8), 0, false), errWaited, "")
	if a.Desk.Staffing != arena.Unwanted {
		t.Error("the origin asked for a clerk")
	}
}
