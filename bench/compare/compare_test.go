package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
	"github.com/shmrma/shmrma/internal/topology"
)

func TestShapesAreHeldAgainstTheirHost(t *testing.T) {
	table, err := compare(t, "--from", write(t, "times.csv", `subject,library,flavor,cell,nanoseconds
peer,A,dynamic,life_attachment,100
peer,B,dynamic,life_attachment,400
go,,dynamic,life_attachment,200
mpi,B,dynamic,life_attachment,200
`))
	child.Must(t, err)
	wantAll(t, table, "200 ns 2.00/1.50 MISS 200 ns 0.50/1.50 ok\n", "1 of 2 figures")
}

// compare runs the command, and returns its table with single spaces.
func compare(t *testing.T, arguments ...string) (string, error) {
	var output strings.Builder
	c := command()
	c.SetOut(&output)
	c.SetArgs(arguments)
	err := c.ExecuteContext(context.Background())
	return regexp.MustCompile(` +`).ReplaceAllString(output.String(), " "), err
}

func write(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	child.Must(t, os.WriteFile(path, []byte(text), 0o700))
	return path
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// These times are made up.
const saved = `# cpu: Some CPU
subject,library,flavor,cell,nanoseconds
peer,A,allocate,put_8B,20
peer,B,allocate,put_8B,40
peer,A,create,put_8B,900
peer,B,create,put_8B,400
peer,A,allocate,life_100_puts,10
peer,B,allocate,life_100_puts,10
peer,A,create,life_100_puts,100
peer,B,create,life_100_puts,200
go,,create,put_8B,10
go,,create,life_100_puts,160
mpi,A,create,put_8B,16
mpi,A,create,life_100_puts,160
mpi,B,create,put_8B,12
mpi,B,create,life_100_puts,50
`

func TestVerdictsAndPlotFromASavedFile(t *testing.T) {
	from, plot := write(t, "times.csv", saved), filepath.Join(t.TempDir(), "plot.svg")
	table, err := compare(t, "--from", from, "--plot", plot)
	child.Must(t, err)
	wantAll(t, table,
		"create put_8B 400 ns 20.0 ns 10.0 ns 0.50/0.55 ok 16.0 ns 0.80/0.75 MISS 12.0 ns 0.60/0.75 ok\n",
		"create life_100_puts 100 ns 100 ns 160 ns 1.60/1.00 MISS 160 ns 1.60/1.20 MISS 50.0 ns 0.50/1.20 ok\n",
		"3 of 6 figures")
	svg, err := os.ReadFile(plot)
	child.Must(t, err)
	wantAll(t, string(svg), ">40×<", ">25×<", ">0.62×<", "Some CPU", "fastest of A, B")

	if _, err := compare(t, "--from", from, "--check"); err == nil {
		t.Error("--check passed three misses")
	}
	_, err = compare(t, "--from", from, "--check", "--subject", "Go", "--cell", "PUT")
	child.Must(t, err)
}

func TestBadInput(t *testing.T) {
	from := func(old, damaged string) []string {
		return []string{"--from", write(t, "times.csv", strings.Replace(saved, old, damaged, 1))}
	}
	for cause, arguments := range map[string][]string{
		"no MPI to compare with":            {},
		`"no-mpicc"`:                        {"no-mpicc"},
		`unknown cell "putt"`:               {"--cell", "putt"},
		"--rounds 0":                        {"--rounds", "0"},
		"cannot write":                      {"--csv", filepath.Join(t.TempDir(), "absent", "times.csv")},
		"expected the header":               from("subject,", "who,"),
		`invalid time "NaN"`:                from(",900", ",NaN"),
		"put_8B on allocate windows for B":  from("peer,B,allocate,put_8B,40\n", ""),
		"put_8B on create windows for in B": from("mpi,B,create,put_8B,12\n", ""),
		"no times to compare":               append(from("", ""), "--flavor", "dynamic"),
	} {
		if _, err := compare(t, arguments...); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gave %v, want %s", arguments, err, cause)
		}
	}
}

func TestAgainstRealLibraries(t *testing.T) {
	openMPI, mpich := need.Program(t, "mpicc.openmpi"), need.Program(t, "mpicc.mpich")
	if cores, _ := topology.AllowedCores(); len(slices.Concat(cores...)) < 2 {
		need.Hardware(t, "the comparison needs two cores")
	}
	bin := filepath.Dir(write(t, "shmrma", "#!/bin/sh\nshift\nexec \"$@\"\n")) // a wrap that does nothing
	if output, err := exec.Command("go", "build", "-o", bin, "../../cmd/shmbench").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	few, times := []string{"--bin", bin, "--flavor", "allocate", "--cell", "put_8B", "--rounds", "1"}, filepath.Join(bin, "times.csv")
	table, err := compare(t, append(few, "--subject", "go", "--csv", times, openMPI, mpich, openMPI)...)
	child.Must(t, err)
	if !regexp.MustCompile(`(?s)# peers: Open MPI [\d.]+, MPICH [\d.]+\n.*\nallocate put_8B .* of 1 figures`).MatchString(table) {
		t.Errorf("the table is:\n%s", table)
	}
	if again, err := compare(t, "--from", times); err != nil || again != table {
		t.Errorf("the saved times gave %v and:\n%s\nwant:\n%s", err, again, table)
	}
	if _, err := compare(t, append(few, "--subject", "mpi", mpich)...); err == nil || !strings.Contains(err.Error(), "did not serve") {
		t.Errorf("MPICH alone passed for the engine: %v", err)
	}
}
