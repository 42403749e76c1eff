// Package cli holds what the command lines of shmrma and shmbench have in common.
package cli

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const startsProgram = "starts a program"

// StartsProgram ends a command's own flags at its first argument. What follows is the program's.
func StartsProgram(c *cobra.Command) {
	c.Flags().SetInterspersed(false)
	c.Annotations = map[string]string{startsProgram: "yes"}
}

var npFlag = regexp.MustCompile(`^--?np(=.*|\d*)$`)

// RespellNP turns mpirun's -np into --ranks, except in a subcommand without that flag.
// The parser would read it as -n with the value p.
func RespellNP(root *cobra.Command, arguments []string) []string {
	arguments = slices.Clone(arguments)
	c := root
	for i := 0; i < len(arguments) && arguments[i] != "--"; i++ {
		name, _, hasValue := strings.Cut(arguments[i], "=")
		if len(name) < 2 || name[0] != '-' {
			if c.Annotations[startsProgram] != "" {
				break
			}
			c = subcommand(c, name)
			continue
		}
		if match := npFlag.FindStringSubmatch(arguments[i]); match != nil && (c == root || c.Flag("ranks") != nil) {
			arguments[i], name = "--ranks", "--ranks"
			if hasValue = match[1] != ""; hasValue {
				arguments[i] += "=" + strings.TrimPrefix(match[1], "=")
			}
		}
		if flag := lookUp(c, name); flag != nil && flag.NoOptDefVal == "" && !hasValue {
			i++ // the flag's value, whatever it looks like
		}
	}
	return arguments
}

// subcommand returns c itself if the word names none.
func subcommand(c *cobra.Command, word string) *cobra.Command {
	for _, sub := range c.Commands() {
		if strings.EqualFold(sub.Name(), word) {
			return sub
		}
	}
	return c
}

// lookUp finds the flag of a word such as --ranks or -n.
func lookUp(c *cobra.Command, word string) *pflag.Flag {
	if long, ok := strings.CutPrefix(word, "--"); ok {
		return c.Flag(long)
	}
	if len(word) != len("-n") {
		return nil
	}
	if flag := c.LocalFlags().ShorthandLookup(word[1:]); flag != nil {
		return flag
	}
	return c.InheritedFlags().ShorthandLookup(word[1:])
}
