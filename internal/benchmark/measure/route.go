package measure

import (
	"slices"
	"strings"

	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/tally"
)

// A routeSet has a bit for each [settings.Route].
type routeSet uint32

const mappedRoutes routeSet = 1<<settings.Shm | 1<<settings.XPMEM

// String joins the names with +, from the worst to the best, which is the order in which a window takes them.
func (set routeSet) String() string {
	var names []string
	for route := range settings.TCP + 1 {
		if set&(1<<route) != 0 {
			names = append(names, route.String())
		}
	}
	slices.Reverse(names)
	return strings.Join(names, "+")
}

// JoinRoutes names the routes of two samples together, as in "cma+shm".
func JoinRoutes(a, b string) string {
	var set routeSet
	names := strings.Split(a+"+"+b, "+")
	for route := range settings.TCP + 1 {
		if slices.Contains(names, route.String()) {
			set |= 1 << route
		}
	}
	return set.String()
}

// routesTaken tells from the engine's counts how this rank's n iterations went. The window's own
// answer would not do: it is about one byte, which may be adopted while its neighbours are not.
func (t Trial) routesTaken(counts tally.Routes, n int) (taken routeSet, err error) {
	if t.ask == nil {
		return 0, nil
	}
	for route, count := range counts {
		if count > 0 {
			taken |= 1 << route
		}
	}
	copies := counts[settings.CMA] + counts[settings.Socket] + counts[settings.TCP]
	if copies >= int64(n) || taken&mappedRoutes != 0 {
		return taken, nil
	}
	// The other iterations went through a mapping that was there already, and nothing counts those.
	route, err := t.ask()
	if route.Name == settings.XPMEM.String() {
		return taken | 1<<settings.XPMEM, err
	}
	return taken | 1<<settings.Shm, err
}

// explain returns the window's reasons for a route other than shm, if it is still on that route.
func (t Trial) explain(taken routeSet) (string, error) {
	if t.ask == nil || t.ownWindows || taken == 1<<settings.Shm {
		return "", nil
	}
	route, err := t.ask()
	if route.Name != taken.String() {
		return "", err
	}
	return route.Reason, err
}
