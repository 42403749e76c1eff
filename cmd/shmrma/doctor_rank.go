package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/shmrma/shmrma/internal/jobreport"
	"github.com/shmrma/shmrma/internal/mpibuild"
	"github.com/shmrma/shmrma/internal/settings"
)

// findings are what mpi/probe has printed on the first rank of a node.
type findings struct {
	facts  map[string]string
	trials []*windowTrial
}

type windowTrial struct {
	name          string
	facts         map[string]string
	route, reason string // from the engine's lines
}

var (
	routeLine  = regexp.MustCompile(`^shmrma: .* reaches rank \d+ by (\w+)(?: \((.*)\))?`)
	reasonLine = regexp.MustCompile(`^shmrma: .*?(?:left to the host MPI|no pointer to rank \d+): (.*)`)
)

// readFindings returns nil for the other ranks.
func readFindings(output string) *findings {
	f := &findings{facts: map[string]string{}}
	trial := &windowTrial{facts: f.facts}
	for line := range strings.SplitSeq(output, "\n") {
		fact, isFact := strings.CutPrefix(line, "probe ")
		key, value, _ := strings.Cut(fact, " ")
		switch route, reason := routeLine.FindStringSubmatch(line), reasonLine.FindStringSubmatch(line); {
		case isFact && key == "trial":
			previous := trial
			trial = &windowTrial{name: value, facts: map[string]string{}}
			if previous.facts["served"] != "1" { // a reason that holds for all windows is given once
				trial.reason = previous.reason
			}
			f.trials = append(f.trials, trial)
		case isFact && key == "library":
			f.facts[filepath.Base(value)] = filepath.Dir(value)
		case isFact:
			trial.facts[key] = value
		case route != nil:
			trial.route, trial.reason = route[1], cmp.Or(route[2], trial.reason)
		case reason != nil:
			trial.reason = reason[1]
		}
	}
	if f.facts["host"] == "" {
		return nil
	}
	return f
}

// report fails if a window cannot be made, or loses data.
func (f *findings) report(out io.Writer) (err error) {
	node, _ := os.Hostname()
	fmt.Fprintf(out, "\nAfter MPI_Init, on %s with %s of the job's %s ranks\n", node, f.facts["ranks_here"], f.facts["ranks"])
	host, _, _ := strings.Cut(f.facts["host"], ",")
	fmt.Fprintf(out, "  host\t%s\n", strings.Join(strings.Fields(host), " "))
	fmt.Fprintf(out, "  front\t%s\n", f.front())
	fmt.Fprintf(out, "  pinned (VmPin)\t%s at the start and %s after a long message, at most\n", f.size("pinned_at_start"), f.size("pinned"))
	fmt.Fprintf(out, "  pages of malloc\t%s\n", f.pages())
	for _, t := range f.trials {
		verdict, remedy := t.verdict()
		fmt.Fprintf(out, "  %s\t%s\n", t.name, verdict)
		if remedy != "" {
			fmt.Fprintf(out, "  \tremedy: %s\n", remedy)
		}
		if t.facts["right"] != "1" {
			err = errors.Join(err, fmt.Errorf("inside the MPI, %q has failed", t.name))
		}
	}
	if f.facts["ranks_here"] == "1" {
		fmt.Fprintln(out, "  adoption\tnot tried, nor any route to a peer; start two ranks on a node")
	}
	return err
}

func (f *findings) front() string {
	if folder := f.facts["libshmrma-glue.so"]; folder != "" {
		return "the preload library in " + folder
	}
	if folder := f.facts[mpibuild.ComponentFile]; folder != "" {
		return "the OSC component in " + folder
	}
	return "none"
}

func (f *findings) bytes(key string) uint64 {
	kibibytes, _ := strconv.ParseUint(f.facts[key], 10, 64) // a missing figure is zero
	return kibibytes << 10
}

func (f *findings) size(key string) string { return humanize.IBytes(f.bytes(key)) }

func (f *findings) pages() string {
	switch {
	case f.bytes("page") > uint64(os.Getpagesize()):
		return "hugetlb, of " + f.size("page")
	case f.bytes("transparent") > 0:
		return "transparent huge pages"
	}
	return "small, of " + f.size("page")
}

func (t *windowTrial) verdict() (text, remedy string) {
	switch {
	case t.facts["failed"] != "":
		return "cannot be made: " + t.facts["failed"], ""
	case t.facts["right"] != "1":
		return "a put has not arrived", ""
	case t.facts["pointer"] == "1" && t.route == "":
		return "not needed, or done already", ""
	case t.facts["pointer"] == "1":
		return "works; the route is then " + t.route, ""
	case t.facts["pointer"] == "0":
		return "no: " + t.reason, jobreport.Remedy("adoption", t.reason)
	case t.facts["served"] == "1" && t.facts["mate"] == "1":
		return "served by " + cmp.Or(t.route, "shm") + " among node-mates, and by the host beyond", ""
	case t.facts["served"] == "1" && t.facts["mate"] == "0":
		return "served by the host, as node-mates cannot map the memory", ""
	case t.facts["mate"] == "1":
		return "left to the host; MPI_Win_shared_query gives node-mates' memory", ""
	case t.facts["mate"] == "0":
		return "left to the host, which does not map node-mates' memory", ""
	case t.facts["served"] != "1" && t.reason == "" && disabled():
		return "left to the host: SHMRMA_DISABLE is set", ""
	case t.facts["served"] != "1":
		return "left to the host: " + cmp.Or(t.reason, "the MPI has not loaded the engine"), ""
	case t.route == "socket":
		_, noCMA, _ := strings.Cut(t.reason, "cma: ")
		return "served by socket; cma: " + noCMA, jobreport.Remedy("cma", noCMA)
	case t.route == "cma":
		return "served by cma, unless it is adopted", ""
	}
	return "served by " + cmp.Or(t.route, "shm"), ""
}

func disabled() bool {
	config, _ := settings.Load() // doctor has checked them
	return config.Disable
}
