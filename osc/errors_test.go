package osc_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

// everyAccess returns a call of each kind, which would change two elements at disp, or the second.
func everyAccess(w *osc.Window, result []int64, rank, disp, unit int) []func() error {
	data, target := []int64{-1, -1}, osc.At(rank, disp, 2, datatype.Int64)
	second := disp + 8/unit
	return []func() error{
		func() error { return osc.Put(w, data, rank, disp) },
		func() error { return osc.Put(w, data[:1], rank, second) },
		func() error { return osc.Get(w, result, rank, disp) },
		func() error { return osc.Accumulate(w, data, rank, disp, osc.Sum) },
		func() error { return osc.Accumulate(w, data[:1], rank, second, osc.Sum) },
		func() error { return osc.GetAccumulate(w, data, result, rank, disp, osc.Sum) },
		func() error { return errorOf(osc.FetchAndOp(w, int64(-1), rank, second, osc.Sum)) },
		func() error { return errorOf(osc.CompareAndSwap(w, int64(0), -1, rank, second)) },
		func() error { return osc.PutNotify(w, data, rank, disp, 0) },
		func() error { return osc.AccumulateNotify(w, data, rank, disp, osc.Sum, 0) },
		func() error { return errorOf(w.Rput(osc.Slice(data), target)) },
		func() error { return errorOf(w.Rget(osc.Slice(result), target)) },
		func() error { return errorOf(w.Raccumulate(osc.Slice(data), target, osc.Sum)) },
		func() error { return errorOf(w.RgetAccumulate(osc.Slice(data), osc.Slice(result), target, osc.Sum)) },
	}
}

// refuseEveryAccess expects each kind of call to fail at once, and to leave its result alone.
func refuseEveryAccess(a *array[int64], rank int, sentinel error, values ...any) {
	result := []int64{5, 5}
	for _, access := range everyAccess(a.Window, result, rank, a.disp(a.job.right, 0), a.unit()) {
		refused(access(), sentinel, values...)
	}
	same("the result", result, []int64{5, 5})
}

func badOperations(j job) {
	const n = 10
	a := open[int64](j, n)
	a.passively(func() {
		badRanks(a)
		badRanges(a)
		must(osc.FetchAndOp(a.Window, int64(0), j.right, a.disp(j.right, 0), osc.NoOp))
		_, _ = a.query(j.right) // the fast paths have checks of their own
		badRanges(a)
		badTypes(a)
		for _, counter := range []int{-1, 16} {
			refused(osc.PutNotify(a.Window, []int64{1}, j.right, a.disp(j.right, 0), counter), osc.ErrArgument, counter, "has 16")
			refused(a.WaitNotify(background, counter, 1), osc.ErrArgument, counter)
			refused(errorOf(a.TestNotify(counter, 1)), osc.ErrArgument, counter)
			refused(errorOf(a.ResetNotify(counter)), osc.ErrArgument, counter)
		}
	})
	same("the window", a.local, make([]int64, n))
	equal("the notifications of failed operations", must(a.ResetNotify(0)), 0)
	if j.flavor == dynamic {
		refused(errorOf(osc.SharedQuery[int64](a.Window, 0)), osc.ErrFlavor, "dynamic")
	} else {
		refused(errorOf(osc.Attach(a.Window, a.local)), osc.ErrFlavor, a.Flavor())
		refused(osc.Detach(a.Window, a.local), osc.ErrFlavor, a.Flavor())
		refused(errorOf(osc.SharedQueryAt[int64](a.Window, 0, 0)), osc.ErrFlavor, a.Flavor())
	}
	a.close()
}

