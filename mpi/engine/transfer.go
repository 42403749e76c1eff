//go:build cgo

package main

// #include "engine.h"
import "C"

import (
	"cmp"
	"context"
	"unsafe"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/transfer"
	"github.com/shmrma/shmrma/internal/window"
)

//export shmrma_transfer
func shmrma_transfer(w unsafe.Pointer, x *C.struct_shmrma_transfer) C.struct_shmrma_outcome {
	return outcome(runTransfer(windowAt(w), x))
}

func runTransfer(w *window.Window, x *C.struct_shmrma_transfer) error {
	if err := cmp.Or(checkAddress("origin", x.origin), checkAddress("result", x.result)); err != nil {
		return err
	}
	o := window.Operation{
		Mode: transfer.Mode(x.mode), Op: element.Op(x.op), Origin: buffer(x.origin), Result: buffer(x.result),
		Target: window.Place{Rank: int(x.rank), Disp: int(x.target.address), Count: int(x.target.count), Type: layoutOf(x.target)},
	}
	if o.Mode == transfer.Compare {
		if pointer(x.expected) == nil {
			return rmaerr.New(errBuffer, "the value to compare is at address %#x", x.expected)
		}
		action := transfer.Action{Mode: o.Mode, Kind: o.Target.Type.Kind()}
		return w.Single(action, o.Origin.Base, pointer(x.expected), o.Result.Base, o.Target.Rank, o.Target.Disp, 0)
	}
	request, err := w.Do(&o)
	if err != nil || !x.wait {
		return err
	}
	return request.Wait(context.Background())
}

func buffer(d C.struct_shmrma_data) window.Buffer {
	return window.Buffer{Base: pointer(d.address), Count: int(d.count), Type: layoutOf(d)}
}

func layoutOf(d C.struct_shmrma_data) *layout.Type {
	if d._type == nil {
		return nil
	}
	return (*layout.Type)(d._type.layout)
}

// checkAddress tells a null buffer from MPI_BOTTOM, whose datatype holds addresses.
func checkAddress(role string, d C.struct_shmrma_data) error {
	if d._type == nil || pointer(d.address) != nil {
		return nil
	}
	shape, err := layoutOf(d).Measure(int(d.count))
	if err == nil && shape.Size > 0 && (d.address != 0 || shape.Low < firstPage) {
		return rmaerr.New(errBuffer, "the %s has %d bytes of data at address %#x", role, shape.Size, d.address)
	}
	return nil
}
