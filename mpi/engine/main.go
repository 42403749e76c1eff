//go:build cgo

// Command engine is the engine as a C shared library, which the glue loads at a
// program's first window. engine.h declares its calls.
package main

// #include "engine.h"
import "C"

import (
	"errors"
	"os"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/transfer"
	"github.com/shmrma/shmrma/internal/window"
)

func main() {}

// abi is a digest of engine.h and generated.h, set by the linker. The builds for all MPIs
// share this library, so one that was left behind by an upgrade must be refused.
var abi string

//export shmrma_start
func shmrma_start(callersABI *C.char, environment **C.char, worldRank C.int,
	calls *C.struct_shmrma_caches, machine *C.struct_shmrma_machine,
) C.struct_shmrma_outcome {
	if C.GoString(callersABI) != abi {
		return outcome(errors.New("the library for this MPI and the engine are from different versions; run make mpi again for this MPI"))
	}
	if err := refreshSettings(environment); err != nil {
		return outcome(err)
	}
	if caches == nil {
		caches = newHostCaches(*calls)
	}
	machine.unpin_wanted = caches.flag()
	n, err := node.StartHosted(int(worldRank), caches)
	if err != nil {
		return outcome(err)
	}
	watchMadvise(n)
	offerPool(n)
	listKernels(machine)
	machine.gpu_buffers = C.bool(n.Settings.GPUBuffers)
	for i, letter := range []byte(n.Settings.Adopt.String()) {
		machine.adoption[i] = C.char(letter)
	}
	return outcome(nil)
}

// refreshSettings brings Go's copy of the environment, which dates from the start
// of the process, up to what the program or its MPI has set since.
func refreshSettings(environment **C.char) (err error) {
	current := map[string]string{}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		current[name] = ""
	}
	// After clearenv there is no list.
	for ; environment != nil && *environment != nil; environment = (**C.char)(unsafe.Add(unsafe.Pointer(environment), unsafe.Sizeof(*environment))) {
		name, value, _ := strings.Cut(C.GoString(*environment), "=")
		current[name] = value
	}
	for name, value := range current {
		if strings.HasPrefix(name, settings.Prefix) && os.Getenv(name) != value {
			err = errors.Join(err, os.Setenv(name, value))
		}
	}
	return err
}

var errBuffer = errors.New("invalid buffer")

var causes = []struct {
	sentinel error
	cause    C.int
}{
	{errBuffer, C.SHMRMA_BUFFER},
	{rmaerr.ErrArgument, C.SHMRMA_ARGUMENT},
	{rmaerr.ErrEpoch, C.SHMRMA_EPOCH},
	{rmaerr.ErrFlavor, C.SHMRMA_FLAVOR},
	{rmaerr.ErrFreed, C.SHMRMA_FREED},
	{rmaerr.ErrOp, C.SHMRMA_OP},
	{rmaerr.ErrRange, C.SHMRMA_RANGE},
	{rmaerr.ErrRank, C.SHMRMA_RANK},
	{rmaerr.ErrResources, C.SHMRMA_RESOURCES},
	{rmaerr.ErrType, C.SHMRMA_TYPE},
	{layout.ErrInvalid, C.SHMRMA_TYPE},
	{layout.ErrOverflow, C.SHMRMA_TYPE},
	{layout.ErrTooDeep, C.SHMRMA_TYPE},
	{window.ErrSpansNodes, C.SHMRMA_SPANS_NODES},
}

func outcome(err error) (o C.struct_shmrma_outcome) {
	if err == nil {
		return o
	}
	o.cause, o.text = C.SHMRMA_OTHER, C.CString(err.Error())
	for _, c := range causes {
		if errors.Is(err, c.sentinel) {
			o.cause = c.cause
			break
		}
	}
	return o
}

// pinners hold the Go objects to which C has pointers.
var pinners sync.Map

// pinForC keeps object, and the parts of it that C reads, alive and in place until unpinForC.
func pinForC[T any](object *T, parts ...any) unsafe.Pointer {
	pinner := new(runtime.Pinner)
	pinner.Pin(object)
	for _, part := range parts {
		pinner.Pin(part)
	}
	pinners.Store(unsafe.Pointer(object), pinner)
	return unsafe.Pointer(object)
}

func unpinForC(object unsafe.Pointer) {
	if pinner, ok := pinners.LoadAndDelete(object); ok {
		pinner.(*runtime.Pinner).Unpin()
	}
}

// firstPage holds no data, and Go's runtime aborts if it finds a pointer into it.
const firstPage = C.SHMRMA_FIRST_PAGE

// pointer makes a pointer of a program's address, which may be anything if no data is there.
func pointer(address C.uintptr_t) unsafe.Pointer {
	if address < firstPage {
		return nil
	}
	return transfer.Pointer(uintptr(address))
}
