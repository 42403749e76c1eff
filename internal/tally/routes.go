package tally

import (
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/settings"
)

// Routes counts, by route, the operations that had to choose one. All on cma, socket and
// tcp do. On shm and xpmem, at least the first to each piece of memory does.
type Routes [settings.TCP + 1]int64

var (
	countsRoutes atomic.Bool
	routed       [len(Routes{})]atomic.Int64
)

// Routed counts one choice of a route.
func Routed(route settings.Route) {
	if countsRoutes.Load() {
		routed[route].Add(1)
	}
}

// TakeRoutes returns the counts since its last call. Its first call starts the counting, whatever Start does.
func TakeRoutes() (counts Routes) {
	countsRoutes.Store(true)
	for route := range counts {
		counts[route] = routed[route].Swap(0)
	}
	return counts
}
