package test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
)

// What testdata/front/puts.c and profiler.c print on each rank.
const (
	onTheEngine = "0 wrong, window of the engine, shared memory"
	onTheHost   = "0 wrong, window of the host, private memory"
	allProfiled = "profiled 10 puts, 1 window, 2 calls for memory, 0 for sessions missed"
)

// localSSH logs in to 127.0.0.2 as ssh would, with a new environment.
const localSSH = `#!/bin/sh
while [ "$1" != 127.0.0.2 ]; do shift || exit; done
shift
echo logged in >&2
exec env -i HOME="$HOME" PATH=/usr/bin:/bin sh -c "$*"
`

// inOwnNetwork runs a command in a namespace that leads nowhere. Open MPI 5's daemons refuse to use loopback.
func inOwnNetwork(t *testing.T, command ...string) []string {
	need.Root(t, "make namespaces")
	need.Program(t, "ip")
	unshare := []string{need.Program(t, "unshare"), "--net", "sh", "-ec", `ip link add v0 type veth peer name v1
		ip address add 192.0.2.1/24 dev v0
		for link in lo v0 v1; do ip link set $link up; done
		exec "$@"`, "sh"}
	if output, err := execute(t, nil, append(unshare, "true")...); err != nil {
		need.Missing(t, "cannot make a network: "+output)
	}
	return append(unshare, command...)
}

func front(source string) string { return "testdata/front/" + source }

func prefixOf(shmrma string) string { return filepath.Dir(filepath.Dir(shmrma)) }

// withModule is the command line that loads the module file of an installation, as a user's shell does, and then runs a command.
func withModule(t *testing.T, prefix string, command ...string) []string {
	return slices.Concat([]string{
		"sh", "-c", `eval "$(MODULEPATH=$1 "$0" sh load shmrma)" && shift && exec "$@"`, moduleCommand(t), prefix + "/share/modulefiles",
	}, command)
}

func moduleCommand(t *testing.T) string { return need.Program(t, "modulecmd") }

func (h host) plainly(program ...string) []string {
	return slices.Concat(h.mpiexec, []string{"-n", "2"}, program)
}

// wantFromBoth checks that each of two ranks has printed the parts, and that shmrma has said so many lines.
func wantFromBoth(t *testing.T, output string, lines int, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Count(output, part) != 2 {
			t.Errorf("%q is not twice in:\n%s", part, output)
		}
	}
	if strings.Count(output, "shmrma:") != lines {
		t.Errorf("want %d lines from shmrma in:\n%s", lines, output)
	}
}

// buildsOf returns the folders of the builds that match a pattern.
func (h host) buildsOf(t *testing.T, pattern string) []string {
	folders, err := filepath.Glob(filepath.Join(prefixOf(h.shmrma), "lib/shmrma", pattern))
	child.Must(t, err)
	if len(folders) == 0 {
		need.Missing(t, "there is no build "+pattern)
	}
	return folders
}

// moved copies the installation, with only the given builds.
func (h host) moved(t *testing.T, name string, builds ...string) (prefix string) {
	prefix = filepath.Join(t.TempDir(), name)
	child.Must(t, os.MkdirAll(prefix+"/lib/shmrma", 0o755))
	succeed(t, nil, "cp", "-R", prefixOf(h.shmrma)+"/share", prefixOf(h.shmrma)+"/bin", prefix)
	succeed(t, nil, slices.Concat([]string{"cp", "-R"}, h.buildsOf(t, "*.so"), builds, []string{prefix + "/lib/shmrma"})...)
	return prefix
}

