// Command maskable edits the engine's shared library to suit a C program's signals: Go's threads
// keep them blocked, and Go's code may be interrupted by their handlers.
//
// Each thread of Go's unblocks the signals that the runtime's table marks, by a raw system
// call as it starts. It would then take a SIGCHLD, SIGPROF or SIGRTMIN that the program has
// blocked and waits for. The runtime has no setting for that, and starts threads before any of
// our code runs, so the marks are cleared in the file.
package main

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
)

// runtime.sigtable has a flags word and a string for each signal.
const (
	signals, entrySize = 65, 24
	panics, unblocks   = 1 << 3, 1 << 7
)

var errUnknown = errors.New("this version of Go has a table of signals that mpi/maskable does not know")

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: maskable LIBRARY")
		os.Exit(2)
	}
	if err := edit(os.Args[1]); err != nil {
		fmt.Fprintf(os.Stderr, "maskable: %s: %v\n", os.Args[1], err)
		os.Exit(1)
	}
}

func edit(path string) error {
	library, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	file, err := elf.NewFile(bytes.NewReader(library))
	if err != nil {
		return err
	}
	if err := errors.Join(keepSignalsBlocked(file, library), moveStackFirst(file, library)); err != nil {
		return err
	}
	return os.WriteFile(path, library, 0o755)
}

func keepSignalsBlocked(file *elf.File, library []byte) error {
	table, err := findTable(file, library)
	if err != nil {
		return err
	}
	for number := range syscall.Signal(signals) {
		entry := table[number*entrySize:]
		flags := binary.LittleEndian.Uint32(entry)
		isFault := number == syscall.SIGSEGV || number == syscall.SIGBUS
		if isFault && flags != panics|unblocks {
			return errUnknown
		}
		// A fault that is blocked kills. The C library lets no thread block its own two signals.
		if !isFault {
			binary.LittleEndian.PutUint32(entry, flags&^unblocks)
		}
	}
	return nil
}

// findTable returns the part of library that holds runtime.sigtable.
func findTable(file *elf.File, library []byte) ([]byte, error) {
	symbols, err := file.Symbols()
	if err != nil {
		return nil, fmt.Errorf("%w; strip the library after the build", err)
	}
	i := slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == "runtime.sigtable" })
	if i < 0 || symbols[i].Size != signals*entrySize {
		return nil, errUnknown
	}
	section := file.Sections[symbols[i].Section]
	return library[section.Offset+symbols[i].Value-section.Addr:][:symbols[i].Size], nil
}
