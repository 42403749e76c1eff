package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/freeze"
	"github.com/shmrma/shmrma/internal/adopt/holders"
	"github.com/shmrma/shmrma/internal/adopt/vma"
	"github.com/shmrma/shmrma/internal/procself"
	"github.com/shmrma/shmrma/internal/tally"
)

// ErrBusy accompanies ErrRefused or ErrStillShared when the obstacle may pass,
// as a transfer under way does. Without it, trying again soon is in vain.
var ErrBusy = holders.ErrBusy

// checkMappings says why the pages of r cannot be adopted, if they cannot.
func (s *Space) checkMappings(r vma.Range, mappings []vma.Mapping) error {
	at := r.Start
	for _, m := range mappings {
		if m.Start != at {
			break
		}
		if objection := s.objection(m); objection != "" {
			if m.Name != "" {
				objection += " (" + m.Name + ")"
			}
			return fmt.Errorf("%v is %s", m.Range, objection)
		}
		at = m.End
	}
	if at != r.End {
		return fmt.Errorf("page %#x is not mapped", at)
	}
	return nil
}

func (s *Space) objection(m vma.Mapping) string {
	var file unix.Stat_t
	switch {
	case m.Access&vma.ReadWrite == unix.PROT_READ:
		return "read-only"
	case m.Access&vma.ReadWrite != vma.ReadWrite:
		return "not both readable and writable"
	case s.owns(m):
		return ""
	case m.Access&vma.Shared != 0:
		return "a shared mapping, which would be cut off from its other users"
	case m.Clip(s.staging.Range).Size() > 0:
		return "the library's own memory"
	case m.Inode == 0, m.Name == "/dev/zero":
		return ""
	case !strings.HasPrefix(m.Name, "/"),
		unix.Stat(m.Name, &file) == nil && file.Mode&unix.S_IFMT != unix.S_IFREG:
		return "device memory"
	}
	return ""
}

// checkFreezable avoids a freeze that could only time out.
func checkFreezable() error {
	status, err := procself.Status()
	if err != nil {
		return err
	}
	if tracer := status.Number("TracerPid"); tracer != 0 {
		return fmt.Errorf("the process is traced by PID %d", tracer)
	}
	if len(status.Values("NSpid")) > 1 {
		return errors.New("/proc belongs to another PID namespace (unshare --mount-proc)")
	}
	return nil
}

// checkSwappable finds the refusals that last, before any work is done to swap some mappings, which are in order.
func (s *Space) checkSwappable(mappings ...vma.Mapping) error {
	if err := checkFreezable(); err != nil {
		return err
	}
	for _, m := range mappings {
		if err := s.blocked.check(m.Range); err != nil {
			return err
		}
	}
	return s.holders.Check(vma.Range{Start: mappings[0].Start, End: mappings[len(mappings)-1].End})
}

// swapUnlessHeld is how every adoption and release swaps pages.
func (s *Space) swapUnlessHeld(swap freeze.Swap) error {
	if err := cmp.Or(s.blocked.check(swap.Range), s.holders.Aim(swap.Mapping)); err != nil {
		return err
	}
	swap.Guard = s.holders
	began := time.Now()
	_, err := freeze.Run(s.segment.Fd(), s.maps, swap)
	tally.Frozen(began)
	if errors.Is(err, freeze.ErrVetoed) {
		if err = s.holders.Reason(); errors.Is(err, holders.ErrUntested) {
			return s.swapUnlessHeld(swap)
		}
	}
	return err
}
