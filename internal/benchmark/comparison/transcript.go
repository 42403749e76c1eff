package comparison

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/shmrma/shmrma/internal/benchmark/measure"
)

var (
	// A launcher may put a label before each line.
	peerLine  = regexp.MustCompile(`peer: (\w+) (.*)`)
	routeLine = regexp.MustCompile(`shmrma: rank 0: .* reaches rank 1 by (\w+)`)
	asideLine = regexp.MustCompile(`shmrma: .*(?:[Ww]in|window).* left to the host MPI: (.*)`)

	errLaunch    = errors.New("the launcher did not start two ranks on one node")
	errNotServed = errors.New("the engine did not serve the window")
	errServed    = errors.New("the engine served a window of the run that was to time the MPI alone; " +
		"remove what turns it on despite SHMRMA_DISABLE=1, such as the MCA parameter osc_shmrma_disable")
)

// A transcript follows what one launch of a C program prints. See peer/peer.h.
type transcript struct {
	subject subject
	timed   func(cell string, nanoseconds float64, route string)
	delayed func(percent int) // of the time, a rank has waited for a CPU

	library, preloaded string
	places             []*place
	server             string
	warm               bool // the long-lived window is made, and works

	route  string // the engine's latest
	mapped bool   // some of the window has been reached by shm
	routes string // since the cell's timing began
}

func (t *transcript) read(line string) (progress bool, err error) {
	if match := routeLine.FindStringSubmatch(line); match != nil {
		t.route, t.mapped = match[1], t.mapped || match[1] == "shm"
		t.routes = measure.JoinRoutes(t.routes, t.route)
	}
	if match := asideLine.FindStringSubmatch(line); match != nil && t.subject == insideMPI {
		return false, fmt.Errorf("%w: %s", errNotServed, match[1])
	}
	if match := peerLine.FindStringSubmatch(line); match != nil {
		return true, t.note(match[1], strings.TrimSpace(match[2]))
	}
	return false, nil
}

func (t *transcript) note(key, value string) error {
	switch key {
	case "library":
		t.library = libraryName(value)
	case "preloaded":
		t.preloaded = value
	case "ranks":
		if value == "1" {
			return fmt.Errorf("%w: the MPI sees 1 rank. Ask the launcher for 2; if you have, it is another MPI's, "+
				"or needs an option such as srun's --mpi=pmix or --mpi=pmi2", errLaunch)
		} else if value != "2" {
			return fmt.Errorf("%w: it started %s. Ask it for 2", errLaunch, value)
		}
	case "place":
		if t.places = append(t.places, parsePlace(value)); len(t.places) == 2 && t.places[0].Host != t.places[1].Host {
			return fmt.Errorf("%w: they are on %s and %s. Add an option such as srun's -N 1", errLaunch, t.places[0].Host, t.places[1].Host)
		}
	case "server":
		if t.server = value; t.subject == peer && value != "host" {
			return errServed
		} else if t.subject == insideMPI && value != "engine" {
			return fmt.Errorf("%w, and gave no reason; `shmrma doctor` under the same launcher may", errNotServed)
		}
	case "warm":
		t.warm = true
	case "delayed":
		// The engine's own threads may delay a rank, which is then part of its cost.
		if percent, err := strconv.Atoi(value); err == nil && t.subject == peer {
			t.delayed(percent)
		}
	case "timing":
		// The engine is silent about a return to a part that it has mapped already.
		if t.routes = t.route; t.mapped {
			t.routes = measure.JoinRoutes(t.routes, "shm")
		}
	case "time":
		return t.noteTime(value)
	}
	return nil
}

func (t *transcript) noteTime(value string) error {
	cell, text, _ := strings.Cut(value, " ")
	nanoseconds, err := parseTime(text)
	switch {
	case err != nil:
		return err
	case len(t.places) != 2 || t.server == "":
		return errors.New("the launcher has lost some of the program's output")
	case makesWindows(cell):
		t.routes = ""
	}
	t.timed(cell, nanoseconds, t.routes)
	return nil
}

var versionWords = regexp.MustCompile(`(?i)^MPI VERSION : | Version ?:| v(\d)|, .*| for Linux.*`)

// libraryName shortens the first line of MPI_Get_library_version, as to "MPICH 4.0.2".
func libraryName(version string) string {
	name := versionWords.ReplaceAllString(strings.Join(strings.Fields(version), " "), " $1")
	return cmp.Or(strings.Join(strings.Fields(name), " "), "an unnamed MPI")
}
