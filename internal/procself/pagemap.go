package procself

import (
	"encoding/binary"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Bits of a Pagemap's entry.
const (
	PageExclusive = 1 << 56 // no other process maps it
	PageOfFile    = 1 << 61 // or shared anonymous memory
	PageSwapped   = 1 << 62
	PagePresent   = 1 << 63
)

// Pagemap is a descriptor of the file that describes each page.
type Pagemap int

// OpenPagemap returns a Pagemap that the caller must Close.
func OpenPagemap() (Pagemap, error) {
	runtime.LockOSThread() // as in Read
	defer runtime.UnlockOSThread()
	fd, err := unix.Open("/proc/thread-self/pagemap", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return Pagemap(fd), err
}

// Close releases the descriptor.
func (p Pagemap) Close() { unix.Close(int(p)) }

// Entry returns the bits of the page at address.
func (p Pagemap) Entry(address uintptr) (uint64, error) {
	var entry [8]byte
	_, err := unix.Pread(int(p), entry[:], int64(address/uintptr(os.Getpagesize())*8))
	return binary.NativeEndian.Uint64(entry[:]), err
}
