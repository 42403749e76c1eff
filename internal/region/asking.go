package region

import "time"

// An Adopt frame has one of these as its first flag.
const (
	AdoptAll       = iota // of the region at the address that is its first argument
	ExplainRefusal        // why that was refused
	AdoptHot              // the arguments are a Request
	AdoptHotRead          // the same, with OnlyRead
)

// AdoptionOverhead is two freezes and a request, whatever the size.
const AdoptionOverhead = 2 * time.Millisecond

// AdoptionCost estimates the time to adopt and release a range.
func AdoptionCost(perMiB time.Duration, size int) time.Duration {
	return AdoptionOverhead + time.Duration(min(float64(perMiB)*float64(size)/(1<<20), 1<<62))
}
