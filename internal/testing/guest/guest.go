// Package guest runs Go tests inside an emulated Linux machine, which has what
// user-mode emulation lacks: cross-memory attach, child processes, NUMA nodes and
// kernel modules. An arm64 guest is an A64FX. Emulation shows neither speed nor
// faults of memory ordering.
//
// The command runguest, below this package, is the way to run one by hand.
package guest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"
)

var (
	// ErrConfig means that a Config describes no machine or no tests.
	ErrConfig = errors.New("bad guest configuration")
	// ErrMissing means that a program or file which `make deps` provides is absent.
	ErrMissing = errors.New("missing prerequisite")
	// ErrFailed means that a test failed or crashed, or that none passed.
	ErrFailed = errors.New("tests failed in the guest")
	// ErrStopped means that the guest hung or its kernel panicked.
	ErrStopped = errors.New("the guest did not finish")
)

// bootAllowance is generous, because it only has to catch a hang.
const bootAllowance = 3 * time.Minute

// A Config describes a machine and the tests to run in it.
type Config struct {
	Arch      string // arm64 or amd64
	Kernel    string // kernel image; empty for Debian's
	Module    string // kernel module to load; optional
	Nodes     int    // NUMA nodes, which share the CPUs and memory evenly
	CPUs      int
	MemoryMiB int
	// RDMA gives an amd64 machine the Soft-RoCE device rxe0, which reaches only itself,
	// and the host's files to read. The folder of a Kernel is then one from `make guest-rdma`.
	RDMA bool

	Commands []Command     // they need RDMA, and run before the packages
	Packages []string      // patterns, as for go test
	Flags    []string      // for each test binary, such as -test.short
	Env      []string      // NAME=value; nothing is inherited
	Timeout  time.Duration // for each package and command

	Console io.Writer // receives all that the guest prints; optional
}

// A Command is a program of the host's, which counts as one test and passes by its exit status.
// It may write to $TMPDIR.
type Command struct {
	Name  string // one word
	Words []string
}

// Default returns a small A64FX with no tests.
func Default() Config {
	return Config{Arch: "arm64", Nodes: 1, CPUs: 2, MemoryMiB: 2048, Timeout: 10 * time.Minute}
}

// Run builds the tests, boots the machine and runs them, one package at a time.
// With an error, the report still tells how far the guest came.
func Run(ctx context.Context, c Config) (Report, error) {
	if err := c.validate(); err != nil {
		return nil, err
	}
	kernel, busybox, err := c.prerequisites()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "guest-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	initramfs := filepath.Join(dir, "initramfs")
	packages, err := c.buildImage(ctx, kernel, busybox, filepath.Join(dir, "root"), initramfs)
	if err != nil {
		return nil, err
	}
	limit := bootAllowance + time.Duration(len(c.Commands)+len(packages))*c.Timeout
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it was still running after %v", limit))
	defer cancel()
	return c.boot(ctx, kernel, initramfs)
}

var assignment = regexp.MustCompile(`^[A-Za-z_]\w*=`)

func (c Config) validate() error {
	if _, ok := machines[c.Arch]; !ok {
		return fmt.Errorf("%w: architecture %q is neither arm64 nor amd64", ErrConfig, c.Arch)
	}
	if c.Nodes < 1 || c.CPUs < c.Nodes || c.CPUs%c.Nodes != 0 {
		return fmt.Errorf("%w: %d CPUs do not divide evenly among %d nodes", ErrConfig, c.CPUs, c.Nodes)
	}
	if c.MemoryMiB/c.Nodes < 128 {
		return fmt.Errorf("%w: %d MiB is less than 128 for each of %d nodes", ErrConfig, c.MemoryMiB, c.Nodes)
	}
	if c.Timeout <= 0 {
		return fmt.Errorf("%w: the timeout %v is not positive", ErrConfig, c.Timeout)
	}
	if c.RDMA && c.Arch != "amd64" {
		return fmt.Errorf("%w: RDMA needs amd64, not %s", ErrConfig, c.Arch)
	}
	if len(c.Commands) > 0 && !c.RDMA {
		return fmt.Errorf("%w: commands need the host's files, which come with RDMA", ErrConfig)
	}
	if len(c.Packages)+len(c.Commands) == 0 {
		return fmt.Errorf("%w: no packages", ErrConfig)
	}
	for _, variable := range c.Env {
		if !assignment.MatchString(variable) {
			return fmt.Errorf("%w: %q is not NAME=value", ErrConfig, variable)
		}
	}
	for _, path := range []string{c.Kernel, c.Module} {
		if _, err := os.Stat(path); path != "" && err != nil {
			return fmt.Errorf("%w: %w", ErrConfig, err)
		}
	}
	return nil
}

// prerequisites finds what mk/guest.mk installs and unpacks.
func (c Config) prerequisites() (kernel, busybox string, err error) {
	m := machines[c.Arch]
	for program, debian := range map[string]string{m.emulator: m.debianPackage, "cpio": "cpio"} {
		if _, err := exec.LookPath(program); err != nil {
			return "", "", fmt.Errorf("%w: %s; install Debian's %s", ErrMissing, program, debian)
		}
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", "", err
	}
	kind := c.Arch
	if c.RDMA {
		kind = "rdma"
	}
	cache = filepath.Join(cache, "shmrma", "guest", kind)
	kernel, busybox = cmp.Or(c.Kernel, filepath.Join(cache, "vmlinuz")), filepath.Join(cache, "busybox")
	for _, path := range []string{kernel, busybox} {
		if _, err := os.Stat(path); err != nil {
			return "", "", fmt.Errorf("%w: %s; run `make guest-%s`", ErrMissing, path, kind)
		}
	}
	return kernel, busybox, nil
}

func (c Config) boot(ctx context.Context, kernel, initramfs string) (Report, error) {
	qemu := exec.CommandContext(ctx, machines[c.Arch].emulator, c.emulatorArguments(kernel, initramfs)...)
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	var complaints bytes.Buffer
	qemu.Stderr = &complaints
	console, err := qemu.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := qemu.Start(); err != nil {
		return nil, err
	}
	report, err := readConsole(console, cmp.Or(c.Console, io.Discard))
	_ = qemu.Process.Kill()
	_ = qemu.Wait()
	switch {
	case !errors.Is(err, ErrStopped):
	case ctx.Err() != nil:
		err = fmt.Errorf("%w: %w", err, context.Cause(ctx))
	case complaints.Len() > 0:
		err = fmt.Errorf("%w: %s", err, strings.TrimSpace(complaints.String()))
	}
	return report, err
}
