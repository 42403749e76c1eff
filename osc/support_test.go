package osc_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

// The helpers panic, which ends a rank at once and from any goroutine. A rank
// that went on after a failure would be out of step with the others.

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func expect(holds bool, format string, values ...any) {
	if !holds {
		panic(fmt.Sprintf(format, values...))
	}
}

func equal[T comparable](what string, got, want T) {
	if got != want {
		panic(fmt.Sprintf("%s = %v, want %v", what, got, want))
	}
}

func same[T comparable](what string, got, want []T) {
	equal("the length of "+what, len(got), len(want))
	for i := range got {
		if got[i] != want[i] {
			equal(fmt.Sprintf("%s[%d]", what, i), got[i], want[i])
		}
	}
}

// refused expects an error that matches the sentinel and mentions each of the values.
func refused(err, sentinel error, values ...any) {
	expect(errors.Is(err, sentinel), "got the error %v, want %q", err, sentinel)
	for _, value := range values {
		expect(strings.Contains(err.Error(), fmt.Sprint(value)), "the error %q does not mention %v", err, value)
	}
}

// step runs a subtest within a rank.
func step(t *testing.T, name string, body func(t *testing.T)) {
	if !t.Run(name, body) {
		t.FailNow()
	}
}

// scaled returns the amount of work for this run. Short runs suit an emulated machine.
func scaled(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

// nap paces a polling loop, since ranks may outnumber cores.
func nap() { time.Sleep(20 * time.Microsecond) }

func together(goroutines int, body func(goroutine int)) {
	var all sync.WaitGroup
	for i := range goroutines {
		all.Go(func() { body(i) })
	}
	all.Wait()
}

func tabulate[T any](n int, value func(i int) T) []T {
	s := make([]T, n)
	for i := range s {
		s[i] = value(i)
	}
	return s
}

// ramp returns n consecutive numbers.
func ramp(first, n int) []int64 { return tabulate(n, func(i int) int64 { return int64(first + i) }) }

func repeat[T any](value T, n int) []T { return slices.Repeat([]T{value}, n) }

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

func pointerTo[T any](s []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(s)) }

func addressOf[T any](s []T) int { return int(uintptr(pointerTo(s))) }

func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(pointerTo(s)), len(s)*sizeOf[T]())
}

// gather returns the values of all ranks, in rank order. Each passes equally many.
func gather[T any](world *comm.Comm, values ...T) []T {
	all := make([]T, world.Size()*len(values))
	check(world.Allgather(bytesOf(values), bytesOf(all)))
	return all
}

func total(world *comm.Comm, value int64) int64 {
	sum := []int64{value}
	check(comm.Allreduce(world, sum, atomics.Sum))
	return sum[0]
}

// adoptable is for tests of adoption, which never happens where XPMEM is in use.
var adoptable = ranks.Env("SHMRMA_ROUTES=shm,cma,socket", "SHMRMA_ADOPT=auto")

func hasXPMEM() bool {
	_, err := os.Stat("/dev/xpmem")
	return err == nil
}

// A flavor is a way to get memory into a window.
type flavor string

const (
	allocated     flavor = "allocate"
	contiguous    flavor = "shared"
	noncontiguous flavor = "shared_apart"
	created       flavor = "create"
	onAllocMem    flavor = "create_on_allocmem"
	dynamic       flavor = "dynamic"
)

var flavors = []flavor{allocated, contiguous, noncontiguous, created, onAllocMem, dynamic}

func (f flavor) shared() bool  { return f == contiguous || f == noncontiguous }
func (f flavor) private() bool { return f == created || f == dynamic }

// A job is one rank's view of a test: where it runs, and on which flavor of window.
type job struct {
	*comm.Comm
	setup  setup
	flavor flavor

	me, left, right int

	malloc  func(size int) []byte // of zeroed memory, in place of Go's; optional
	inspect func(local []byte)    // sees each array when it is closed; optional
}

func newJob(world *comm.Comm, s setup, f flavor) job {
	me, n := world.Rank(), world.Size()
	return job{Comm: world, setup: s, flavor: f, me: me, left: (me + n - 1) % n, right: (me + 1) % n}
}

func (j job) barrier() { check(j.Barrier()) }

