package tally

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestCounting(t *testing.T) {
	started.Store(false)
	counted = Events{}
	Adopted(1)
	Refused("adoption", errors.New("too early"))
	Start()
	for i := range 2 {
		Adopted(4096)
		Frozen(time.Now().Add(-time.Duration(i+1) * time.Hour))
		Refused("adoption", fmt.Errorf("%#x-%#x is read-only (/lib/a.so.6)", 0x7f00<<i, 0xa000<<i))
		Refused("adoption", fmt.Errorf("the process is traced by PID %d", 41+i))
		Refused("cma", nil)
	}
	got := Counted()
	if a := got.Adoption; a.Ranges != 2 || a.Bytes != 8192 || a.Freezes != 2 || a.Frozen.Truncate(time.Hour) != 3*time.Hour || a.LongestFreeze.Truncate(time.Hour) != 2*time.Hour {
		t.Errorf("counted %+v", a)
	}
	want := []Refusal{{"adoption", "* is read-only (/lib/a.so.6)", 2, ""}, {"adoption", "the process is traced by PID *", 2, ""}}
	if !slices.Equal(got.Refusals, want) {
		t.Errorf("counted %+v", got.Refusals)
	}
}
