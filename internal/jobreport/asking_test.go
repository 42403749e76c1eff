package jobreport

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestAdviceToAsk(t *testing.T) {
	const mebibyte = 1 << 20
	memory := func(window, ranges int, size int64) string {
		return fmt.Sprintf(`{"unadopted":{"window":%d,"ranges":%d,"size":%d}}`, window, ranges, size)
	}
	puts := func(window int, bytes int64, took time.Duration) string {
		return fmt.Sprintf(`{"unadopted":{"window":%d,"operations":1000,"bytes":%d,"time_ns":%d}}`, window, bytes, took)
	}
	for _, c := range []struct{ name, owner, origin, want string }{
		{"hot", memory(1, 1, mebibyte), puts(1, 8000, time.Second),
			"1,000 transfers to node-mates took 1s in the host, 5.0% of the run, and adoption would have cost about 25ms; set SHMRMA_ADOPT=always"},
		{"hot beside a small cold one", memory(1, 1, mebibyte) + memory(2, 1, mebibyte), puts(2, 8000, time.Second), "SHMRMA_ADOPT=always"},
		{"hot beside a large cold one", memory(1, 1, 1024*mebibyte) + memory(2, 1, mebibyte), puts(2, 8000, time.Second), "shmrma_adopt=always on number 2 of"},
		{"too large", memory(1, 1, 1024*mebibyte), puts(1, 8000, time.Second), ""},
		{"too many attachments", memory(1, 1000, mebibyte), puts(1, 8000, time.Second), ""},
		{"as fast as a copy", memory(1, 1, mebibyte), puts(1, 8192*mebibyte, time.Second), ""},
		{"too little of the run", memory(1, 1, mebibyte), puts(1, 8000, 150*time.Millisecond), ""},
		{"nothing to adopt", memory(1, 0, 0), puts(1, 8000, time.Second), ""},
		{"unused", memory(1, 1, mebibyte), "", ""},
	} {
		text := deliver(t, rankRecord(0, 2, "")+c.owner, rankRecord(1, 2, "")+c.origin)
		if _, advice, _ := strings.Cut(text, "advice: "); !strings.Contains(advice, c.want) || (c.want == "") != (advice == "") {
			t.Errorf("%s: want %q in:\n%s", c.name, c.want, text)
		}
	}
}

func TestTheHostIsNoCopyRoute(t *testing.T) {
	text := deliver(t, rankRecord(0, 1, "")+`{"traffic":{"route":0,"operations":1,"bytes":8}}
		{"traffic":{"route":5,"operations":3,"bytes":8,"time_ns":5000000000}}`)
	if !strings.Contains(text, "25.0% of the operations and 50.0% of the bytes") || !strings.Contains(text, "  host ") || strings.Contains(text, "advice") {
		t.Errorf("got:\n%s", text)
	}
}
