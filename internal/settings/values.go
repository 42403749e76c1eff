package settings

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"
	"unicode"
)

const (
	routeForms    = "all, or a list of shm, xpmem, cma, socket and tcp"
	adoptionForms = "auto, always or never"
	switchForms   = "1, true, yes or on, or 0, false, no or off"
	durationForms = "0, or a time with a unit, such as 500ns, 50us, 3ms or 10s"
	sizeForms     = "a whole number of bytes below 2^63, such as 4096, 4k, 4KiB, 1.5M or 2GB (all units are powers of 1024)"
)

// A Route is one means of reaching a peer's memory.
type Route uint8

// The routes, best first.
const (
	Shm Route = iota
	XPMEM
	CMA
	Socket
	TCP
)

var routeNames = []string{"shm", "xpmem", "cma", "socket", "tcp"}

func (r Route) String() string { return nameOf(routeNames, uint8(r)) }

// A RouteSet has bit 1<<r set for each route r in it.
type RouteSet uint8

// AllRoutes is the default set.
const AllRoutes RouteSet = 1<<(TCP+1) - 1

// Has reports whether r is in the set.
func (s RouteSet) Has(r Route) bool { return s&(1<<r) != 0 }

func (s RouteSet) String() string {
	var names []string
	for r := range TCP + 1 {
		if s.Has(r) {
			names = append(names, r.String())
		}
	}
	return strings.Join(names, ",")
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
}

func parseRoutes(text string) (set RouteSet, ok bool) {
	for _, name := range splitList(strings.ToLower(text)) {
		switch r := slices.Index(routeNames, name); {
		case r >= 0:
			set |= 1 << r
		case name == "all":
			set = AllRoutes
		default:
			return 0, false
		}
	}
	return set, set != 0
}

// Adoption says when private memory is turned into shared memory.
type Adoption uint8

// The policies of adoption.
const (
	AdoptAuto   Adoption = iota // when a peer asks for a pointer, or when it pays
	AdoptAlways                 // when the window is made
	AdoptNever
)

var adoptionNames = []string{"auto", "always", "never"}

func (a Adoption) String() string { return nameOf(adoptionNames, uint8(a)) }

// ParseAdoption reads auto, always or never, in any letter case.
func ParseAdoption(text string) (Adoption, error) {
	a, ok := parseAdoption(text)
	if !ok {
		return AdoptAuto, invalid("adoption ", text, adoptionForms)
	}
	return a, nil
}

func parseAdoption(text string) (Adoption, bool) {
	i := slices.Index(adoptionNames, strings.ToLower(strings.TrimSpace(text)))
	return Adoption(max(i, 0)), i >= 0
}

// ParseSize reads a number of bytes. 4096, 4k, 4 KiB and 4kb are all the same.
func ParseSize(text string) (int, error) {
	size, ok := parseSize(text)
	if !ok {
		return 0, invalid("size ", text, sizeForms)
	}
	return size, nil
}

func parseSize(text string) (int, bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	unit := strings.TrimLeft(text, "0123456789.")
	size, ok := new(big.Rat).SetString(strings.TrimSuffix(text, unit))
	if !ok {
		return 0, false
	}
	if unit = strings.TrimSuffix(strings.TrimSpace(unit), "b"); unit != "" {
		power := slices.Index([]string{"k", "m", "g", "t"}, strings.TrimSuffix(unit, "i")) + 1
		if power == 0 {
			return 0, false
		}
		size.Mul(size, big.NewRat(1<<(10*power), 1))
	}
	if !size.IsInt() || !size.Num().IsInt64() {
		return 0, false
	}
	return int(size.Num().Int64()), true
}

func parseSwitch(text string) (on, ok bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "1", "true", "yes", "on":
		return true, true
	case "0", "false", "no", "off":
		return false, true
	}
	return false, false
}

func parseDuration(text string) (time.Duration, bool) {
	text = strings.ToLower(text)
	if number := strings.TrimRightFunc(text, unicode.IsLetter); number != text {
		text = strings.TrimSpace(number) + text[len(number):]
	}
	d, err := time.ParseDuration(text)
	return d, err == nil && d >= 0
}

func nameOf(names []string, i uint8) string {
	if int(i) >= len(names) {
		return fmt.Sprintf("unknown(%d)", i)
	}
	return names[i]
}
