package main

import (
	"debug/elf"
	"encoding/binary"
	"errors"
)

// On arm64, Go opens a frame of over 240 bytes with these two instructions.
const (
	saveLink  = 0xa93ffa9d // stp x29, x30, [x20, #-8]
	moveStack = 0x9100029f // mov sp, x20
)

var errUnknownPrologue = errors.New("this version of Go opens frames in a way that mpi/maskable does not know")

// moveStackFirst swaps them. A program's handler runs on the stack that it interrupts, and arm64
// has no red zone, so a signal between the two would overwrite the return address.
//
// The frame pointer stays below the stack, but only Go's profilers follow it.
func moveStackFirst(file *elf.File, library []byte) error {
	text := file.Section(".text")
	if file.Machine != elf.EM_AARCH64 || text == nil {
		return nil
	}
	err := errUnknownPrologue
	for code := library[text.Offset:][:text.Size]; len(code) >= 8; code = code[4:] {
		if binary.LittleEndian.Uint64(code) == moveStack<<32|saveLink {
			binary.LittleEndian.PutUint64(code, saveLink<<32|moveStack)
			err = nil
		}
	}
	return err
}
