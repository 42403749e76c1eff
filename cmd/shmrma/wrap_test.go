package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/shmrma/shmrma/internal/mpibuild"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
)

// An installation is shmrma with builds whose files are empty, which the loader passes over with a warning.
type installation struct {
	t                   *testing.T
	root, command, libs string
}

func install(t *testing.T, rootName string, builds ...string) installation {
	t.Helper()
	root := filepath.Join(realPath(t.TempDir()), rootName)
	in := installation{t, root, root + "/bin/shmrma", root + "/lib/shmrma"}
	self, err := os.ReadFile("/proc/self/exe")
	child.Must(t, err)
	in.write("bin/shmrma", string(self))
	in.write("lib/shmrma/"+mpibuild.EngineFile, "")
	in.write("lib/shmrma/"+mpibuild.PreloadFile, "")
	for _, name := range builds {
		in.write("lib/shmrma/"+name+"/"+mpibuild.PreloadFile, "")
	}
	return in
}

func (in installation) write(name, content string) string {
	in.t.Helper()
	path := filepath.Join(in.root, name)
	child.Must(in.t, os.MkdirAll(filepath.Dir(path), 0o755))
	child.Must(in.t, os.WriteFile(path, []byte(content), 0o755))
	return path
}

func (in installation) compile(compiler, name, source string) string {
	in.t.Helper()
	path := filepath.Join(in.root, name)
	if output, err := exec.Command(need.Program(in.t, compiler), "-o", path, in.write(name+".c", source)).CombinedOutput(); err != nil {
		in.t.Fatalf("%v\n%s", err, output)
	}
	return path
}

