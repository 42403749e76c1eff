package chart

import (
	"bytes"
	"encoding/xml"
	"slices"
	"strings"
	"testing"
)

func TestTime(t *testing.T) {
	for nanoseconds, want := range map[float64]string{
		0.25: "0.250 ns", 9.994: "9.99 ns", 9.996: "10.0 ns", 99.96: "100 ns", 999.4: "999 ns", 999.6: "1.00 µs", 12345678: "12.3 ms", 2e12: "2000 s",
	} {
		if got := Time(nanoseconds); got != want {
			t.Errorf("%v ns is %q, want %q", nanoseconds, got, want)
		}
	}
}

func TestFiguresKeepTheirTextAndTheirNumbersFinite(t *testing.T) {
	const words = `<b> & "$x^2$" \alpha`
	scale := BarScale{Axis: TimeAxis, Base: 1, Limit: 100, Value: Time}
	for name, test := range map[string]struct {
		figure Figure
		shows  string
	}{
		"one point":       {Lines(SizeAxis, Panel{TimeAxis, []Curve{{words, []Point{{X: 4096, Y: 100}}}}}), "4KiB"},
		"bars off limits": {Bars([]string{words, "b", "c"}, scale, Group{Series: []Series{{Name: "s", Values: []float64{0.01, 0, 1e7}}}}), "10.0 ms"},
		"bar at its base": {Bars([]string{words}, scale, Group{Series: []Series{{"s", []float64{1}, []string{"cma"}}}}), "1.00 ns, cma"},
		"one pair":        {Heat(words, []Side{{Name: "0"}, {Name: "1"}}, [][]float64{{0, 77}, {77, 0}}), "77"},
		"a loss":          {Pairs("a", "b", []Pair{{Name: words, Ours: 200, Theirs: 100}}), "2× slower"},
		"no value":        {Bars(nil, scale).Noting(words), empty.notes[0]},
	} {
		var svg bytes.Buffer
		if err := test.figure.WriteSVG(&svg, "title", "caption"); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		var document struct {
			Texts  []string `xml:"g>text"`
			Turned []string `xml:"g>g>text"`
		}
		if err := xml.Unmarshal(svg.Bytes(), &document); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if texts := append(document.Texts, document.Turned...); !slices.Contains(texts, words) || !slices.Contains(texts, test.shows) {
			t.Errorf("%s shows %q, want %q and %q", name, texts, words, test.shows)
		}
		if strings.Contains(svg.String(), "NaN") || strings.Contains(svg.String(), "Inf") {
			t.Errorf("%s has a coordinate that is no number", name)
		}
	}
}
