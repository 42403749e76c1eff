// Package jobreport sums up what the ranks of an MPI job have counted, and writes that as text or JSON.
//
// Each rank leaves a file of JSON objects, which mpi/report and mpi/observe/tally.c write.
// Each object has some of the fields of a record.
package jobreport

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/tally"
)

// Version is that of the JSON form. New fields, routes and reasons leave it as it is.
const Version = 1

// Job is the report. docs/report.md explains its fields.
type Job struct {
	Version   int           `json:"version"`
	Program   string        `json:"program"`
	Spawned   bool          `json:"spawned"`
	Ranks     int           `json:"ranks"`
	Reporting int           `json:"reporting_ranks"`
	Nodes     int           `json:"nodes"`
	Elapsed   time.Duration `json:"elapsed_ns"`
	Bypassed  []Bypass      `json:"bypassed"`
	Windows   []Windows     `json:"windows"`
	Routes    []Traffic     `json:"routes"`
	Unadopted []Unadopted   `json:"unadopted"`
	tally.Events
	Advice []string `json:"advice"`

	Output Output `json:"-"`
}

// A Bypass is a reason for which some ranks passed all their calls to the host, uncounted.
type Bypass struct {
	Reason string `json:"reason"`
	Ranks  int    `json:"ranks"`
}

// Windows counts those of one kind.
type Windows struct {
	Kind
	Count int64 `json:"count"`
}

// A Kind is a call that makes windows, and what became of them.
type Kind struct {
	Call        string `json:"call"`
	Served      bool   `json:"served"`
	Reason      string `json:"reason,omitempty"` // a fixed name
	Explanation string `json:"words,omitempty"`
}

// Traffic is what has gone by one route.
type Traffic struct {
	Route      string        `json:"route"`
	Operations int64         `json:"operations"`
	Bytes      int64         `json:"bytes"`
	Time       time.Duration `json:"time_ns"`
}

// Output is the form in which the user wants the report.
type Output struct {
	Text   bool   `json:"text"`
	JSON   string `json:"json"`
	Folder string `json:"folder"` // in which a relative path starts
}

type record struct {
	Process *process `json:"process"`
	Windows *struct {
		Kind
		Detail string `json:"detail"`
		Joined int64  `json:"joined"`
		Led    int64  `json:"led"` // each window has one rank that leads it
	} `json:"windows"`
	Traffic *struct {
		Route int `json:"route"` // an index into routes
		Traffic
	} `json:"traffic"`
	Unadopted *Unadopted `json:"unadopted"`
	tally.Events
}

type process struct {
	Output
	Node     string        `json:"node"`
	PID      int           `json:"pid"`
	Program  string        `json:"program"`
	Rank     int           `json:"rank"`
	Ranks    int           `json:"ranks"`
	Spawned  bool          `json:"spawned"`
	Elapsed  time.Duration `json:"elapsed_ns"`
	Bypassed string        `json:"bypassed"`
}

type windowCount struct {
	led, mostJoined int64
	detail          string
}

// A Sum collects the ranks' files. The zero value is empty.
type Sum struct {
	processes []process
	windows   map[Kind]windowCount
	traffic   [len(routes)]Traffic
	unadopted map[int]Unadopted
	events    tally.Events
}

// Add reads one rank's file. After an error, what came before it still counts.
func (s *Sum) Add(file io.Reader) error {
	if s.windows == nil {
		s.windows, s.unadopted = map[Kind]windowCount{}, map[int]Unadopted{}
	}
	for decoder := json.NewDecoder(file); ; {
		var r record
		if err := decoder.Decode(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if r.Process != nil {
			s.processes = append(s.processes, *r.Process)
		}
		if w := r.Windows; w != nil {
			sum := s.windows[w.Kind]
			s.windows[w.Kind] = windowCount{sum.led + w.Led, max(sum.mostJoined, w.Joined), cmp.Or(sum.detail, w.Detail)}
		}
		if t := r.Traffic; t != nil {
			if t.Route < 0 || t.Route >= len(routes) {
				return fmt.Errorf("there is no route %d; run make mpi again", t.Route)
			}
			sum := s.traffic[t.Route]
			s.traffic[t.Route] = Traffic{routes[t.Route].name, sum.Operations + t.Operations, sum.Bytes + t.Bytes, sum.Time + t.Time}
		}
		if u := r.Unadopted; u != nil {
			s.unadopted[u.Window] = s.unadopted[u.Window].plus(*u)
		}
		s.events.Add(r.Events)
	}
}

// Job returns the report on all that has been added.
func (s *Sum) Job() *Job {
	j := &Job{Version: Version, Bypassed: []Bypass{}, Windows: []Windows{}, Routes: []Traffic{}, Advice: []string{}}
	s.describeRanks(j)
	for kind, count := range s.windows {
		if count.detail != "" {
			kind.Explanation += ": " + count.detail
		}
		// If the leaders do not report, the windows that one rank has joined are still known.
		// But a rank that is alone on its node leaves to the host what the other nodes may serve.
		if kind.Reason != "nodes" || j.Reporting < j.Ranks {
			count.led = max(count.led, count.mostJoined)
		}
		if count.led > 0 {
			j.Windows = append(j.Windows, Windows{kind, count.led})
		}
	}
	slices.SortFunc(j.Windows, func(a, b Windows) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Call, b.Call), cmp.Compare(a.Reason, b.Reason))
	})
	for _, t := range s.traffic {
		if t.Operations > 0 {
			j.Routes = append(j.Routes, t)
		}
	}
	config, _ := settings.LoadHosted() // The engine reports a wrong setting, once it is asked to start.
	j.Unadopted = weigh(s.unadopted, config.AdoptCost)
	j.Adoption, j.Refusals = s.events.Adoption, append([]tally.Refusal{}, s.events.Refusals...)
	slices.SortStableFunc(j.Refusals, func(a, b tally.Refusal) int { return cmp.Compare(b.Count, a.Count) })
	for i, r := range j.Refusals {
		j.Refusals[i].Remedy = Remedy(r.Of, r.Reason)
	}
	for _, advise := range advisers {
		if advice := advise(j); advice != "" {
			j.Advice = append(j.Advice, advice)
		}
	}
	return j
}

// describeRanks counts a process once, though both fronts may report in it. The lowest rank has its way.
func (s *Sum) describeRanks(j *Job) {
	slices.SortStableFunc(s.processes, func(a, b process) int { return cmp.Compare(a.Rank, b.Rank) })
	nodes, seen, bypassed := map[string]bool{}, map[string]bool{}, map[string]int{}
	for _, p := range s.processes {
		name := fmt.Sprint(p.Node, " ", p.PID, " ", p.Rank)
		if p.Bypassed != "" && !seen[name] {
			bypassed[p.Bypassed]++
		}
		nodes[p.Node], seen[name] = true, true
		j.Program, j.Spawned = cmp.Or(j.Program, p.Program), j.Spawned || p.Spawned
		j.Ranks, j.Elapsed = max(j.Ranks, p.Ranks, len(seen)), max(j.Elapsed, p.Elapsed)
		if j.Output.Text = j.Output.Text || p.Text; j.Output.JSON == "" {
			j.Output.JSON, j.Output.Folder = p.JSON, p.Folder
		}
	}
	j.Reporting, j.Nodes = len(seen), len(nodes)
	for _, reason := range slices.Sorted(maps.Keys(bypassed)) {
		j.Bypassed = append(j.Bypassed, Bypass{reason, bypassed[reason]})
	}
}
