// Package settings reads the SHMRMA_ environment variables.
package settings

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// Prefix starts the name of every setting. Outside an MPI, no other variable may start with it.
const Prefix = "SHMRMA_"

// ErrInvalid is wrapped by every error of this package.
var ErrInvalid = errors.New("invalid setting")

// Settings holds one field for each entry of [Table], which explains them.
type Settings struct {
	Routes       RouteSet
	Adopt        Adoption
	HugePages    HugePages
	Unattached   Unattached
	GPUBuffers   bool
	Guard        bool
	Verbose      bool
	Report       bool // mpi/report reads these two by itself
	ReportJSON   string
	HostAllocMem bool // the preloaded libraries read it too, without Go
	Disable      bool // C reads it, and then loads no Go
	Spin         time.Duration
	AdoptCost    time.Duration // per MiB, adoption plus release
	LinkTimeout  time.Duration
	StreamCutoff int    // 0: the CPU's default
	SafeDevices  string // as typed; see SafeDeviceList
	Interface    string
	Rendezvous   string
}

// SafeDeviceList returns the paths in SafeDevices.
func (s Settings) SafeDeviceList() []string { return splitList(s.SafeDevices) }

// A Variable is one setting.
type Variable struct {
	Name    string // with its prefix
	Default string // as it would be typed; empty if there is none
	Forms   string // the accepted values
	Help    string
	set     func(s *Settings, text string) bool
}

// Table lists all settings.
var Table = []Variable{
	{
		Prefix + "ROUTES", "all", routeForms,
		"routes by which a rank may reach a peer's memory",
		func(s *Settings, text string) (ok bool) { s.Routes, ok = parseRoutes(text); return ok },
	},
	{
		Prefix + "ADOPT", "auto", adoptionForms,
		"when memory that the program owns is turned into shared memory",
		func(s *Settings, text string) (ok bool) { s.Adopt, ok = parseAdoption(text); return ok },
	},
	{
		Prefix + "HUGE_PAGES", "auto", adoptionForms,
		"when allocate and shared windows get hugetlb pages",
		func(s *Settings, text string) bool {
			policy, err := ParseHugePages(text)
			s.HugePages = policy
			return err == nil
		},
	},
	{
		Prefix + "SAFE_DEVICES", "", "a list of absolute paths, each of which may end in *, such as /dev/nvidia*,/dev/cxi0",
		"devices that never hold a window's pages, and so do not prevent adoption",
		func(s *Settings, text string) bool {
			s.SafeDevices = text
			return !slices.ContainsFunc(splitList(text), func(path string) bool {
				return path[0] != '/' || strings.ContainsAny(strings.TrimSuffix(path, "*"), "*?")
			})
		},
	},
	{
		Prefix + "GPU_BUFFERS", "1", switchForms,
		"whether one-sided calls may get GPU memory, so that an MPI with a GPU driver must serve its own windows",
		func(s *Settings, text string) (ok bool) { s.GPUBuffers, ok = parseSwitch(text); return ok },
	},
	{
		Prefix + "UNATTACHED", "auto", "auto, copy or error",
		"what an MPI program's operation does outside the attachments of a dynamic window",
		func(s *Settings, text string) (ok bool) { s.Unattached, ok = parseUnattached(text); return ok },
	},
	{
		Prefix + "HOST_ALLOC_MEM", "0", switchForms,
		"leave MPI_Alloc_mem to the host MPI, whose memory needs adoption",
		func(s *Settings, text string) (ok bool) { s.HostAllocMem, ok = parseSwitch(text); return ok },
	},
	{
		Prefix + "DISABLE", "0", switchForms,
		"leave every window and MPI_Alloc_mem to the host MPI",
		func(s *Settings, text string) (ok bool) { s.Disable, ok = parseSwitch(text); return ok },
	},
	{
		Prefix + "GUARD", "0", switchForms,
		"make a Go program's use of freed window memory crash, for tests",
		func(s *Settings, text string) (ok bool) { s.Guard, ok = parseSwitch(text); return ok },
	},
	{
		Prefix + "VERBOSE", "0", switchForms,
		"report each window, route change and refusal on standard error",
		func(s *Settings, text string) (ok bool) { s.Verbose, ok = parseSwitch(text); return ok },
	},
	{
		Prefix + "REPORT", "0", switchForms,
		"summarise an MPI job's windows, routes and adoptions on standard error when it ends",
		func(s *Settings, text string) (ok bool) { s.Report, ok = parseSwitch(text); return ok },
	},
	{
		Prefix + "REPORT_JSON", "", "the path of a file or a directory",
		"where to write that summary as JSON",
		func(s *Settings, text string) bool { s.ReportJSON = text; return true },
	},
	{
		Prefix + "SPIN", "250us", durationForms,
		"how long a wait spins before it sleeps",
		func(s *Settings, text string) (ok bool) { s.Spin, ok = parseDuration(text); return ok },
	},
	{
		Prefix + "ADOPT_COST", "3ms", durationForms,
		"estimated time to adopt and release one MiB",
		func(s *Settings, text string) (ok bool) { s.AdoptCost, ok = parseDuration(text); return ok },
	},
	{
		Prefix + "STREAM_CUTOFF", "0", sizeForms,
		"size from which a copy bypasses the cache; 0 takes the processor's default",
		func(s *Settings, text string) (ok bool) { s.StreamCutoff, ok = parseSize(text); return ok },
	},
	{
		Prefix + "LINK_TIMEOUT", "10s", "a time above zero with a unit, such as 500ms, 10s or 2m",
		"how long another node may stay silent before its link counts as cut",
		func(s *Settings, text string) (ok bool) {
			s.LinkTimeout, ok = parseDuration(text)
			return ok && s.LinkTimeout > 0
		},
	},
	{
		Prefix + "INTERFACE", "", "the name of a network interface, such as ib0",
		"network interface for traffic between nodes",
		func(s *Settings, text string) bool { s.Interface = text; return true },
	},
	{
		Prefix + "RENDEZVOUS", "", "the path of a directory",
		"directory that all nodes share, where ranks meet if their launcher has no PMI-1, as with Open MPI's mpirun",
		func(s *Settings, text string) bool { s.Rendezvous = text; return true },
	},
}