func (j job) everyone() []int { return tabulate(j.Size(), func(rank int) int { return rank }) }

// An array is a window over a slice on each rank, whatever its flavor.
type array[T datatype.Element] struct {
	*osc.Window
	job    job
	local  []T
	starts []int // of a dynamic window's attachments
}

// open makes a zeroed array. It is collective.
func open[T datatype.Element](j job, count int, options ...osc.Option) *array[T] {
	a := &array[T]{job: j}
	var err error
	switch j.flavor {
	case allocated:
		a.Window, a.local, err = osc.Allocate[T](j, count, options...)
	case contiguous:
		a.Window, a.local, err = osc.AllocateShared[T](j, count, options...)
	case noncontiguous:
		a.Window, a.local, err = osc.AllocateShared[T](j, count, append(options, osc.Noncontiguous())...)
	case created:
		a.local = ownMemory[T](j, count)
		a.Window, err = osc.Create(j, a.local, options...)
	case onAllocMem:
		a.local = must(osc.AllocMem[T](count))
		a.Window, err = osc.Create(j, a.local, options...)
	case dynamic:
		a.local = ownMemory[T](j, count)
		a.Window = must(osc.CreateDynamic(j, options...))
		a.starts = gather(j.Comm, must(osc.Attach(a.Window, a.local)))
	}
	check(err)
	return a
}

// disp returns the displacement of a rank's element.
func (a *array[T]) disp(rank, index int) int {
	if a.starts == nil {
		return index
	}
	return a.starts[rank] + index*sizeOf[T]()
}

// unit returns the bytes in one displacement.
func (a *array[T]) unit() int { return sizeOf[T]() / (a.disp(0, 1) - a.disp(0, 0)) }

func (a *array[T]) at(rank, index, count int, layout *datatype.Type) osc.Target {
	return osc.At(rank, a.disp(rank, index), count, layout)
}

func (a *array[T]) put(data []T, rank, index int) error {
	return osc.Put(a.Window, data, rank, a.disp(rank, index))
}

func (a *array[T]) get(into []T, rank, index int) error {
	return osc.Get(a.Window, into, rank, a.disp(rank, index))
}

func (a *array[T]) accumulate(data []int64, rank, index int, op osc.Op) error {
	return osc.Accumulate(a.Window, data, rank, a.disp(rank, index), op)
}

func (a *array[T]) getAccumulate(data, result []int64, rank, index int, op osc.Op) error {
	return osc.GetAccumulate(a.Window, data, result, rank, a.disp(rank, index), op)
}

func (a *array[T]) fetchAndOp(operand int64, rank, index int, op osc.Op) (int64, error) {
	return osc.FetchAndOp(a.Window, operand, rank, a.disp(rank, index), op)
}

func (a *array[T]) query(rank int) ([]T, error) {
	if a.starts == nil {
		return osc.SharedQuery[T](a.Window, rank)
	}
	return osc.SharedQueryAt[T](a.Window, rank, a.starts[rank])
}

func (a *array[T]) route(rank int) osc.Route {
	if a.starts == nil {
		return must(a.Route(rank))
	}
	return must(a.RouteAt(rank, a.starts[rank]))
}

// fenced runs body in a fence epoch of its own.
func (a *array[T]) fenced(body func()) {
	check(a.Fence(osc.NoPrecede))
	body()
	check(a.Fence(osc.NoSucceed))
}

// passively runs body under LockAll, between two barriers.
func (a *array[T]) passively(body func()) {
	a.job.barrier()
	check(a.LockAll())
	body()
	check(a.UnlockAll())
	a.job.barrier()
}

func (a *array[T]) close() {
	if a.job.inspect != nil {
		a.job.inspect(bytesOf(a.local))
	}
	check(a.Free())
	if a.job.flavor == onAllocMem {
		check(osc.FreeMem(a.local))
	}
}

// countUntil increments a word until done is closed, and returns how often it has.
func countUntil(done <-chan struct{}, word *int64) (count int64) {
	for {
		select {
		case <-done:
			return count
		default:
		}
		for range 1000 {
			atomic.AddInt64(word, 1)
		}
		count += 1000
		nap()
	}
}