func (h host) testModule(t *testing.T) {
	prefix := prefixOf(h.shmrma)
	program := h.compile(t, h.mpicc, "puts", front("puts.c"))
	wantFromBoth(t, succeed(t, nil, withModule(t, prefix, h.plainly(program)...)...), 0, onTheEngine)

	h.on(t, openMPI4|openMPI5|mpich4, "over_ssh", func(t *testing.T) {
		ssh := filepath.Join(t.TempDir(), "ssh")
		child.Must(t, os.WriteFile(ssh, []byte(localSSH), 0o755))
		options := map[hostSet][]string{
			openMPI4: {"--mca", "plm_rsh_agent", ssh, "--mca", "mca_base_env_list", "UCX_TLS", "--path", h.folder},
			openMPI5: {"--prtemca", "plm_ssh_agent", ssh, "-x", "UCX_TLS", "--path", h.folder},
			mpich4:   {"-launcher", "ssh", "-launcher-exec", ssh, "-localhost", "127.0.0.1", "-wdir", h.folder},
		}[h.kind]
		name := map[hostSet]string{mpich4: "./"}[h.kind] + filepath.Base(program)
		launch := withModule(t, prefix, h.plainly(append(options, "-host", "127.0.0.2:2", name)...)...)
		output := succeed(t, nil, inOwnNetwork(t, launch...)...)
		wantIn(t, output, "logged in")
		wantFromBoth(t, output, 0, onTheEngine)
	})
	h.on(t, usualHosts, "disabled", func(t *testing.T) {
		wantFromBoth(t, succeed(t, []string{"SHMRMA_DISABLE=1"}, withModule(t, prefix, h.plainly(program)...)...), 0, onTheHost)
		wantFromBoth(t, succeed(t, []string{"SHMRMA_DISABLE=1"}, withModule(t, prefix, h.launch(2, program)...)...), 0, onTheHost)
	})
	h.on(t, usualHosts, "loaded_late_beside_stubs", func(t *testing.T) {
		late := h.compile(t, "gcc", "late", front("late.c"), "-ldl")
		serial := h.compile(t, "gcc", "serial.so", "-shared", "-fPIC", "-DONLY_FINALIZE", front("serial.c"), front("stubs.c"))
		profiler := h.compile(t, h.mpicc, "late_profiler.so", "-shared", "-fPIC", front("profiler.c"))
		puts := h.compile(t, h.mpicc, "puts.so", "-shared", "-fPIC", front("puts.c"), profiler)
		output := succeed(t, nil, withModule(t, prefix, h.plainly(late, serial, puts)...)...)
		wantFromBoth(t, output, 0, onTheEngine, allProfiled, "stub gave 103")
		if h.in(mpich4) { // Open MPI makes itself global
			wantFromBoth(t, output, 0, "MPI is private")
		}
	})
	h.on(t, openMPI4|mpich4, "without_a_build", func(t *testing.T) {
		other := h.buildsOf(t, map[hostSet]string{openMPI4: "mpich-4.*", mpich4: "openmpi-4.*"}[h.kind])[0]
		elsewhere := h.moved(t, "my prefix", other)
		for reason, command := range map[string][]string{
			"has no build for " + h.name:                           withModule(t, elsewhere, h.plainly(program)...),
			"make mpi MPICC=/usr/bin/" + h.mpicc:                   withModule(t, elsewhere, h.plainly("shmrma", "wrap", program)...),
			"LD_PRELOAD has the build for " + filepath.Base(other): h.plainly("env", "LD_PRELOAD="+other+"/libshmrma-mpi.so", program),
		} {
			output := succeed(t, nil, command...)
			wantFromBoth(t, output, 1, onTheHost)
			wantIn(t, output, reason)
		}
	})
	h.on(t, mpich4|openMPI5, "with_another_component", func(t *testing.T) {
		output := succeed(t, nil, h.plainly(h.shmrma, "wrap", "--mpi", "openmpi-4", program)...)
		wantIn(t, output, "LD_PRELOAD has the build for openmpi-4")
		if strings.Count(output, onTheHost) != 2 {
			t.Errorf("the host did not run both ranks:\n%s", output)
		}
	})
	h.on(t, mpich5, "by_another_mpichs_build", func(t *testing.T) {
		elsewhere := h.moved(t, "prefix", h.buildsOf(t, "mpich-4.*")...)
		wantFromBoth(t, succeed(t, nil, h.plainly(elsewhere+"/bin/shmrma", "wrap", program)...), 0, onTheEngine)
	})
	h.on(t, mpich4, "twice_preloaded", func(t *testing.T) {
		both := []string{"LD_PRELOAD=" + h.buildsOf(t, "mpich-4.*")[0] + "/libshmrma-mpi.so"}
		wantFromBoth(t, succeed(t, both, withModule(t, prefix, h.plainly(program)...)...), 0, onTheEngine)
	})
	h.on(t, usualHosts, "address_sanitizer", func(t *testing.T) {
		sanitized := h.compile(t, h.mpicc, "puts_asan", "-fsanitize=address", front("puts.c"))
		leaky := "ASAN_OPTIONS=detect_leaks=0" // as the hosts are
		wantFromBoth(t, succeed(t, []string{leaky}, h.launch(2, sanitized)...), 0, "0 wrong, window of the engine")
		wantFromBoth(t, succeed(t, nil, withModule(t, prefix, h.plainly("env", leaky, sanitized)...)...), 0, "0 wrong, window of the engine")
	})
}