var load = sync.OnceValues(func() (Settings, error) { return Parse(os.Environ()) })

// Load returns the settings of this process. It reads the environment once.
func Load() (Settings, error) { return load() }

// LoadHosted is Load for a rank of an MPI program, which must not fail over the variables
// of a site's module file. It skips unknown ones, of which the glue warns once for the job.
func LoadHosted() (Settings, error) {
	return Parse(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return !slices.ContainsFunc(Table, func(v Variable) bool { return strings.HasPrefix(entry, v.Name+"=") })
	}))
}

// Parse reads settings from "NAME=value" entries, of which the last of each name counts.
// An empty value is the same as none. The error names every entry that is wrong.
func Parse(environment []string) (Settings, error) {
	values := map[string]string{}
	var names []string
	var errs []error
	for _, v := range Table {
		names = append(names, v.Name)
	}
	for _, entry := range environment {
		name, text, _ := strings.Cut(entry, "=")
		text = strings.TrimSpace(text)
		switch {
		case slices.Contains(names, name):
			values[name] = text
		case strings.HasPrefix(name, Prefix) && text != "":
			errs = append(errs, fmt.Errorf("%w: unknown variable %s; the variables are %s", ErrInvalid, name, strings.Join(names, ", ")))
		}
	}
	var s Settings
	for _, v := range Table {
		text := values[v.Name]
		if text == "" {
			text = v.Default
		}
		if !v.set(&s, text) {
			errs = append(errs, invalid(v.Name+"=", text, v.Forms))
		}
	}
	return s, errors.Join(errs...)
}

func invalid(label, text, forms string) error {
	return fmt.Errorf("%w: %s%q; expected %s", ErrInvalid, label, text, forms)
}
