package main

import (
	"bytes"
	"cmp"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shmrma/shmrma/internal/mpibuild"
)

// An mpiFamily is the MPIs that share a binary interface.
type mpiFamily struct {
	name          string
	versionSymbol string // in the library; not every MPICH exports its own
	versionTool   string
	pkgConfig     string
	rankVariable  string   // set by the launcher
	launchers     []string // the programs that start its ranks
}

var (
	openMPI = mpiFamily{"openmpi", "ompi_version_string", "ompi_info", "ompi.pc", "OMPI_COMM_WORLD_RANK", []string{"orterun", "orted", "prte", "prted", "prterun"}}
	mpich   = mpiFamily{"mpich", "MPII_Version_string", "mpichversion", "mpich.pc", "MPI_LOCALRANKID", []string{"hydra_pmi_proxy"}}

	majorMinor    = regexp.MustCompile(`\d+\.\d+`)
	listedLibrary = regexp.MustCompile(`(?m)^\s*(?:\S+ => )?(.*/libmpi[^/]*) \(0x`)
	parentLine    = regexp.MustCompile(`(?m)^PPid:\s*(\d+)`)
)

// The builds that serve more than one MPI, besides any for MPICH.
const (
	standardABI = "mpi-abi"     // every MPI, through the binary interface of MPI 5
	openMPIABI  = "openmpi-abi" // Open MPI 4 and 5
)

// A hostMPI is as much as is known of the MPI that a program will use.
type hostMPI struct {
	name     string // openmpi-4.1, or only openmpi, or nothing
	bin      string // the folder of its tools
	evidence string
	linked   bool // the rest is a guess
}

func (h hostMPI) String() string {
	if h.name == "" {
		return "any MPI"
	}
	return h.name + " (" + h.evidence + ")"
}

func (h hostMPI) fits(build string) bool {
	return h.name == "" || build == h.name || strings.HasPrefix(build, h.name+"-") ||
		strings.HasPrefix(build, h.name+".") || strings.HasPrefix(h.name, build+".")
}

// mayTake reports whether a build might serve the program. The preload library has the last word.
func (h hostMPI) mayTake(build mpibuild.Build) bool {
	switch {
	case !h.linked || h.fits(build.Name):
		return true
	case build.Name == openMPIABI:
		return strings.HasPrefix(h.name, "openmpi-4.") || strings.HasPrefix(h.name, "openmpi-5.")
	default:
		return strings.HasPrefix(h.name, mpich.name) && strings.HasPrefix(build.Name, mpich.name)
	}
}

// compiler prefers Debian's name, mpicc.mpich, since there plain mpicc may be the other family's.
func (h hostMPI) compiler() string {
	family, _, _ := strings.Cut(h.name, "-")
	names := []string{"mpicc." + family, "mpicc"}
	if h.name == standardABI {
		names = []string{"mpicc_abi"}
	}
	for _, name := range names {
		if h.bin != "" && exists(h.bin, name) {
			return filepath.Join(h.bin, name)
		}
	}
	return "/path/to/" + names[len(names)-1]
}

// findHost weighs the evidence, strongest first. Only a linked library is proof, but an interpreter has none.
func findHost(program string) (hostMPI, error) {
	if host, err := linkedHost(program, program); host.name != "" || err != nil {
		host.linked = true
		return host, err
	}
	if host := launchingHost(); host.name != "" {
		return host, nil
	}
	if module := mpi4pyModule(program); module != "" {
		if host, err := linkedHost(program, module); host.name != "" || err != nil {
			return host, err
		}
	}
	return hostOnPath(), nil
}

// host describes an installation, whose version may be known already.
func (f mpiFamily) host(version, bin, evidence string) hostMPI {
	if version == "" && bin != "" {
		version = f.installedVersion(bin)
	}
	return hostMPI{name: joinList("-", f.name, majorMinor.FindString(version)), bin: bin, evidence: evidence}
}

// installedVersion asks the tool last, since that loads the whole MPI and can take half a second.
func (f mpiFamily) installedVersion(bin string) string {
	description, _ := os.ReadFile(filepath.Join(bin, "..", "lib", "pkgconfig", f.pkgConfig))
	if _, version, ok := strings.Cut(string(description), "\nVersion:"); ok {
		return version
	}
	tool := exec.Command(filepath.Join(bin, f.versionTool), "--version")
	tool.Env = []string{"HOME=/", "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")} // it must not join the job
	output, _ := tool.Output()
	return string(output)
}

// binNear finds the tools that go with a library folder, such as /opt/mpi/lib or /usr/lib/x86_64-linux-gnu.
func (f mpiFamily) binNear(libraries string) string {
	for _, up := range []string{"..", "../.."} {
		if bin := filepath.Join(libraries, up, "bin"); exists(bin, f.versionTool) {
			return bin
		}
	}
	return ""
}