// expect runs a shell command in which $wrap is `shmrma wrap`. In the parts, LIBS is the folder of the builds.
func (in installation) expect(command string, status int, parts ...string) {
	in.t.Helper()
	ctx, cancel := context.WithTimeout(in.t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-c", "exec env "+strings.ReplaceAll(command, "$wrap", asCommand+"=1 "+shellquote.Join(in.command)+" wrap"))
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 10*time.Second
	cmd.Dir, cmd.Env = in.root, []string{"PATH=/usr/bin:/bin", "HOME=/home/user"}
	output, err := cmd.CombinedOutput()
	missing := func(part string) bool {
		return !strings.Contains(string(output), strings.ReplaceAll(part, "LIBS", in.libs))
	}
	if cmd.ProcessState.ExitCode() != status || slices.ContainsFunc(parts, missing) {
		in.t.Errorf("%s: %v; want status %d and %q in:\n%s", command, err, status, parts, output)
	}
}

// debianBuild names the build for one of Debian's MPIs as `make mpi` does, by its header.
func debianBuild(t *testing.T, family, macros string) string {
	t.Helper()
	source := filepath.Join(t.TempDir(), "version.c")
	child.Must(t, os.WriteFile(source, []byte("#include <mpi.h>\nVERSION "+macros), 0o644))
	output, err := exec.Command(need.Program(t, "mpicc."+family), "-E", "-P", source).Output()
	child.Must(t, err)
	version := output[strings.LastIndex(string(output), "VERSION "):]
	return family + "-" + majorMinor.FindString(strings.ReplaceAll(string(version), " ", ""))
}

func preloaded(build string) string {
	return "LD_PRELOAD=LIBS/" + build + "/" + mpibuild.PreloadFile + "\n"
}

// leftToChoose is the library that picks a build once the program runs.
const leftToChoose = "LD_PRELOAD=LIBS/" + mpibuild.PreloadFile + "\n"

func TestWrapFindsTheMPI(t *testing.T) {
	const printsPreload = `#include <mpi.h>
		#include <stdio.h>
		#include <stdlib.h>
		int main(void) { int flag; printf("LD_PRELOAD=%s\n", getenv("LD_PRELOAD")); return MPI_Initialized(&flag); }`
	builds := map[string]string{
		"openmpi": debianBuild(t, "openmpi", "OMPI_MAJOR_VERSION . OMPI_MINOR_VERSION"),
		"mpich":   debianBuild(t, "mpich", "MPICH_VERSION"),
	}
	launchers := map[string]string{
		"openmpi": need.Program(t, "mpiexec.openmpi") + " --allow-run-as-root -n 1 env ",
		"mpich":   need.Program(t, "mpiexec.mpich") + " -n 1 env ",
	}
	in := install(t, "prefix", builds["openmpi"], builds["mpich"], "openmpi-1.0", "openmpi-9.0", "mpich-1.0", "mpich-9.0")
	for family, other := range map[string]string{"openmpi": "mpich", "mpich": "openmpi"} {
		want := preloaded(builds[family])
		in.compile("mpicc."+family, family, printsPreload)
		in.expect("$wrap "+family, 0, want)
		in.expect(launchers[other]+"$wrap ./"+family, 0, want)
		in.expect(launchers[family]+"$wrap env", 0, want)
		in.expect(launchers[family]+"timeout 60 env $wrap env", 0, want)

		module := filepath.Dir(in.write("modules/"+family+"/keep", ""))
		child.Must(t, os.Symlink(need.Program(t, "mpicc."+family), module+"/mpicc"))
		in.expect("SLURM_PROCID=0 PMI_RANK=0 PATH="+module+" $wrap /usr/bin/env", 0, want)

		child.Must(t, os.RemoveAll(filepath.Join(in.libs, builds[family])))
		if family == "mpich" {
			in.expect("$wrap ./mpich", 0, leftToChoose)
			child.Must(t, os.Rename(in.libs+"/mpich-1.0", in.libs+"/hidden-1.0"))
			child.Must(t, os.Rename(in.libs+"/mpich-9.0", in.libs+"/hidden-9.0"))
		}
		in.expect("LD_PRELOAD="+in.libs+"/"+mpibuild.PreloadFile+" $wrap ./"+family, 0, "LD_PRELOAD=(null)\n",
			"shmrma: all windows are left to the host MPI: no build for "+builds[family]+" (linked by ./"+family+")",
			"make mpi MPICC=/usr/bin/mpicc."+family+" && make install PREFIX="+in.root)
		in.expect(launchers[family]+"$wrap env", 0, leftToChoose)
		in.write("lib/shmrma/"+builds[family]+"/"+mpibuild.PreloadFile, "")
	}
	in.write("lib/shmrma/"+openMPIABI+"/"+mpibuild.PreloadFile, "")
	in.expect("$wrap ./openmpi", 0, preloaded(builds["openmpi"]))
	child.Must(t, os.RemoveAll(filepath.Join(in.libs, builds["openmpi"])))
	in.expect("$wrap ./openmpi", 0, leftToChoose)
	in.write("lib/shmrma/"+builds["openmpi"]+"/"+mpibuild.PreloadFile, "")
	in.expect("OMPI_COMM_WORLD_RANK=0 OMPI_VERSION=9.0.11 $wrap env", 0, preloaded("openmpi-9.0"))
	in.expect("OMPI_COMM_WORLD_RANK=0 $wrap env", 0, leftToChoose)

	if exec.Command("/usr/bin/python3", "-c", "import mpi4py").Run() != nil {
		need.Missing(t, "python3-mpi4py is not installed; run `make deps`")
	}
	in.expect("PATH=modules/mpich $wrap /usr/bin/python3 -c 'import os; os.system(\"/usr/bin/env\")'", 0, preloaded(builds["openmpi"]))
}

func TestWrapTakesTheNamedBuild(t *testing.T) {
	in := install(t, "prefix", "openmpi-4.1", "openmpi-4.10", "openmpi-5.0", "mpich-4.0")
	for name, build := range map[string]string{
		"openmpi-4.1": "openmpi-4.1", "openmpi-4.1.4": "openmpi-4.1", "openmpi-5": "openmpi-5.0", "MPICH": "mpich-4.0",
	} {
		in.expect("$wrap --mpi "+name+" env", 0, preloaded(build))
	}
	in.expect("$wrap --mpi openmpi env", 1, "name one of openmpi-4.1, openmpi-4.10, openmpi-5.0")
	in.expect("$wrap --mpi ../x env", 1, "no build for ../x", "LIBS has mpich-4.0, openmpi-4.1")
	in.expect("PATH= $wrap /usr/bin/env", 0, leftToChoose)
}

func TestWrapKeepsTheUsersEnvironment(t *testing.T) {
	in := install(t, "prefix", "openmpi-4.1")
	in.write("lib/shmrma/openmpi-4.1/"+mpibuild.ComponentFile, "")
	in.write("lib/shmrma/openmpi-4.1/"+mpibuild.ShortcutFile, "")
	const path = "OMPI_MCA_mca_base_component_path="
	in.expect("PATH= $wrap /usr/bin/env", 0, path+"LIBS/openmpi-4.1:SYS_DEFAULT:USER_DEFAULT\n")
	in.expect("$wrap --mpi openmpi env", 0, "LD_PRELOAD=LIBS/openmpi-4.1/"+mpibuild.ShortcutFile+"\n")
	in.expect(path+"/mine $wrap --mpi openmpi env $wrap --mpi openmpi env", 0, path+"LIBS/openmpi-4.1:/mine\n")
	in.expect("OMPI_MCA_osc=sm,rdma $wrap --mpi openmpi env", 0, "OMPI_MCA_osc=sm,rdma\n")
	in.expect("OMPI_MCA_osc=^ucx $wrap --mpi openmpi env", 0, "OMPI_MCA_osc=^ucx\n")
	in.expect("LD_PRELOAD=libm.so.6 $wrap --mpi openmpi --preload env", 0, "LD_PRELOAD=libm.so.6:LIBS/openmpi-4.1/"+mpibuild.PreloadFile+"\n")
	in.expect("LD_PRELOAD='"+in.libs+"/"+mpibuild.PreloadFile+" libm.so.6' $wrap --mpi openmpi env", 0, "LD_PRELOAD=libm.so.6:LIBS/openmpi-4.1/"+mpibuild.ShortcutFile+"\n")
	in.expect("ASAN_OPTIONS=detect_leaks=0 $wrap --mpi openmpi env", 0, "ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0\n")
	in.expect("SHMRMA_VERBOSE=1 $wrap --mpi openmpi true", 0, "using the component in LIBS/openmpi-4.1")
}

func TestWrapBecomesTheProgram(t *testing.T) {
	in := install(t, "my prefix", "mpich-4.0")
	in.write("start.sh", "#!/bin/sh\nprintf '[%s]' \"$@\"; env; exit 7")
	in.command = filepath.Join(t.TempDir(), "link")
	child.Must(t, os.Symlink(in.root+"/bin/shmrma", in.command))
	in.expect("$wrap --mpi mpich start.sh --preload -h 'a b' ''", 7, "[--preload][-h][a b][]",
		"LD_PRELOAD="+mpibuild.PreloadFile+"\n", "LD_LIBRARY_PATH=LIBS/mpich-4.0\n")
}

func TestWrapExplainsWhatIsWrong(t *testing.T) {
	in := install(t, "a:b", "mpich-4.0")
	in.expect("$wrap", 1, "no program")
	in.expect("$wrap ./absent", 1, "./absent", "no such file")
	in.expect("SHMRMA_ROUTES=knem $wrap env", 1, `SHMRMA_ROUTES="knem"`)
	in.expect("$wrap --mpi mpich env", 0, "colon", "HOME=")
	child.Must(t, os.Remove(filepath.Join(in.libs, mpibuild.EngineFile)))
	in.expect("$wrap --mpi mpich env", 0, "HOME=", "lacks "+mpibuild.EngineFile, "make mpi")
	child.Must(t, os.RemoveAll(in.libs))
	in.expect("PATH= $wrap /usr/bin/env", 0, "HOME=", "no build for any MPI; LIBS has none", "make mpi MPICC=/path/to/mpicc")
	in.write("src/mk/mpi.mk", "")
	in.expect("PATH= $wrap /usr/bin/env", 0, "make -C "+in.root+"/src mpi install MPICC=/path/to/mpicc PREFIX="+in.root)
	in.compile("gcc", "static", "int PMPI_Init(void) { return 7; } int main(void) { return PMPI_Init(); }")
	in.expect("$wrap ./static", 7, "statically")
}
