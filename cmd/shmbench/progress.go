package main

import (
	"fmt"
	"io"
	"os"

	"github.com/cheggaaa/pb/v3"
	"golang.org/x/term"
)

// A statusLine keeps to the last line of a terminal, below the rows. It leaves the cursor
// at its start, so that a row that comes by way of tee covers it.
type statusLine struct{ visible, drawn bool }

func newStatusLine() *statusLine { return &statusLine{visible: term.IsTerminal(int(os.Stderr.Fd()))} }

// barWidth is less than that of a row.
const barWidth = 36

func (l *statusLine) show(text string) {
	if l.visible {
		width, _, _ := term.GetSize(int(os.Stderr.Fd())) // 0 if it is unknown
		fmt.Fprintf(os.Stderr, "\033[K%.*s\r", max(width-1, barWidth), text)
		l.drawn = true
	}
}

func (l *statusLine) erase() {
	if l.drawn {
		fmt.Fprint(os.Stderr, "\033[K")
		l.drawn = false
	}
}

// bar returns a function that shows progress on the line.
func (l *statusLine) bar() func(done, total int) {
	// A static bar draws only when told to, so no goroutine wakes during a measurement.
	bar := pb.ProgressBarTemplate(`measuring {{percent . "%.0f%%"}} {{bar .}} {{counters .}}`).New(0).
		SetWidth(barWidth).Set(pb.Static, true).Start()
	return func(done, total int) { l.show(bar.SetTotal(int64(total)).SetCurrent(int64(done)).String()) }
}

// below returns a writer that first takes the line out of the way.
func (l *statusLine) below(out io.Writer) io.Writer { return erasing{l, out} }

type erasing struct {
	line *statusLine
	out  io.Writer
}

func (e erasing) Write(text []byte) (int, error) {
	e.line.erase()
	return e.out.Write(text)
}
