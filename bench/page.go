package bench

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/shmrma/shmrma/bench/internal/report"
)

// A Part is a section of the page that `shmbench report` writes.
type Part struct {
	Name, Command, Note string // Name is doctor, cells, matrix or scale
	Output              string // doctor's text, or a report in the format "json"; may be empty
	Problem             string // why the output is missing or cut short
}

// WritePage describes this machine and the parts in one HTML page that needs no other file.
// The command is shown as what made the page.
func WritePage(w io.Writer, command string, parts []Part) error {
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	sections := make([]report.Part, len(parts))
	for i, part := range parts {
		if !slices.Contains([]string{"doctor", "cells", "matrix", "scale"}, part.Name) {
			return fmt.Errorf("a page has no part %q", part.Name)
		}
		sections[i] = report.Part(part)
	}
	return report.WritePage(w, host, append(report.Machine(), report.Fact{Key: "command", Value: command}), sections)
}
