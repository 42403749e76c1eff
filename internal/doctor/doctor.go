// Package doctor describes this machine, and tries each route between two real processes.
package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/shmrma/shmrma/internal/mpibuild"
	"github.com/shmrma/shmrma/internal/settings"
)

// A Section writes a heading and indented lines, whose columns are separated by tabs.
type Section func(io.Writer) error

// Examine describes the machine and its routes, and then adds the given sections. It prints in one
// piece, so that a launcher keeps the nodes apart. The program's main must call [ServeTrial].
func Examine(ctx context.Context, out io.Writer, more ...Section) error {
	var text bytes.Buffer
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	err := errors.Join(describeMachine(table), reportTrials(ctx, table))
	for _, section := range more {
		err = errors.Join(err, section(table))
	}
	err = errors.Join(err, table.Flush())
	_, unwritten := text.WriteTo(out)
	return errors.Join(err, unwritten)
}

func reportTrials(ctx context.Context, out io.Writer) error {
	fmt.Fprintln(out, "\nRoutes, best first")
	reachable := false
	for _, t := range trials {
		err := t.launch(ctx)
		if ctx.Err() != nil { // which is no verdict on the route
			return context.Cause(ctx)
		}
		if err != nil {
			fmt.Fprintf(out, "  %s\tno\t%v\n  \t\tremedy: %s\n", t.name, err, t.remedy)
			continue
		}
		fmt.Fprintf(out, "  %s\tworks\t%s\n", t.name, t.serves)
		reachable = reachable || !t.allocated && t.route != settings.TCP
	}
	if !reachable {
		return errors.New("no route reaches the memory of create and dynamic windows on this node")
	}
	return nil
}

// Builds lists the builds for MPI. If there is none, it shows the command that would make one in the folder.
func Builds(command func(folder string) string) Section {
	return func(out io.Writer) error {
		folder, builds, err := mpibuild.List()
		fmt.Fprintf(out, "\nMPI builds in %s\n", folder)
		for _, build := range builds {
			kind := "preload library"
			if build.Component {
				kind = "OSC component and preload library"
			}
			fmt.Fprintf(out, "  %s\t%s\n", build.Name, kind)
		}
		if len(builds) == 0 {
			fmt.Fprintf(out, "  none; in shmrma's source folder, run: %s\n", command(folder))
		}
		return err
	}
}
