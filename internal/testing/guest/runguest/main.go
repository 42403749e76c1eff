// Runguest runs Go tests inside an emulated Linux machine.
//
//	go run ./internal/testing/guest/runguest [flags] packages
//
// It prints the guest's console, then the tests passed, failed and skipped in
// each package. It fails if a test fails or crashes, if the kernel panics, if the
// guest hangs, or if no test passes. The flag -h lists the others.
//
// `make deps` provides the default machine, an A64FX with Debian's kernel:
//
//	go run ./internal/testing/guest/runguest -short ./shm ./cma ./osc
//
// An amd64 machine needs Debian's qemu-system-x86 and `make guest-amd64`. Both
// kernels are unpacked under ~/.cache/shmrma/guest; delete that folder to get newer ones.
//
// To test against XPMEM, pass the module, built for the guest's kernel:
//
//	go run ./internal/testing/guest/runguest -arch amd64 -module xpmem.ko ./xpmem ./osc
//
// For the shape of an A64FX node, pass a kernel with 64 KiB pages, and ask for four NUMA nodes:
//
//	go run ./internal/testing/guest/runguest -kernel Image -nodes 4 -cpus 4 -memory 4096 ./osc
//
// Such a kernel needs the serial console, initramfs, devtmpfs, tmpfs, proc, sysfs,
// pseudo-terminals and networking built in. The guest has busybox, a loopback
// interface and each package's testdata, but no disk and no Go toolchain. Tests
// run as root. GOFLAGS and GOARM64 apply to their build.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/shmrma/shmrma/internal/testing/guest"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	report, err := guest.Run(ctx, parseFlags())
	stop()
	if len(report) > 0 {
		fmt.Printf("\n%v\n", report)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "runguest:", err)
		os.Exit(1)
	}
}

func parseFlags() guest.Config {
	c := guest.Default()
	c.Console = os.Stdout
	flag.StringVar(&c.Arch, "arch", c.Arch, "`architecture`: arm64 or amd64")
	flag.StringVar(&c.Kernel, "kernel", "", "kernel image `file` (default Debian's)")
	flag.StringVar(&c.Module, "module", "", "kernel module `file` to load")
	flag.IntVar(&c.Nodes, "nodes", c.Nodes, "NUMA nodes")
	flag.IntVar(&c.CPUs, "cpus", c.CPUs, "CPUs, a multiple of the nodes")
	flag.IntVar(&c.MemoryMiB, "memory", c.MemoryMiB, "memory in `MiB`")
	flag.DurationVar(&c.Timeout, "timeout", c.Timeout, "time limit of each package")
	flag.Func("env", "set `NAME=value` for the tests; may be repeated", func(variable string) error {
		c.Env = append(c.Env, variable)
		return nil
	})
	flag.String("run", "", "run only the tests that match `pattern`")
	flag.String("skip", "", "leave out the tests that match `pattern`")
	flag.Uint("count", 1, "run each test `n` times")
	flag.Bool("short", false, "shorten long tests")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: runguest [flags] packages")
		flag.PrintDefaults()
	}

	// As with go test, flags may follow packages.
	for flag.Parse(); flag.NArg() > 0; _ = flag.CommandLine.Parse(flag.Args()[1:]) {
		c.Packages = append(c.Packages, flag.Arg(0))
	}
	flag.Visit(func(f *flag.Flag) {
		switch f.Name {
		case "run", "skip", "count", "short":
			c.Flags = append(c.Flags, "-test."+f.Name+"="+f.Value.String())
		}
	})
	return c
}
