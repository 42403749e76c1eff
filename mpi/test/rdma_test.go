package test

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/guest"
	"github.com/shmrma/shmrma/internal/testing/need"
)

var (
	rdmaStacksFlag = flag.String("rdma-stacks", "", "run every RDMA case on the stacks that match this pattern")
	rdmaKernelFlag = flag.String("rdma-kernel", "", "boot this image, from `make guest-rdma`, in place of the default")
)

// A stack is a way for an MPI to send its messages.
type stack struct {
	host, name string
	env        string
	carried    bool // by the adapter, though the ranks share a node
	short      bool // it runs without -rdma-stacks
}

const (
	onUCX       = "UCX_TLS=rc,ud,self UCX_RNDV_THRESH=32k "
	onLibfabric = "OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi OMPI_MCA_mtl_ofi_provider_include=verbs FI_PROVIDER=verbs FI_UNIVERSE_SIZE=4"
)

var stacks = []stack{
	{"mpich", "default", "", false, true},
	{"openmpi", "default", "", false, true},
	{"mpich", "ucx", onUCX + "MPIR_CVAR_NOLOCAL=1", true, true},
	{"openmpi", "ucx", onUCX + "OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any", true, false},
	{"openmpi", "libfabric", onLibfabric, true, false},
	// Debian's Open MPI lacks this component.
	{"openmpi5", "own_cache", "OMPI_MCA_pml=ob1 OMPI_MCA_btl=uct,self OMPI_MCA_btl_uct_memory_domains=rxe0 " +
		"OMPI_MCA_btl_uct_transports=rc_verbs,ud_verbs", true, false},
}

func (s stack) String() string { return s.host + "/" + s.name }

// chosen leaves it to the pattern to fit an MPI from -mpicc.
func (s stack) chosen(t *testing.T, h host) bool {
	if *rdmaStacksFlag == "" {
		return s.short && s.host == h.name
	}
	matches, err := regexp.MatchString(*rdmaStacksFlag, s.String())
	child.Must(t, err)
	return matches && (s.host == h.name || *mpiccFlag != "")
}

func (s stack) cases() []string {
	cases := []string{"rdma_on_malloc", "rdma_on_alloc_mem"}
	if s.carried || *rdmaStacksFlag != "" {
		cases = append(cases, "rdma_on_reused_allocate_window", "rdma_on_reused_shared_window")
	}
	if s.carried {
		cases = append(cases, "rdma_under_way_defers_adoption")
	}
	return cases
}

func (s stack) command(h host, program string) guest.Command {
	env := strings.Fields(s.env)
	if s.carried {
		env = append(env, "RDMA_PACKETS=/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts")
	}
	return guest.Command{Name: s.String(), Words: slices.Concat(env, h.launch(2, program), s.cases())}
}

// testSoftRoCE runs the cases of rdma.c in one boot of an emulated machine with a verbs device.
func testSoftRoCE(t *testing.T, hosts []host, shmrma string) {
	if testing.Short() || *mpiccFlag != "" && *rdmaStacksFlag == "" {
		t.Skip("boots an emulated machine; -mpicc needs -rdma-stacks")
	}
	var commands []guest.Command
	var wanted []string
	for _, h := range hosts {
		if !slices.ContainsFunc(stacks, func(s stack) bool { return s.chosen(t, h) }) {
			continue
		}
		h = h.installed(t, shmrma)
		program := h.compile(t, h.mpicc, "cases", "testdata/c/main.c", "testdata/c/support.c", "testdata/c/rdma.c", "-Wno-deprecated-declarations")
		for _, s := range stacks {
			if s.chosen(t, h) {
				commands = append(commands, s.command(h, program))
				wanted = append(wanted, s.cases()...)
			}
		}
	}
	runOverRoCE(t, commands, "PASS rdma_", len(wanted))
}

// runOverRoCE runs the commands in one boot, and wants them to print a mark so many times.
func runOverRoCE(t *testing.T, commands []guest.Command, mark string, wanted int) {
	if runtime.GOARCH != "amd64" {
		need.Hardware(t, "the guest is amd64, and runs this machine's programs")
	}
	need.Program(t, "rdma")
	var console bytes.Buffer
	c := guest.Default()
	c.Arch, c.RDMA, c.Nodes, c.Kernel, c.Console = "amd64", true, 2, *rdmaKernelFlag, &console
	if testing.Verbose() {
		c.Console = io.MultiWriter(&console, os.Stdout)
	}
	c.Commands, c.Timeout = commands, 5*time.Minute
	// Soft-RoCE gives a datagram's address in a form that UCX would reject.
	c.Env = []string{"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1", "UCX_UD_VERBS_ETH_DGID_CHECK=n"}
	report, err := guest.Run(t.Context(), c)
	if errors.Is(err, guest.ErrMissing) {
		need.Missing(t, err.Error())
	}
	if passed := strings.Count(console.String(), mark); err != nil || passed != wanted {
		t.Fatalf("%s\n%v\n%d of %d cases passed: %v", &console, report, passed, wanted, err)
	}
}
