package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/perf/benchfmt"
	"golang.org/x/perf/benchmath"
	"golang.org/x/perf/benchproc"

	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/version"
)

// The projections are benchstat's defaults.
func TestBenchstatComparesTwoSettingsInOneTable(t *testing.T) {
	var parser benchproc.ProjectionParser
	tableOf, err := parser.Parse(".config", nil)
	child.Must(t, err)
	rowOf, err := parser.Parse(".fullname", nil)
	child.Must(t, err)
	type cell struct {
		table, row benchproc.Key
		unit       string
	}
	cells := map[cell][2][]float64{}
	for column, flags := range [][]string{{"--route", "shm"}, {"--route", "socket", "--bind", "none"}} {
		text := shell{t: t}.run(append(flags, "sweep", "--size", "8", "-f", "go")...)
		wantMatch(t, text, `^# Sweep/\S+/bytes=8: route `+flags[1]+`$`)
		if column == 1 { // as on another day, with another release
			text = regexp.MustCompile(`(date|version): .*`).ReplaceAllString(text, "$1: other")
		}
		for reader := benchfmt.NewReader(strings.NewReader(text), ""); reader.Scan(); {
			r, ok := reader.Result().(*benchfmt.Result)
			if !ok {
				t.Fatalf("benchstat would read %+v", reader.Result())
			}
			for _, value := range r.Values {
				key := cell{tableOf.Project(r), rowOf.Project(r), value.Unit}
				columns := cells[key]
				columns[column] = append(columns[column], value.Value)
				cells[key] = columns
			}
		}
	}
	if len(cells) != 2 {
		t.Errorf("want a time and a rate, got %v", cells)
	}
	for key, columns := range cells {
		for _, values := range columns {
			if len(values) == 0 {
				t.Fatalf("%v is in one run only", key)
			}
			if summary := benchmath.AssumeNothing.Summary(benchmath.NewSample(values, &benchmath.DefaultThresholds), 0.95); summary.Warnings != nil {
				t.Errorf("%v: %v", key, summary.Warnings)
			}
		}
	}
}

func TestRowsForProgramsComeFlavorByFlavor(t *testing.T) {
	for command, cells := range map[string][2]string{"cells": {"put_8B", "cas"}, "shapes": {"acc_16B", "rget_wait_8B"}} {
		stdout, stderr, status := shell{t: t}.try(command, "--flavor", "allocate,create", "-f", "csv", cells[0], cells[1])
		want := fmt.Sprintf("allocate,%[1]s\nallocate,%[2]s\ncreate,%[1]s\ncreate,%[2]s\n", cells[0], cells[1])
		if got := regexp.MustCompile(`,[\d.]+\n`).ReplaceAllString(stdout, "\n"); status != 0 || got != want {
			t.Errorf("status %d, want the order\n%sgot\n%s%s", status, want, stdout, stderr)
		}
	}
}

func TestJSONHasCountsAndTheVersion(t *testing.T) {
	text := shell{t: t}.run("cells", "-n", "3", "--flavor", "create", "--route", "socket", "-f", "json", "put_8B", "life_100_puts")
	var d struct {
		document
		Version     string
		CPUs        int `json:"cpu_count"`
		Nodes       int `json:"numa_node_count"`
		Count       int `json:"rank_count"`
		Ranks       []struct{ Rank int }
		Interrupted bool
	}
	child.Must(t, json.Unmarshal([]byte(text), &d))
	if d.Version != version.String() || d.CPUs < 1 || d.Nodes < 1 || d.Count != 3 || len(d.Ranks) != 3 || d.Interrupted || d.Machine["cpus"] == "" {
		t.Errorf("got %+v", d)
	}
	d.want(t, func(r result) string { return r.Cell + " " + r.Route }, "put_8B socket", "life_100_puts socket")
	wantMatch(t, text, `"route_reason": "shm: SHMRMA_ROUTES leaves out shm`)
}
