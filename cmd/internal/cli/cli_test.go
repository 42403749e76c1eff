package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestRespellNP(t *testing.T) {
	root := &cobra.Command{Use: "root"}
	run, wrap, cells := &cobra.Command{Use: "run"}, &cobra.Command{Use: "wrap"}, &cobra.Command{Use: "cells"}
	root.AddCommand(run, wrap, cells)
	root.PersistentFlags().StringP("file", "f", "", "")
	root.PersistentFlags().Bool("quiet", false, "")
	run.Flags().IntP("ranks", "n", 0, "")
	cells.Flags().IntP("ranks", "n", 0, "")
	StartsProgram(run)
	StartsProgram(wrap)
	for typed, want := range map[string]string{
		"run -np 2 a.out -np 3":              "run --ranks 2 a.out -np 3",
		"run --np 2 a.out --np 3":            "run --ranks 2 a.out --np 3",
		"run -np=2 a.out -np=3":              "run --ranks=2 a.out -np=3",
		"run -np2 a.out -np3":                "run --ranks=2 a.out -np3",
		"run -f x --file=y --quiet -np 2 ls": "run -f x --file=y --quiet --ranks 2 ls",
		"run --quiet a.out -np 3":            "run --quiet a.out -np 3",
		"run -n2 a.out -np 3":                "run -n2 a.out -np 3",
		"run -n 2 A=b -np 3":                 "run -n 2 A=b -np 3",
		"run -n 2 - -np 3":                   "run -n 2 - -np 3",
		"run -n 2 -- -np 3":                  "run -n 2 -- -np 3",
		"run -f -np a.out":                   "run -f -np a.out",
		"-np 2 run a.out -np 3":              "--ranks 2 run a.out -np 3",
		"wrap -np 2 a.out":                   "wrap -np 2 a.out",
		"cells put -np 2":                    "cells put --ranks 2",
		"__complete run -np 2 a.out -np":     "__complete run --ranks 2 a.out -np",
	} {
		if got := strings.Join(RespellNP(root, strings.Fields(typed)), " "); got != want {
			t.Errorf("%s became %s, want %s", typed, got, want)
		}
	}
}