func badRanks(a *array[int64]) {
	for _, rank := range []int{-1, a.Size(), 1 << 32} {
		refuseEveryAccess(a, rank, osc.ErrRank, rank, fmt.Sprint(a.Size(), " ranks"))
		for _, err := range []error{
			a.Flush(rank), a.FlushLocal(rank), a.Lock(osc.Shared, rank), a.Unlock(rank), a.Notify(rank, 0),
			a.Post([]int{0, rank}), errorOf(a.Route(rank)), errorOf(osc.SharedQuery[byte](a.Window, rank)),
		} {
			refused(err, osc.ErrRank, rank)
		}
	}
	refused(a.Post([]int{1, 0, 1}), osc.ErrRank, "twice")
}

func badRanges(a *array[int64]) {
	rank, n := a.job.right, len(a.local)
	result := []int64{5, 5}
	// Another node checks an address of a dynamic window, so the error may come with the flush.
	attempt := func(err error) error {
		if err == nil && a.job.flavor == dynamic && a.route(rank).Name == "tcp" {
			return a.Flush(rank)
		}
		return err
	}
	for _, disp := range []int{a.disp(rank, n-1), a.disp(rank, -2), math.MaxInt - 8, math.MinInt, 1 << 61} {
		for _, access := range everyAccess(a.Window, result, rank, disp, a.unit()) {
			refused(attempt(access()), osc.ErrRange)
		}
	}
	same("the result", result, []int64{5, 5})

	err := attempt(a.put(make([]int64, 3), rank, n-2))
	if a.job.flavor == dynamic {
		refused(err, osc.ErrRange, fmt.Sprintf("%#x", a.disp(rank, n)))
	} else {
		refused(err, osc.ErrRange, "24 bytes", fmt.Sprint("displacement ", n-2), fmt.Sprintf("rank %d has 80 bytes", rank))
	}

	// Only the last block is out of range, and it lies in a later batch than the first.
	const blocks = 5000
	offsets := tabulate(blocks, func(i int) int { return i * i % 7 })
	offsets[blocks-1] = n
	for _, layout := range []*datatype.Type{
		must(datatype.Vector(2, 1, n, datatype.Int64)),
		must(datatype.Vector(2, 1, -1, datatype.Int64)),
		must(datatype.IndexedBlock(1, offsets, datatype.Int64)),
	} {
		data := osc.Slice(repeat[int64](-1, layout.Size()/8))
		refused(attempt(a.Put(data, a.at(rank, 0, 1, layout))), osc.ErrRange)
	}
}

func badTypes(a *array[int64]) {
	rank := a.job.right
	disp, data, result := a.disp(rank, 0), []int64{-1, -1}, []int64{5, 5}
	two := a.at(rank, 0, 2, datatype.Int64)
	freed := must(datatype.Contiguous(2, datatype.Int64))
	check(freed.Free())
	mixed := must(datatype.Struct(datatype.Field{Count: 1, Type: datatype.Int64}, datatype.Field{Offset: 8, Count: 1, Type: datatype.Float64}))

	refused(osc.Accumulate(a.Window, []float64{1, 1}, rank, disp, osc.BitOr), osc.ErrOp, "bit or", "float64")
	refused(errorOf(osc.FetchAndOp(a.Window, 1.5, rank, disp, osc.BitOr)), osc.ErrOp, "bit or", "float64")
	refused(errorOf(osc.FetchAndOp(a.Window, 1i, rank, disp, osc.Max)), osc.ErrOp, "max", "complex128")
	refused(osc.Accumulate(a.Window, data, rank, disp, osc.MinLoc), osc.ErrOp, "minloc", "int64")
	refused(osc.Accumulate(a.Window, data, rank, disp, 200), osc.ErrOp, 200)

	refused(a.Put(osc.Slice(data), a.at(rank, 0, 1, datatype.Int64)), osc.ErrType, "16 bytes", "8")
	refused(a.Get(osc.Slice(result[:1]), two), osc.ErrType, "16 bytes", "8")
	refused(osc.GetAccumulate(a.Window, data, result[:1], rank, disp, osc.Sum), osc.ErrType, "16 bytes", "8")
	refused(a.Put(osc.Slice([]float64{1, 1}), two), osc.ErrType, "float64", "int64")
	refused(a.Accumulate(osc.Slice(bytesOf(data)), two, osc.Sum), osc.ErrType, "uint8", "int64")
	refused(a.Accumulate(osc.Typed(data, 1, mixed), a.at(rank, 0, 1, mixed), osc.Replace), osc.ErrType, "one kind")
	refused(a.Put(osc.Slice(data), a.at(rank, 0, 1, freed)), osc.ErrType, "freed")
	refused(a.Put(osc.Typed(data, 1, freed), two), osc.ErrType, "freed")
	refused(a.Put(osc.Slice(data), a.at(rank, 0, 1, nil)), osc.ErrType, "nil")
	refused(a.Put(osc.Buffer{}, two), osc.ErrType, "nil")
	refused(a.Put(osc.Slice(data), a.at(rank, 0, -2, datatype.Int64)), osc.ErrType, -2)
	refused(a.Put(osc.Slice(data), a.at(rank, 0, math.MaxInt, datatype.Int64)), osc.ErrType, math.MaxInt)

	refused(a.Get(osc.Typed(result[:1], 2, datatype.Int64), two), osc.ErrArgument, "[0, 16)", "slice of 8")
	refused(a.Get(osc.Typed(result, 1, must(datatype.Vector(2, 1, -1, datatype.Int64))), two), osc.ErrArgument, "[-8, 8)")
	for _, index := range []int{-1, 1, 2, 1 << 61} {
		refused(a.Get(osc.Slice(result).From(index), two), osc.ErrArgument)
	}
	same("the result", result, []int64{5, 5})
}

