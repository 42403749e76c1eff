package main

import (
	"fmt"
	"io"
	"os"

	"github.com/cheggaaa/pb/v3"
)

// The bar is shorter than a row and leaves the cursor at its start, so that a row that comes by way of tee covers it.
const barWidth = 36

// A progressBar keeps to the last line of the terminal, below the rows.
type progressBar struct {
	bar   *pb.ProgressBar
	drawn bool
}

func newProgressBar() *progressBar {
	// A static bar draws only when told to, so no goroutine wakes during a measurement.
	return &progressBar{bar: pb.ProgressBarTemplate(`measuring {{percent . "%.0f%%"}} {{bar .}} {{counters .}}`).New(0).
		SetWidth(barWidth).Set(pb.Static, true).Start()}
}

func (p *progressBar) show(done, total int) {
	fmt.Fprint(os.Stderr, p.bar.SetTotal(int64(total)).SetCurrent(int64(done)).String(), "\r")
	p.drawn = true
}

func (p *progressBar) erase() {
	if p.drawn {
		fmt.Fprint(os.Stderr, "\033[K")
		p.drawn = false
	}
}

// aboveBar is a writer that first takes the bar out of the way.
type aboveBar struct {
	bar *progressBar
	out io.Writer
}

func (a aboveBar) Write(text []byte) (int, error) {
	a.bar.erase()
	return a.out.Write(text)
}
