package test

import (
	"bytes"
	"debug/elf"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
)

// testReadyMade checks what `make dist` packs, and runs it where neither Go nor a compiler can be found.
func testReadyMade(t *testing.T, hosts []host) {
	if *mpiccFlag != "" {
		t.Skip("is independent of -mpicc")
	}
	need.Program(t, "micromamba")
	cache, err := os.UserCacheDir()
	child.Must(t, err)
	if _, err := os.Stat(filepath.Join(cache, "shmrma", "glibc-2.28-"+runtime.GOARCH)); err != nil {
		need.Missing(t, "glibc 2.28 is not installed; run `make deps`")
	}
	build, prefix := t.TempDir(), t.TempDir()
	succeed(t, nil, need.Program(t, "make"), "-j2", "-C", repository, "BUILD="+build, "DIST="+build, "VERSION=v1.2.3", "dist-"+runtime.GOARCH,
		"CFLAGS=-O0 -g") // to save time, since the other tests run optimised builds of the same files
	succeed(t, nil, "tar", "-C", prefix, "--strip-components=1", "-xf", build+"/shmrma-v1.2.3-linux-"+runtime.GOARCH+".tar.gz")
	child.Must(t, os.RemoveAll(build))
	for _, name := range []string{"shmbench", "shmrma"} {
		wantIn(t, succeed(t, nil, prefix+"/bin/"+name, "--version"), name+" version v1.2.3\n")
		wantIn(t, succeed(t, nil, "cat", prefix+"/share/bash-completion/completions/"+name), "__start_"+name)
	}
	wantIn(t, succeed(t, nil, "make", "-n", "-C", prefix+"/src"), "version.fromMake=v1.2.3'")

	source, err := filepath.Abs(repository)
	child.Must(t, err)
	libraries := 0
	child.Must(t, filepath.WalkDir(prefix, func(path string, entry fs.DirEntry, err error) error {
		if path == prefix+"/src" {
			return fs.SkipDir
		}
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		for _, folder := range []string{source + "/mpi/", source + "\x00", build, cache} {
			// Only at the start of a string: a short folder, such as /src/, is also the middle of other paths.
			if bytes.Contains(content, []byte("\x00"+folder)) {
				t.Errorf("%s mentions %q", path, folder)
			}
		}
		if filepath.Ext(path) == ".so" { // as opposed to the empty glue-with-*
			libraries++
			wantPortable(t, path)
		}
		return err
	}))
	if libraries == 0 {
		t.Fatal("no library was built")
	}

	for _, h := range hosts {
		t.Run(h.name, func(t *testing.T) {
			h = h.installed(t, prefix+"/bin/shmrma")
			h.component = false
			program := h.compile(t, h.mpicc, "cases", "-Wno-deprecated-declarations",
				"testdata/c/main.c", "testdata/c/support.c", "testdata/c/dynamic.c")
			runFrom := func(t *testing.T, prefix string, parts ...string) {
				output := succeed(t, nil, slices.Concat(h.mpiexec, []string{"-n", "2", "env", "PATH=" + prefix + "/bin", "SHMRMA_VERBOSE=1",
					"shmrma", "wrap", program, "dynamic"})...)
				wantIn(t, output, append(parts, "PASS dynamic", "shmrma: rank 1: window 0x")...)
			}
			runFrom(t, prefix)
			h.on(t, allHosts&^standardABI, "doctor", h.testDoctor)
			h.on(t, openMPI4, "component_without_go", func(t *testing.T) {
				own := t.TempDir()
				succeed(t, []string{"PATH=" + pathWithoutGo(t)}, "make", "-j2", "-C", prefix+"/src", "mpi", "install",
					"MPICC="+h.mpicc, "CFLAGS=-O0", "PREFIX="+own)
				wantIn(t, succeed(t, nil, own+"/bin/shmrma", "--version"), "version v1.2.3\n")
				runFrom(t, own, "using the component")
			})
		})
	}
}

// pathWithoutGo returns a folder with all the system's other programs.
func pathWithoutGo(t *testing.T) string {
	folder := t.TempDir()
	programs, err := os.ReadDir("/usr/bin")
	child.Must(t, err)
	for _, program := range programs {
		if name := program.Name(); name != "go" {
			child.Must(t, os.Symlink("/usr/bin/"+name, filepath.Join(folder, name)))
		}
	}
	return folder
}

// wantPortable requires a library to need only glibc 2.28, and the calls that every MPI 3 has.
func wantPortable(t *testing.T, path string) {
	file, err := elf.Open(path)
	child.Must(t, err)
	defer file.Close()
	for _, tag := range []elf.DynTag{elf.DT_NEEDED, elf.DT_RPATH, elf.DT_RUNPATH} {
		values, err := file.DynString(tag)
		child.Must(t, err)
		for _, value := range values {
			if !partOfGlibc.MatchString(value) {
				t.Errorf("%s has %v %s", path, tag, value)
			}
		}
	}
	symbols, err := file.DynamicSymbols()
	child.Must(t, err)
	for _, s := range symbols {
		required := s.Section == elf.SHN_UNDEF && elf.ST_BIND(s.Info) != elf.STB_WEAK
		ofMPI := ofAnMPI.MatchString(s.Name) && !sinceMPI4.MatchString(s.Name)
		if required && !ofMPI && !oldGlibc.MatchString(s.Version) {
			t.Errorf("%s needs %s %s", path, s.Name, s.Version)
		}
	}
}

var (
	partOfGlibc = regexp.MustCompile(`^(lib(c|dl|m|pthread|resolv|rt)|ld-linux[\w-]*)\.so\.\d$`)
	oldGlibc    = regexp.MustCompile(`^GLIBC_2\.(1?\d|2[0-8])(\.\d+)?$`)
	ofAnMPI     = regexp.MustCompile(`^(PMPI_|MPIR_Dup_fn$|OMPI_C_MPI_|ompi_(mpi_|request_null))`) // calls, MPI_COMM_DUP_FN, and Open MPI's handles
	sinceMPI4   = regexp.MustCompile(`_c$|_Session_|_from_group|Info_get_string|Info_create_env|errors_abort|instance_null`)
)
