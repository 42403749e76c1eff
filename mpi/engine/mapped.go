//go:build cgo

// What C needs in order to run transfers on mapped memory by itself.

package main

// #include "engine.h"
import "C"

import (
	"math"
	"unsafe"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/kernel"
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/route"
	"github.com/shmrma/shmrma/internal/transfer"
)

func listKernels(machine *C.struct_shmrma_machine) {
	for kind := range machine.kernels {
		for op := range machine.kernels[kind] {
			k := &machine.kernels[kind][op]
			dense, rows, scatter := element.CEntries(element.Op(op), element.Kind(kind))
			k.dense, k.rows, k.scatter = cFunction(dense), cFunction(rows), cFunction(scatter)
		}
	}
	copies := &machine.kernels[element.Uint8][element.Replace]
	copies.gather, copies.mirror = cFunction(kernel.Find("gather")), cFunction(kernel.Find("mirror"))
	machine.copy, machine.stream = cFunction(kernel.Find("copy")), cFunction(kernel.Find("stream"))
	machine.stream_cutoff = C.uint64_t(arch.StreamCutoff())
}

func cFunction[T ~uintptr](entry T) *[0]byte { return (*[0]byte)(transfer.Pointer(uintptr(entry))) }

// describe fills in C's record of t, and pins t and its plan.
func describe(t *layout.Type, into *C.struct_shmrma_type) {
	low, high := t.TrueBounds()
	into.size, into.extent, into.low, into.high = C.int64_t(t.Size()), C.int64_t(t.Extent()), C.int64_t(low), C.int64_t(high)
	if one, _ := t.Measure(1); one.Dense {
		into.dense_count = 1
	}
	if two, err := t.Measure(2); err == nil && two.Dense {
		if into.dense_count = math.MaxInt64; low == 0 {
			into.dense_size = C.uint64_t(t.Size())
		}
	}
	into.kind, into.element_size = C.uint8_t(t.Kind()), C.uint8_t(t.Kind().Size())
	for op := range element.Op(C.SHMRMA_MAX_OPS) {
		if element.Allows(op, t.Kind()) {
			into.ops |= 1 << op
		}
	}
	if t.Kind() == element.Mixed { // as window.Operation has it
		into.kind, into.element_size, into.ops = C.uint8_t(element.Uint8), 1, 1<<element.Replace|1<<element.NoOp
	}
	plan := t.Plan()
	into.layout, into.plan = pinForC(t, plan), unsafe.Pointer(plan)
}

//export shmrma_lock_stripes
func shmrma_lock_stripes(target unsafe.Pointer, set C.uint64_t) C.struct_shmrma_outcome {
	t := (*route.Target)(target)
	return outcome(t.Client.Lock(arena.StripeSet(set), t.Window.Watch))
}

//export shmrma_lock_single
func shmrma_lock_single(target unsafe.Pointer, address C.uint64_t) C.struct_shmrma_outcome {
	t := (*route.Target)(target)
	_, err := t.Client.LockSingle(uint64(address), t.Window.Watch)
	return outcome(err)
}
