package heap

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/procself"
	"github.com/shmrma/shmrma/internal/rmaerr"
)

// runtimeRoom is the address space that a large mapping must leave. Go's runtime
// grows its heap by 64 MiB at a time, and ends the process if it cannot.
const runtimeRoom = 80 << 20

// SpaceIsLimited reports whether the process runs under ulimit -v.
func SpaceIsLimited() bool {
	var limit unix.Rlimit
	return unix.Getrlimit(unix.RLIMIT_AS, &limit) == nil && limit.Cur != unix.RLIM_INFINITY
}

// CheckRoom returns an error if ulimit -v would leave too little after a large mapping of size bytes.
// It does not try, since another thread's allocation might fail meanwhile.
func CheckRoom(size uint64) error {
	var limit unix.Rlimit
	if size <= TileSpace || unix.Getrlimit(unix.RLIMIT_AS, &limit) != nil || limit.Cur == unix.RLIM_INFINITY {
		return nil
	}
	if left := limit.Cur - min(spaceInUse(), limit.Cur); left < size+runtimeRoom {
		return fmt.Errorf("%d MiB of address space are needed, and ulimit -v leaves %d", (size+runtimeRoom)>>20, left>>20)
	}
	return nil
}

// spaceInUse returns zero if it cannot tell.
func spaceInUse() uint64 {
	text, _ := procself.Read("statm")
	first, _, _ := strings.Cut(string(text), " ")
	pages, _ := strconv.ParseUint(first, 10, 64)
	return pages * uint64(os.Getpagesize())
}

// mapWithRoom makes a mapping of size bytes, in place of the idle ones if need be. It needs the lock.
func mapWithRoom(size uint64, mmap func() ([]byte, error)) ([]byte, error) {
	try := func() ([]byte, error) {
		if err := CheckRoom(size); err != nil {
			return nil, err
		}
		return mmap()
	}
	memory, err := try()
	if err != nil {
		for _, m := range slices.Clone(mappings.byAddress) {
			if m.mapper != nil {
				m.mapper.trimIdle(0)
			}
		}
		if memory, err = try(); err != nil {
			return nil, rmaerr.New(rmaerr.ErrResources, "mapping %d bytes of shared memory: %w", size, err)
		}
	}
	return memory, nil
}
