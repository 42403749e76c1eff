package main

import (
	"strings"
	"testing"
)

func TestCompareRefusesBadInput(t *testing.T) {
	for typed, want := range map[string]string{
		"--mpicc no-mpicc":         `"no-mpicc": executable file not found`,
		"--launcher no-mpirun":     `invalid --launcher "no-mpirun"`,
		"putt":                     `unknown cell "putt"`,
		"--flavor allocmem put_8B": "allocmem has only the shapes",
		"--subject c":              `unknown subject "c"`,
		"--rounds 0":               "invalid --rounds 0",
		"--rounds -1":              "invalid --rounds -1",
		"--time-limit 60":          "with a unit",
		"-f xml":                   `unknown format "xml"`,
		"--plot a.png":             "ends in .svg",
		"-np 4":                    "exactly 2",
		"--bind spread":            "--launcher",
		"--batch 1ms":              "--rounds",
	} {
		if _, err := parse(strings.Fields("compare --mpicc true " + typed)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want an error with %q", typed, err, want)
		}
	}
}