// linkedHost has the program's loader list what an object needs, which follows every rule of its search.
func linkedHost(program, object string) (hostMPI, error) {
	file, err := elf.Open(program)
	if err != nil {
		return hostMPI{}, nil // a script
	}
	defer file.Close()
	var listing []byte
	if i := slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }); i >= 0 {
		loader, _ := io.ReadAll(file.Progs[i].Open())
		// If the loader fails here, it will say why when the program starts.
		listing, _ = exec.Command(string(bytes.TrimRight(loader, "\x00")), "--list", realPath(object)).Output()
	}
	for _, match := range listedLibrary.FindAllSubmatch(listing, -1) {
		library := realPath(string(match[1]))
		if strings.HasPrefix(filepath.Base(library), "libmpi_abi") {
			return hostMPI{name: standardABI, bin: filepath.Join(library, "..", "..", "bin"), evidence: "linked by " + object}, nil
		}
		if family, version, ok := readLibrary(library); ok {
			return family.host(version, family.binNear(filepath.Dir(library)), "linked by "+object), nil
		}
	}
	if symbols, _ := file.Symbols(); definition(symbols, "PMPI_Init") != nil {
		return hostMPI{}, fmt.Errorf("%s has its MPI linked in statically, out of the engine's reach; link it with the shared library", program)
	}
	return hostMPI{}, nil
}

// readLibrary recognises an MPI's C library, as opposed to those of its other languages.
func readLibrary(path string) (family mpiFamily, version string, ok bool) {
	file, err := elf.Open(path)
	if err != nil {
		return family, "", false
	}
	defer file.Close()
	symbols, _ := file.DynamicSymbols()
	family = mpich
	if definition(symbols, "ompi_mpi_comm_world") != nil {
		family = openMPI
	}
	if symbol := definition(symbols, family.versionSymbol); symbol != nil && int(symbol.Section) < len(file.Sections) {
		section := file.Sections[symbol.Section]
		text, _ := io.ReadAll(io.NewSectionReader(section, int64(symbol.Value-section.Addr), int64(symbol.Size)))
		version = string(text)
	}
	return family, version, definition(symbols, "PMPI_Init") != nil
}

func definition(symbols []elf.Symbol, name string) *elf.Symbol {
	i := slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == name && s.Section != elf.SHN_UNDEF })
	if i < 0 {
		return nil
	}
	return &symbols[i]
}

// launchingHost recognises mpiexec. Only Open MPI 5 states its version; the others are found among our ancestors.
func launchingHost() hostMPI {
	const evidence = "which launched this rank"
	if version := os.Getenv("OMPI_VERSION"); version != "" && os.Getenv(openMPI.rankVariable) != "" {
		return openMPI.host(version, openMPI.binNear(cmp.Or(os.Getenv("OMPI_LIBDIR_LOC"), "/usr/lib")), evidence)
	}
	for _, family := range []mpiFamily{openMPI, mpich} {
		if os.Getenv(family.rankVariable) != "" {
			return family.host("", ancestorFolder(family.launchers), evidence)
		}
	}
	return hostMPI{}
}

// ancestorFolder returns the folder of the nearest ancestor that runs one of the programs.
func ancestorFolder(programs []string) string {
	for pid := strconv.Itoa(os.Getppid()); ; {
		if path, _ := os.Readlink("/proc/" + pid + "/exe"); slices.Contains(programs, filepath.Base(path)) {
			return filepath.Dir(path)
		}
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		match := parentLine.FindSubmatch(status)
		if match == nil {
			return ""
		}
		pid = string(match[1])
	}
}

// mpi4pyModule asks Python where mpi4py's extension is, without loading it.
func mpi4pyModule(program string) string {
	if !strings.HasPrefix(filepath.Base(program), "python") {
		return ""
	}
	output, _ := exec.Command(program, "-c", "import importlib.util as u; print(u.find_spec('mpi4py.MPI').origin)").Output()
	return strings.TrimSpace(string(output))
}

// hostOnPath is the MPI whose module is loaded, which is all that srun leaves to go by.
func hostOnPath() hostMPI {
	path, err := exec.LookPath("mpicc")
	if err != nil {
		return hostMPI{}
	}
	family, wrapper := mpich, realPath(path)
	if filepath.Base(wrapper) == "opal_wrapper" {
		family = openMPI
	} else if !exists(filepath.Dir(wrapper), mpich.versionTool) {
		return hostMPI{}
	}
	return family.host("", filepath.Dir(wrapper), "whose mpicc is on PATH")
}

// realPath also makes a bare name absolute, which the loader would otherwise search for.
func realPath(path string) string {
	resolved, _ := filepath.EvalSymlinks(path)
	absolute, _ := filepath.Abs(cmp.Or(resolved, path))
	return absolute
}
