package main

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/cheggaaa/pb/v3"
	"golang.org/x/term"
)

// The bar is shorter than a row and leaves the cursor at its start, so that a row that comes by way of tee covers it.
const barWidth = 36

// A progressBar keeps to the last line of the terminal, below the rows.
type progressBar struct {
	bar     *pb.ProgressBar
	drawn   bool
	midLine bool // the output has left the cursor inside a line, which the bar would overwrite
}

func newProgressBar() *progressBar {
	// A static bar draws only when told to, so no goroutine wakes during a measurement.
	return &progressBar{bar: pb.ProgressBarTemplate(`measuring {{percent . "%.0f%%"}} {{bar .}} {{counters .}}`).New(0).
		SetWidth(barWidth).Set(pb.Static, true).Start()}
}

func (p *progressBar) show(done, total int) {
	if !p.midLine {
		fmt.Fprint(os.Stderr, p.bar.SetTotal(int64(total)).SetCurrent(int64(done)).String(), "\r")
		p.drawn = true
	}
}

func (p *progressBar) erase() {
	if p.drawn {
		fmt.Fprint(os.Stderr, "\033[K")
		p.drawn = false
	}
}

// above returns a writer to file that first takes the bar out of the way.
func (p *progressBar) above(file *os.File) io.Writer {
	return aboveBar{p, file, term.IsTerminal(int(file.Fd()))}
}

type aboveBar struct {
	bar      *progressBar
	file     *os.File
	terminal bool
}

func (a aboveBar) Write(text []byte) (int, error) {
	a.bar.erase()
	a.bar.midLine = a.terminal && !bytes.HasSuffix(text, []byte("\n"))
	return a.file.Write(text)
}
