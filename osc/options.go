package osc

import (
	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/window"
)

const defaultNotifications = 16

// An Option changes how the calling rank's part of a window is made.
type Option struct{ apply func(*window.Config) }

// Adoption says when the program's own memory is turned into shared memory.
type Adoption uint8

// The policies of adoption.
const (
	AdoptAuto   = Adoption(settings.AdoptAuto)   // when a peer asks for a pointer, or once it pays
	AdoptAlways = Adoption(settings.AdoptAlways) // in Create or Attach
	AdoptNever  = Adoption(settings.AdoptNever)
)

// WithAdoption overrides SHMRMA_ADOPT for this rank's memory in a create or dynamic window.
func WithAdoption(policy Adoption) Option {
	return Option{func(c *window.Config) {
		if c.Adoption = (*settings.Adoption)(&policy); policy > AdoptNever {
			c.Invalid = rmaerr.New(ErrArgument, "%d is no policy of adoption", policy)
		}
	}}
}

// WithHugePages overrides SHMRMA_HUGE_PAGES for this rank's memory in an allocate or shared
// window; in a contiguous one, rank 0 decides. If the kernel's hugetlb pool has too few
// pages when the window is made, it gets small ones.
func WithHugePages(wanted bool) Option {
	policy := settings.HugeNever
	if wanted {
		policy = settings.HugeAlways
	}
	return Option{func(c *window.Config) { c.HugePages = &policy }}
}

// WithAlignment aligns allocated memory to a power of two, up to 1 GiB. In a
// contiguous shared window it holds for the first element, and up to the page size.
func WithAlignment(bytes int) Option { return Option{func(c *window.Config) { c.Alignment = bytes }} }

// WithUnit sets the bytes in one displacement into this rank's memory. The default is
// the size of its elements. In a dynamic window it is always 1.
// A window with a unit may hold a mix of types; a [WindowOf] can have no other unit.
func WithUnit(bytes int) Option {
	return Option{func(c *window.Config) { c.Unit, c.Kind = bytes, element.Mixed }}
}

// WithNotifications gives this rank up to 1,048,576 notification counters, of one
// cache line each. The default is 16.
func WithNotifications(counters int) Option {
	return Option{func(c *window.Config) { c.Notifications = counters }}
}

// Noncontiguous lets [AllocateShared] give each rank its own aligned block.
func Noncontiguous() Option { return Option{func(c *window.Config) { c.Noncontiguous = true }} }
