package report

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"flag"
	"fmt"
	"html"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/benchmark/measure"
	"github.com/shmrma/shmrma/internal/testing/child"
)

var keep = flag.String("keep", "", "`folder` in which to leave the made-up pages and plots, to look at")

func leave(t *testing.T, name string, content []byte) {
	if *keep != "" {
		child.Must(t, os.WriteFile(filepath.Join(*keep, name), content, 0o666))
	}
}

// madeUp returns reports of cells, matrix and scale for a machine of four NUMA nodes, with the ranks spread over them.
func madeUp(host string, cores int, route string) []*Report {
	places := make([]measure.Place, cores)
	for rank := range places {
		places[rank] = measure.Place{Rank: rank, Host: host, CPU: rank%4*((cores+3)/4) + rank/4, CPUs: 1, NUMA: rank % 4}
	}
	reports := each([]*View{Cells, Matrix, Scale}, func(v *View) *Report { return &Report{View: v, Machine: Machine(), Places: places} })
	add := func(to int, r measure.Result, nanoseconds float64) {
		nanoseconds *= 1 + float64(len(reports[to].Results)*7%11)/100
		r.Route, r.Nanoseconds, r.Min, r.Max, r.Rate = route, nanoseconds, 0.9*nanoseconds, 1.2*nanoseconds, 1e9*float64(r.Ranks)/nanoseconds
		if r.Flavor == measure.Dynamic && strings.HasPrefix(r.Name, "life") {
			r.Route, r.Reason = "cma+"+route, "adopted late"
		}
		reports[to].Results = append(reports[to].Results, r)
	}
	for i, name := range measure.CellNames() {
		for _, flavor := range measure.Flavors {
			add(0, measure.Result{Flavor: flavor, Name: name}, float64(int(15)<<(i*5%21)))
		}
	}
	for from := range cores {
		for to := from + 1; to < cores; to++ {
			add(1, measure.Result{From: from, To: to}, float64(90+110*min(1, (to-from)%4)+40*((to-from)%2)))
		}
	}
	for i, name := range measure.PatternNames() {
		for ranks := 1; ranks < 2*cores; ranks *= 2 {
			add(2, measure.Result{Flavor: measure.Allocate, Name: name, Ranks: min(ranks, cores)}, float64(20+(4-i)*(4-i)*15+i%3*30*ranks))
		}
	}
	return reports
}

func written(t *testing.T, r *Report, format Format) []byte {
	var text bytes.Buffer
	child.Must(t, r.Write(&text, format))
	return text.Bytes()
}

func pageOf(t *testing.T, host string, facts Facts, reports []*Report, more ...Part) string {
	parts := each(reports, func(r *Report) Part {
		return Part{Name: strings.ToLower(r.name), Command: "made up", Output: string(written(t, r, JSON))}
	})
	var page strings.Builder
	child.Must(t, WritePage(&page, host, facts, append(more, parts...)))
	return page.String()
}