func (h host) testProfilers(t *testing.T) {
	library := h.compile(t, h.mpicc, "profiler.so", "-shared", "-fPIC", front("profiler.c"))
	plain := h.compile(t, h.mpicc, "unprofiled", front("puts.c"))
	after := func(library string) []string {
		return []string{"sh", "-c", `LD_PRELOAD=$LD_PRELOAD:$0 exec "$1"`, library, plain}
	}
	fronts := [][]string{{"--preload"}}
	if h.component {
		fronts = append(fronts, nil)
	}
	for name, command := range map[string][]string{
		"shared": {h.compile(t, h.mpicc, "shared", front("puts.c"), library)},
		"static": {h.compile(t, h.mpicc, "static", front("puts.c"), front("profiler.c"))},
		"before": {"sh", "-c", `LD_PRELOAD=$0:$LD_PRELOAD exec "$1"`, library, plain},
		"after":  after(library),
	} {
		t.Run(name, func(t *testing.T) {
			for _, options := range fronts {
				wantFromBoth(t, succeed(t, nil, h.launch(2, slices.Concat(options, command)...)...), 0, onTheEngine, allProfiled)
			}
		})
	}
	t.Run("that_bypasses_us", func(t *testing.T) {
		command := after(h.compile(t, h.mpicc, "bypass.so", "-shared", "-fPIC", "-DBYPASS", front("profiler.c"), "-ldl"))
		output := succeed(t, nil, h.launch(2, slices.Insert(command, 0, "--preload")...)...)
		wantFromBoth(t, output, 1, onTheHost, allProfiled)
		wantIn(t, output, "bypass.so takes MPI_Put")
		if h.component {
			wantFromBoth(t, succeed(t, nil, h.launch(2, command...)...), 0, "0 wrong, window of the engine", allProfiled)
		}
	})
	t.Run("fortran", func(t *testing.T) {
		library := h.compile(t, "gcc", "fortran_profiler.so", "-shared", "-fPIC", front("fortran_profiler.c"))
		program := h.compile(t, h.mpifort, "fortran_puts", front("puts.f90"), library)
		for _, options := range fronts {
			output := succeed(t, nil, h.launch(2, append(options, program)...)...)
			wantFromBoth(t, output, 0, "sum 55, size 40, served T", "profiled 10 puts, 1 attribute")
		}
	})
}

// testWithoutMPI runs programs under the module that must not notice it.
func testWithoutMPI(t *testing.T, shmrma string) {
	prefix := prefixOf(shmrma)
	if _, err := os.Stat(prefix + "/share/modulefiles/shmrma"); err != nil {
		need.Missing(t, "no MPI is installed; run `make deps`")
	}
	h := host{folder: t.TempDir()}
	library := func(name string, sources ...string) string {
		return h.compile(t, "gcc", name, append(sources, "-shared", "-fPIC")...)
	}
	stubs := library("stubs.so", front("stubs.c"))
	const stubbed = "101 102 101 102 stub gave 103\n"
	for _, c := range []struct {
		command []string
		want    string
	}{
		{[]string{h.compile(t, "gcc", "probe", front("probe.c"), "-ldl")}, "found 0, ended with 0, no error\n"},
		{[]string{h.compile(t, "gcc", "shared", front("serial.c"), stubs)}, stubbed},
		{[]string{h.compile(t, "gcc", "static", front("serial.c"), front("stubs.c"), "-rdynamic")}, stubbed},
		{[]string{h.compile(t, "gcc", "late", front("late.c"), "-ldl"), library("serial.so", front("serial.c"), stubs)}, stubbed + "MPI is private\n"},
		{[]string{"grep", "-c", "-m1", "libshmrma-mpi", "/proc/self/maps"}, "1\n"},
	} {
		if got := succeed(t, nil, withModule(t, prefix, c.command...)...); got != c.want {
			t.Errorf("%s printed %q, want %q", c.command, got, c.want)
		}
	}

	t.Run("linked_and_unloaded", func(t *testing.T) {
		site := t.TempDir()
		child.Must(t, os.Mkdir(site+"/shmrma", 0o755))
		child.Must(t, os.Symlink(prefix+"/share/modulefiles/shmrma", site+"/shmrma/1.0"))
		const script = `for verb in load unload; do eval "$("$0" sh $verb shmrma/1.0)"; echo "[$LD_PRELOAD]"; done; printenv PATH`
		got := succeed(t, []string{"MODULEPATH=" + site, "LD_PRELOAD=libm.so.6"}, "sh", "-c", script, moduleCommand(t))
		resolved, err := filepath.EvalSymlinks(prefix)
		child.Must(t, err)
		wantIn(t, got, "[libm.so.6:"+resolved+"/lib/shmrma/libshmrma-mpi.so]\n[libm.so.6]\n")
		if strings.Count(got, resolved) != 1 {
			t.Errorf("unloading left something behind:\n%s", got)
		}
	})
}