func badEpochs(j job) {
	a := open[int64](j, 2)
	wrong := func(errs ...error) {
		for _, err := range errs {
			refused(err, osc.ErrEpoch)
		}
	}
	noEpoch := func() {
		refuseEveryAccess(a, j.right, osc.ErrEpoch, fmt.Sprint("rank ", j.right))
		wrong(a.Unlock(j.right), a.UnlockAll(), a.Flush(j.right), a.FlushLocal(j.right), a.FlushAll(), a.FlushLocalAll(),
			a.Complete(), a.Wait(background), errorOf(a.Test()), a.Notify(j.right, 0))
	}
	noEpoch()
	_, _ = a.query(j.right)
	a.fenced(func() { wrong(a.Flush(j.right), a.Unlock(j.right), a.Complete()) })
	noEpoch()

	for _, kind := range []osc.LockType{osc.Shared, osc.Exclusive} {
		check(a.Lock(kind, j.me))
		refuseEveryAccess(a, j.right, osc.ErrEpoch)
		wrong(a.Lock(osc.Shared, j.me), a.Lock(osc.Exclusive, j.me), a.LockAll(), a.Fence(), a.Start(nil), a.UnlockAll(), a.Unlock(j.right))
		check(a.Unlock(j.me))
		wrong(a.Unlock(j.me))
	}
	refused(a.Lock(0, j.me), osc.ErrArgument)
	a.passively(func() {
		wrong(a.LockAll(), a.Lock(osc.Exclusive, j.right), a.Unlock(j.right), a.Fence(), a.Start(nil))
	})
	noEpoch()

	check(a.Post([]int{j.me}))
	wrong(a.Post(nil), a.Fence())
	refused(a.Start([]int{j.me, -1}), osc.ErrRank, -1)
	check(a.Start([]int{j.me}))
	refuseEveryAccess(a, j.right, osc.ErrEpoch)
	wrong(a.Start(nil), a.Lock(osc.Shared, j.me), a.LockAll(), a.Flush(j.me))
	check(a.Complete())
	check(a.Wait(background))
	noEpoch()

	a.fenced(func() {})
	same("the window", a.local, []int64{0, 0})
	a.close()
}