func wellFormed(t *testing.T, svg string) {
	t.Helper()
	for decoder := xml.NewDecoder(strings.NewReader(svg)); ; {
		if _, err := decoder.Token(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
	}
	if regexp.MustCompile(`[ ",]([+-]Inf|NaN)`).MatchString(svg) {
		t.Error("a coordinate is no number")
	}
}

func TestPageOfAnySizeIsSmallAndKeepsItsNumbers(t *testing.T) {
	for _, cores := range []int{2, 12, 48, 64} {
		reports := madeUp("node", cores, "xpmem")
		page := pageOf(t, "node", Machine(), reports)
		leave(t, fmt.Sprint(cores, ".html"), []byte(page))
		if !strings.Contains(html.UnescapeString(page), "Why cma+xpmem: adopted late") {
			t.Error("the page lacks the reason for a route")
		}
		if len(page) > 2<<20 {
			t.Errorf("the page of %d cores has %d bytes", cores, len(page))
		}
		plots := regexp.MustCompile(`(?s)<svg.*?</svg>`).FindAllString(page, -1)
		if len(plots) != 6 {
			t.Errorf("%d plots, want three of cells, a matrix and two of scale", len(plots))
		}
		for i, plot := range plots {
			if wellFormed(t, plot); !strings.Contains(plot, "xpmem") || strings.Contains(plot, " id=") {
				t.Errorf("plot %d names no route, or has an id", i)
			}
		}
		for i, raw := range regexp.MustCompile(`(?s)<pre id="\w+-raw">(.*?)</pre>`).FindAllStringSubmatch(page, -1) {
			var document struct{ Results []any }
			child.Must(t, json.Unmarshal([]byte(html.UnescapeString(raw[1])), &document))
			if len(document.Results) != len(reports[i].Results) {
				t.Errorf("%s has %d results, want %d", reports[i].name, len(document.Results), len(reports[i].Results))
			}
		}
	}
}

func TestPageKeepsTextAsText(t *testing.T) {
	const words = `</pre></svg><script src="x">&`
	page := pageOf(t, words, Facts{{"settings", words}}, madeUp(words, 2, words),
		Part{Name: "doctor", Command: words, Note: words, Problem: words, Output: words + "\n  " + words + "  no  " + words},
		Part{Name: "scale", Output: words})
	if strings.Contains(page, "<script") || !strings.Contains(html.UnescapeString(page), "<h1>shmrma on "+words) {
		t.Errorf("the words are not text in:\n%s", page)
	}
	if !strings.Contains(page, "its output is unreadable") {
		t.Error("the page is silent on output that is no JSON")
	}
}

func TestPageWarnsOfUnsteadyTimes(t *testing.T) {
	reports := madeUp("node", 2, "shm")
	if page := pageOf(t, "node", nil, reports); strings.Contains(page, `class="warning"`) {
		t.Error("steady times have a warning")
	}
	reports[1].Results[0].Max *= 3
	reports[1].Places[1].CPU = 0
	if page := pageOf(t, "node", nil, reports); !strings.Contains(page, "was noisy") || !strings.Contains(page, "no cores of their own") {
		t.Error("noisy times on one core lack a warning")
	}
}

func TestChecksFollowDoctorsColumns(t *testing.T) {
	all := readChecks("Routes\n  shm    works  allocate windows\n  xpmem  no     no device\n                remedy: load it\n  page size  4 KiB\n\nBuilds\n  none; run make\n")
	want := []check{{"shm", "works", "allocate windows"}, {"xpmem", "no", "no device"}, {Text: "remedy: load it"}, {Name: "page size", Text: "4 KiB"}}
	if len(all) != 2 || !slices.Equal(all[0].Lines, want) || !slices.Equal(all[1].Lines, []check{{Text: "none; run make"}}) {
		t.Errorf("got %q", all)
	}
}

func TestPlotsOfManyCoresOrOfPartOfARun(t *testing.T) {
	for _, r := range madeUp("node", 256, "shm") {
		for _, count := range []int{len(r.Results), 4, 1, 0} {
			r.Results = r.Results[:count]
			svg := written(t, r, SVG)
			leave(t, fmt.Sprint(r.name, count, ".svg"), svg)
			if wellFormed(t, string(svg)); len(svg) > 1<<20 || count > 0 && !bytes.Contains(svg, []byte("route shm")) {
				t.Errorf("%s of %d results has %d bytes, or names no route", r.name, count, len(svg))
			}
		}
	}
}

func TestCurveSaysWhereItsRouteChanges(t *testing.T) {
	r := &Report{View: Sweep, Places: make([]measure.Place, 2)}
	for i, route := range []string{"cma", "cma", "shm"} {
		result := measure.Result{Name: "put", Sync: measure.Flush, Flavor: measure.Create, Bytes: 1024 << i, Rate: 1e9}
		result.Route, result.Nanoseconds, result.Min, result.Max = route, 100, 90, 120
		r.Results = append(r.Results, result)
	}
	for _, want := range []string{"put, flush, create (route cma, shm from 4KiB)", "band: fastest to slowest batch"} {
		if !bytes.Contains(written(t, r, SVG), []byte(want)) {
			t.Errorf("the legend lacks %q", want)
		}
	}
}
