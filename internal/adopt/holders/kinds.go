package holders

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// A kind is something that a process can have open or mapped.
type kind struct {
	pattern string // its name in /proc; a final * stands for any rest
	risk    risk
	what    string
}

type risk uint8

const (
	holdsNothing risk = iota
	holdsSeen         // it holds a page by a reference, which the page test sees
	holdsUnseen       // or nobody knows how it holds one
	watchesPages      // it holds none, but handles faults in some
)

// These kinds have no telling name. Each stands this far from the end of the list.
const (
	strayDevice = iota + 1
	directFile
	pinningSocket
	pinnedMemory
)

// knownKinds lists the kinds, of which the first that matches counts.
func knownKinds() (all []kind) {
	add := func(risk risk, what string, patterns ...string) {
		for _, pattern := range patterns {
			all = append(all, kind{pattern, risk, what})
		}
	}
	add(holdsNothing, "",
		"/dev/shm/*", "/dev/hugepages*", "/dev/mqueue/*", "/dev/dax*",
		"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/hwrng", "/dev/kmsg",
		"/dev/pts/*", "/dev/ptmx", "/dev/tty*", "/dev/console", "/dev/hvc*", "/dev/input/*", "/dev/snd/*",
		"/dev/fuse", "/dev/net/tun", "/dev/cpu/*", "/dev/cpu_dma_latency", "/dev/ipmi*", "/dev/fujitsu_hwb",
		"/dev/ptp*", "/dev/rtc*", "/dev/hpet", "/dev/userfaultfd")
	add(holdsSeen, "an RDMA device", "/dev/infiniband/*")
	add(holdsSeen, "a device for copies between processes", "/dev/knem", "/dev/xpmem")
	add(holdsSeen, "a Linux AIO context", "/[aio]")
	add(ringRisk(), "an io_uring", "anon_inode:[io_uring]")
	add(watchesPages, "a userfaultfd", "anon_inode:[userfaultfd]")
	add(holdsUnseen, "a GPU", "/dev/nvidia*", "/dev/gdrdrv", "/dev/kfd", "/dev/dri/*", "/dev/dxg", "/dev/accel/*")
	add(holdsUnseen, "a Slingshot device", "/dev/cxi*")
	add(holdsUnseen, "a Tofu device", "/dev/tofu*", "/proc/tofu/dev/*")
	add(holdsUnseen, "an Omni-Path device", "/dev/hfi1*", "/dev/ipath*")
	add(holdsUnseen, "a VFIO device", "/dev/vfio/*", "/dev/iommu", "anon_inode:[vfio-device]")
	add(holdsUnseen, "an unknown device", "/dev/*")

	add(holdsSeen, "pinned memory (VmPin)", "")
	add(holdsSeen, "an RDS or XDP socket", "")
	add(holdsSeen, "a file open with O_DIRECT", "")
	add(holdsUnseen, "an unknown device", "")
	return all
}

// ringRisk is higher before Linux 5.12, where an io_uring's workers are not
// threads of the process. They would write through a freeze, holding no page.
func ringRisk() risk {
	if linuxBefore(5, 12) {
		return holdsUnseen
	}
	return holdsSeen
}

func linuxBefore(major, minor int) bool {
	var system unix.Utsname
	var running [2]int
	_ = unix.Uname(&system)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &running[0], &running[1])
	return running[0] < major || running[0] == major && running[1] < minor
}

// kindOf returns the index of the kind with this name, or -1.
//
//go:nosplit
//go:norace
func (in *Inspector) kindOf(name []byte) int {
	for i := range in.kinds {
		pattern := in.kinds[i].pattern
		if last := len(pattern) - 1; last < 0 {
			continue
		} else if pattern[last] == '*' && hasPrefix(name, pattern[:last]) || len(name) == len(pattern) && hasPrefix(name, pattern) {
			return i
		}
	}
	return -1
}

// isPlainDevice knows /dev/null, its kin and terminals by number. In a container,
// a descriptor from outside has an odd name.
//
//go:nosplit
//go:norace
func isPlainDevice(major uint32) bool {
	const memory, terminal, console, firstPty, lastPty = 1, 4, 5, 136, 143
	return major == memory || major == terminal || major == console || firstPty <= major && major <= lastPty
}