func useAfterFree(j job) {
	a := open[int64](j, 2)
	_, _ = a.query(j.right)
	// Free gives back this lock, and completes the put.
	check(a.Lock(osc.Exclusive, j.right))
	check(a.put([]int64{1, 2}, j.right, 0))
	if j.me == 0 {
		check(a.Lock(osc.Shared, 0))
	}
	check(a.Free())
	if j.flavor.private() || j.flavor == onAllocMem {
		same("the memory", a.local, []int64{1, 2})
	}
	refuseEveryAccess(a, j.right, osc.ErrFreed, fmt.Sprintf("%#x", a.ID()))
	for _, err := range []error{
		a.Free(), a.Fence(), a.Lock(osc.Exclusive, j.right), a.Unlock(j.right), a.LockAll(), a.UnlockAll(),
		a.Flush(j.right), a.FlushLocal(j.right), a.FlushAll(), a.FlushLocalAll(), a.Sync(),
		a.Post(nil), a.Start(nil), a.Complete(), a.Wait(background), errorOf(a.Test()),
		a.Notify(j.right, 0), a.WaitNotify(background, 0, 1), errorOf(a.TestNotify(0, 1)), errorOf(a.ResetNotify(0)),
		errorOf(a.query(j.right)), errorOf(a.Route(j.right)), errorOf(osc.Lookup(a.ID())),
		errorOf(osc.Attach(a.Window, []byte{0})), osc.Detach(a.Window, []byte{0}),
	} {
		refused(err, osc.ErrFreed)
	}
	if j.flavor == onAllocMem {
		check(osc.FreeMem(a.local))
	}
}

func TestOneRanksMistakeFailsCreationOnAll(t *testing.T) {
	ranks.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		for _, c := range []struct {
			count    int
			option   osc.Option
			sentinel error
			names    string
		}{
			{count: -1, sentinel: osc.ErrArgument, names: "-1 elements"},
			{count: math.MaxInt / 2, sentinel: osc.ErrArgument, names: "elements of 8 bytes"},
			{count: 1 << 50, sentinel: osc.ErrResources, names: "exceed"},
			{option: osc.WithUnit(0), sentinel: osc.ErrArgument, names: "unit of 0"},
			{option: osc.WithAlignment(48), sentinel: osc.ErrArgument, names: "48"},
			{option: osc.WithNotifications(-1), sentinel: osc.ErrArgument, names: "-1"},
			{option: osc.WithAdoption(9), sentinel: osc.ErrArgument, names: "9"},
		} {
			if world.Rank() != 1 {
				c.count, c.option = 1, osc.Option{}
			}
			_, _, err := osc.Allocate[int64](world, c.count, c.option)
			refused(err, c.sentinel, c.names)
			_, _, err = osc.AllocateShared[int64](world, c.count, c.option)
			refused(err, c.sentinel, c.names)
		}
		if world.Rank() == 2 {
			refused(errorOf(osc.CreateDynamic(world)), osc.ErrFlavor, "rank 2", "dynamic")
		} else {
			refused(errorOf(osc.Create(world, []byte{0})), osc.ErrFlavor, "rank 2", "dynamic")
		}
		refused(errorOf(osc.CreateDynamic(nil)), osc.ErrArgument)
		refused(errorOf(osc.CreateDynamic(must(world.Split(comm.Undefined, 0)))), osc.ErrArgument)
		check(must(osc.CreateDynamic(world)).Free())
	})
}

func TestNoRoute(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		a := open[int64](newJob(world, setup{}, created), 2, osc.WithAdoption(osc.AdoptNever))
		a.fenced(func() { refuseEveryAccess(a, a.job.right, osc.ErrNoRoute, "never", "SHMRMA_ROUTES") })
		a.close()

		// Where nothing else is allowed, the first operation has the memory adopted.
		a = open[int64](a.job, 2)
		equal("the route", a.route(a.job.right).Name, "shm")
		a.fenced(func() { check(a.put([]int64{1, 2}, a.job.right, 0)) })
		same("the window", a.local, []int64{1, 2})
		a.close()
	}, ranks.Env("SHMRMA_ROUTES=shm"))
}
