package comparison

import (
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/child"
)

func TestSummaryTakesTheFastestLibraryAndTheSlowestHost(t *testing.T) {
	times, err := parseTimes(`# routes: allocate shm; create xpmem
subject,library,flavor,cell,nanoseconds
peer,A,create,put_8B,900
peer,B,create,put_8B,600
mpi,A,create,put_8B,20
mpi,B,create,put_8B,10
go,,create,put_8B,15
peer,A,create,fetch_add,100
mpi,A,create,fetch_add,250
`)
	child.Must(t, err)
	for who, wanted := range map[subject][]string{
		insideMPI: {"route xpmem", ">20.0 ns<", ">600 ns, B<", ">30× faster<", ">2.5× slower<"},
		goAPI:     {"Go API", ">15.0 ns<", ">40× faster<"},
	} {
		var svg strings.Builder
		child.Must(t, scope{subjects: []subject{who}, cells: allCells}.summary(&svg, times))
		for _, want := range wanted {
			if !strings.Contains(svg.String(), want) {
				t.Errorf("the summary of %s lacks %q", who, want)
			}
		}
	}
	if err := (scope{cells: []string{"cas"}}).summary(new(strings.Builder), times); err == nil {
		t.Error("a summary of nothing is no error")
	}
}
