package vma

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/procself"
)

// pageSizes maps a device to its page size, since each hugetlbfs mount has only one.
var pageSizes sync.Map

// PageSize returns the unit in which m can be replaced: the size of its pages if
// it is hugetlb memory, and otherwise the system's. The name cannot tell, as the file may be gone.
func PageSize(m Mapping) (size uintptr, err error) {
	if m.Device == 0 || unix.Major(m.Device) != 0 {
		return uintptr(os.Getpagesize()), nil
	}
	if known, ok := pageSizes.Load(m.Device); ok {
		return known.(uintptr), nil
	}
	device := fmt.Sprintf(" 00:%02x ", unix.Minor(m.Device))
	err = procself.EachMapping(func(line string, pageSize uintptr) bool {
		if heading, _, _ := strings.Cut(line, "/"); strings.Contains(heading, device) {
			size = pageSize
		}
		return size == 0
	})
	if size == 0 {
		return 0, cmp.Or(err, fmt.Errorf("%v is no longer mapped", m.Range))
	}
	pageSizes.Store(m.Device, size)
	return size, nil
}
