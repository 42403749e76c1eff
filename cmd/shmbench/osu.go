package main

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/cobra"
)

// addOSUFlags gives each command the flags of OSU's one-sided benchmarks. One that means
// the same as a flag of the command sets that flag. The others say what to use.
func addOSUFlags(root *cobra.Command) {
	for _, c := range append([]*cobra.Command{root}, root.Commands()...) {
		flags := c.Flags()
		add := func(name, letter, usage string, set func(string) error) {
			flags.FuncP(name, letter, usage, set)
			flags.Lookup(name).Hidden = usage == ""
		}
		refuse := func(name, letter, advice string) {
			add(name, letter, "", func(string) error { return errors.New(advice) })
		}
		if flags.Lookup("flavor") != nil {
			add("win-options", "w", "the `list` of --flavor, under OSU's name", func(flavor string) error { return flags.Set("flavor", flavor) })
		} else {
			refuse("win-options", "w", c.Name()+" has no choice of windows; use --flavor with cells, shapes, sweep or scale")
		}
		if c.Name() == "sweep" {
			add("sync-option", "s", "the `list` of --sync, under OSU's name", func(sync string) error { return flags.Set("sync", sync) })
			add("message-size", "m", "sizes as in OSU: `[MIN:]MAX`, where --size takes one number for one size", func(limits string) error {
				sizes, err := osuSizes(limits)
				if err != nil {
					return err
				}
				return flags.Set("size", sizes)
			})
		} else {
			refuse("sync-option", "s", "use shmbench sweep, with -s or --sync")
			refuse("message-size", "m", "use shmbench sweep, with -m or --size")
		}
		length := "--batch, as in --batch 50ms"
		if c.Name() == "compare" {
			length = "--rounds"
		}
		refuse("iterations", "i", "shmbench chooses the iterations to fill a time; for a longer run, use "+length)
		refuse("warmup", "x", "shmbench warms up by itself; for a longer run, use "+length)
		refuse("window-size", "W", "shmbench sweep times bandwidth in bursts of up to 64, as OSU does by default; for the kind of window, use --flavor")
	}
}

// osuSizes turns OSU's MAX, MIN:MAX, MIN: or :MAX into a range for --size.
func osuSizes(limits string) (string, error) {
	const smallest, largest = "1", "4MiB" // OSU's defaults
	if strings.Contains(limits, ",") || strings.Count(limits, ":") > 1 || strings.Trim(limits, ": ") == "" {
		return "", errors.New("expected MAX, MIN:MAX or MIN:, such as 8:4096; for a list, use --size")
	}
	first, last, hasBoth := strings.Cut(limits, ":")
	if !hasBoth {
		first, last = "", first
	}
	if first == "0" { // OSU begins with an empty transfer, which has nothing to time here
		first = ""
	}
	return cmp.Or(first, smallest) + ":" + cmp.Or(last, largest), nil
}
