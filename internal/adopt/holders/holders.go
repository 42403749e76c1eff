// Package holders decides whether pages may be swapped: only if nothing but
// this process's page table leads to them. A device or an asynchronous read that
// holds a page would go on using the old one.
//
// What the process has open or mapped tells who could hold a page (kinds.go,
// survey.go). Usually nobody could, and that settles it. A GPU or an unknown
// device refuses every swap. For verbs, asynchronous I/O and their like, the
// pages themselves are tested (pagetest.go).
//
// vmsplice and MSG_ZEROCOPY need no test. They only read, and the old page keeps
// the bytes that they were given, which the program may not change meanwhile.
//
// A holder may arrive at any time, so the answer that counts is given during the
// freeze. What [Inspector.Veto] calls is therefore nosplit and norace, and does not
// allocate or store a pointer. It may write to the Inspector, since no page has been copied yet.
package holders

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/shmrma/shmrma/internal/adopt/vma"
)

var (
	// ErrBusy marks a refusal that may pass, such as for a transfer under way. All others last.
	ErrBusy = errors.New("the pages are busy")
	// ErrUntested is the ErrBusy of the first swap that needs the page test. The test is now ready.
	ErrUntested = fmt.Errorf("%w: they have yet to be tested", ErrBusy)
	// ErrHeld is the ErrBusy of a page that has failed the test.
	ErrHeld = fmt.Errorf("%w: one is pinned, by a transfer under way or a registration", ErrBusy)
	// ErrMapped is the ErrBusy of an adopted page that cannot be tested until peers drop it from their page tables.
	ErrMapped = fmt.Errorf("%w: a peer still maps one, which hides whether it is pinned", ErrBusy)
)

var pageSize = uintptr(os.Getpagesize())

// An Inspector answers for one range at a time. It is not safe for concurrent use.
type Inspector struct {
	kinds    []kind // the site's own, then knownKinds
	testable bool   // the page test has been seen to work
	wasClear bool   // the latest survey found no refusal that lasts
	wasBusy  bool   // at the latest Veto
	noQuery  bool   // the kernel lists mappings only as text

	target          vma.Range
	shared, hugetlb bool

	verdict verdict
	errno   syscall.Errno
	holder  int // in kinds: the worst that was found, or -1
	name    struct {
		text   [128]byte
		length int
	}
	scratch
}

type verdict uint8

const (
	free       verdict = iota
	suspected          // until the pages have been tested
	held               // by the page test
	mapped             // by another process, which hides holders from the page test
	untestable         // the page test failed with errno
	opaque             // a device rules out every swap
	changing           // a userfaultfd cannot answer until its handler has read an event
	watched            // by a userfaultfd
	unreadable         // /proc failed with errno
)

// New returns an Inspector that takes the safe devices to hold no pages.
// Each is a path, which may end in * to stand for all that start so.
func New(safeDevices []string) *Inspector {
	in := new(Inspector)
	for _, pattern := range safeDevices {
		in.kinds = append(in.kinds, kind{pattern: pattern})
	}
	in.kinds = append(in.kinds, knownKinds()...)
	return in
}

// Check finds the refusals that last, and so spares a freeze. It does not test
// the pages, and while no such refusal is to be expected it leaves all to Veto.
func (in *Inspector) Check(r vma.Range) error {
	if in.wasClear {
		return nil
	}
	const sample = 4 << 20 // A userfaultfd is asked page by page, and r may be vast.
	in.target = r.Clip(vma.Range{Start: r.Start, End: r.Start + sample})
	if in.survey(); in.verdict == suspected {
		return in.needPageTest()
	}
	return in.Reason()
}

// Aim names the pages that Veto answers for. Once pages have been found busy, it
// asks at once, so that trying again costs no freeze while they stay so.
func (in *Inspector) Aim(m vma.Mapping) error {
	in.target, in.shared = m.Range, m.Access&vma.Shared != 0
	if in.testable {
		size, _ := vma.PageSize(m) // It fails for memory that is gone, which the freeze notices.
		in.hugetlb = size > pageSize
	}
	if in.wasBusy && in.Veto() {
		return in.Reason()
	}
	return nil
}

// Veto tells whether the pages must stay. Its answer holds while no thread of the process runs.
//
//go:nosplit
//go:norace
func (in *Inspector) Veto() bool {
	if in.survey(); in.verdict == suspected && in.testable {
		in.verdict = indirect.testPages(in)
	}
	in.wasBusy = in.verdict == held || in.verdict == mapped
	return in.verdict != free
}

// Reason explains the latest Veto.
func (in *Inspector) Reason() error {
	switch in.verdict {
	case suspected:
		if err := in.needPageTest(); err != nil {
			return err
		}
		return fmt.Errorf("%w; the process has %s", ErrUntested, in.describeHolder())
	case held:
		if in.hugetlb {
			return fmt.Errorf("%w, or else no huge page is free for the test; the process has %s", ErrHeld, in.describeHolder())
		}
		return fmt.Errorf("%w; the process has %s", ErrHeld, in.describeHolder())
	case mapped:
		return fmt.Errorf("%w; the process has %s", ErrMapped, in.describeHolder())
	case untestable:
		return fmt.Errorf("the process has %s, and these pages cannot be tested for pins: mbind: %w", in.describeHolder(), in.errno)
	case opaque:
		return fmt.Errorf("the process has %s, which may hold any page unseen; %s", in.describeHolder(), in.remedy())
	case changing:
		return fmt.Errorf("%w: a userfaultfd has an event pending", ErrBusy)
	case watched:
		return fmt.Errorf("a userfaultfd watches %v, and a swap would bypass its handler or wait for it; with libfabric, set FI_MR_CACHE_MONITOR=memhooks", in.target)
	case unreadable:
		return fmt.Errorf("cannot tell from /proc what the process has open: %w", in.errno)
	default:
		return nil
	}
}

func (in *Inspector) needPageTest() error {
	if in.testable {
		return nil
	}
	if err := TryPageTest(); err != nil {
		return fmt.Errorf("the process has %s, and no test tells which pages are pinned (%w); %s", in.describeHolder(), err, in.remedy())
	}
	in.testable = true
	return nil
}

func (in *Inspector) holderName() string { return string(in.name.text[:in.name.length]) }

func (in *Inspector) describeHolder() string {
	if in.name.length == 0 {
		return in.kinds[in.holder].what
	}
	return fmt.Sprintf("%s (%s)", in.kinds[in.holder].what, in.holderName())
}

func (in *Inspector) remedy() string {
	const remedy = "use MPI_Alloc_mem or an allocate window"
	if name := in.holderName(); name != "" && name[0] == '/' && name[1] != '[' {
		return remedy + ", or name the device in SHMRMA_SAFE_DEVICES if it never holds a window's pages"
	}
	return remedy
}
