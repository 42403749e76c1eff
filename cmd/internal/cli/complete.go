package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// CompleteFlags tells shells how to complete each flag of a command and its subcommands.
// Where byName has no answer, the flag's type decides: a string is a file, a|b|c offers
// these words, and anything else offers nothing.
func CompleteFlags(c *cobra.Command, byName map[string]cobra.CompletionFunc) {
	c.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		complete := byName[flag.Name]
		switch kind := flag.Value.Type(); {
		case complete != nil:
		case strings.Contains(kind, "|"):
			complete = OneOf(strings.Split(kind, "|"))
		case kind == "string" || kind == "bool":
			return
		default:
			complete = cobra.NoFileCompletions
		}
		cobra.CheckErr(c.RegisterFlagCompletionFunc(flag.Name, complete))
	})
	for _, sub := range c.Commands() {
		CompleteFlags(sub, byName)
	}
}

// OneOf completes a word from the names.
func OneOf(names []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, typed) }),
			cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

// ListOf completes the last word of a list with commas, from the command's names that it does not yet hold.
func ListOf(names func(*cobra.Command) []string) cobra.CompletionFunc {
	return func(c *cobra.Command, arguments []string, typed string) ([]string, cobra.ShellCompDirective) {
		start := typed[:strings.LastIndex(typed, ",")+1]
		var lists []string
		for _, name := range names(c) {
			if !slices.Contains(strings.Split(start, ","), name) && !slices.Contains(arguments, name) {
				lists = append(lists, start+name)
			}
		}
		return OneOf(lists)(c, arguments, typed)
	}
}

// Files completes the names of files with one of the extensions.
func Files(extensions ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(extensions, cobra.ShellCompDirectiveFilterFileExt)
}
