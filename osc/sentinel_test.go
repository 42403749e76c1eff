package osc_test

import (
	"errors"
	"testing"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/osc"
)

func TestErrOpMatchesAcrossPackages(t *testing.T) {
	_, ofAtomics := atomics.FetchAndOp(atomics.BitOr, new(float64), 1)
	ofPeer := rmaerr.Decode(rmaerr.Code(osc.ErrOp), "from another process")
	for _, err := range []error{ofAtomics, ofPeer, osc.ErrOp} {
		if !errors.Is(err, osc.ErrOp) || !errors.Is(err, atomics.ErrOp) || errors.Is(err, osc.ErrType) || errors.Is(err, atomics.ErrOperands) {
			t.Errorf("%q must match both ErrOps, and nothing else", err)
		}
	}
	if got, want := ofAtomics.Error()+"; "+osc.ErrOp.Error(), "atomics: operation not defined: bit or on float64; invalid operation"; got != want {
		t.Errorf("got the texts %q, want %q", got, want)
	}
}
