package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"text/tabwriter"

	"github.com/klauspost/cpuid/v2"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/adopt/holders"
	"github.com/shmrma/shmrma/internal/hugetlb"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/topology"
)

func doctorCommand() *cobra.Command {
	var (
		name    string
		preload bool
	)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Try each route on this machine, and explain what does not work",
		Long: `Doctor describes this machine, and tries each route between two real processes.
It fails only if a setting is wrong, or if no route reaches a program's own memory.

Under an MPI's launcher it reports once for each node, and adds what a rank gets after
MPI_Init. It then also fails if a window cannot be made, or a put does not arrive.`,
		Example: "  shmrma doctor\n  mpiexec -n 2 shmrma doctor",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if _, err := settings.Load(); err != nil {
				return err
			}
			if !launchedByMPI() {
				return examine(cmd, func(io.Writer) error { return nil })
			}
			output, err := runProbe(cmd.Context(), name, preload)
			switch found := readFindings(output); {
			case errors.Is(err, errNoProbe) && localRank() == "0":
				return examine(cmd, func(out io.Writer) error {
					_, err := fmt.Fprintf(out, "\nAfter MPI_Init\n  %v\n", err)
					return err
				})
			case errors.Is(err, errNoProbe):
				return nil
			case err != nil || found == nil:
				return err
			default:
				return examine(cmd, found.report)
			}
		},
	}
	cmd.Flags().StringVar(&name, "mpi", "", "under a launcher: `name` of the build to try, as for wrap")
	cmd.Flags().BoolVar(&preload, "preload", false, "under a launcher: try the preload library even if the build has a component")
	return cmd
}

// examine prints in one piece, so that a launcher keeps the nodes apart.
func examine(cmd *cobra.Command, reportRank func(io.Writer) error) error {
	var text bytes.Buffer
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	err := errors.Join(describeMachine(table), reportTrials(cmd.Context(), table), reportBuilds(table), reportRank(table), table.Flush())
	_, unwritten := text.WriteTo(cmd.OutOrStdout())
	return errors.Join(err, unwritten)
}

func describeMachine(out io.Writer) error {
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return err
	}
	allowed, err := topology.AllowedCPUs()
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Machine\n  processor\t%s\n", strings.TrimSpace(runtime.GOARCH+" "+cpuid.CPU.BrandName))
	fmt.Fprintf(out, "  kernels\t%s\n", arch.Name())
	fmt.Fprintf(out, "  Linux\t%s\n", unix.ByteSliceToString(system.Release[:]))
	fmt.Fprintf(out, "  page size\t%d KiB\n", os.Getpagesize()>>10)
	fmt.Fprintf(out, "  page test\t%s\n", describePageTest())
	fmt.Fprintf(out, "  allowed CPUs\t%s\n", cpuList(allowed))
	for _, node := range topology.Nodes() {
		fmt.Fprintf(out, "  NUMA node %d\tCPUs %s\n", node.ID, cpuList(node.CPUs))
	}
	for _, variable := range settings.Table {
		if value := os.Getenv(variable.Name); value != "" {
			fmt.Fprintf(out, "  setting\t%s=%q\n", variable.Name, value)
		}
	}
	reportHugePages(out, hugetlb.Pools())
	return nil
}

func describePageTest() string {
	if err := holders.TryPageTest(); err != nil {
		return fmt.Sprintf("none (%v): no adoption beside RDMA or asynchronous I/O", err)
	}
	return "migration by mbind: adoption works beside RDMA and asynchronous I/O"
}

// cpuList writes ascending numbers as the kernel does: 0-11,24.
func cpuList(cpus []int) string {
	var ranges []string
	for len(cpus) > 0 {
		last := 0
		for last+1 < len(cpus) && cpus[last+1] == cpus[last]+1 {
			last++
		}
		text := fmt.Sprint(cpus[0])
		if last > 0 {
			text += fmt.Sprint("-", cpus[last])
		}
		ranges, cpus = append(ranges, text), cpus[last+1:]
	}
	return strings.Join(ranges, ",")
}

func reportTrials(ctx context.Context, out io.Writer) error {
	fmt.Fprintln(out, "\nRoutes, best first")
	reachable := false
	for _, t := range trials {
		if err := t.launch(ctx); err != nil {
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

func reportBuilds(out io.Writer) error {
	folder, builds, err := mpiBuilds()
	fmt.Fprintf(out, "\nMPI builds in %s\n", folder)
	for _, build := range builds {
		kind := "preload library"
		if build.component {
			kind = "OSC component and preload library"
		}
		fmt.Fprintf(out, "  %s\t%s\n", build.name, kind)
	}
	if len(builds) == 0 {
		fmt.Fprintf(out, "  none; in shmrma's source folder, run: %s\n", makeCommand(hostOnPath(), folder))
	}
	return err
}
