package xpmem

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const devicePath = "/dev/xpmem"

// The driver's ioctls. Their arguments have one layout on amd64 and arm64.
const (
	commandVersion = 0x7800
	commandMake    = 0x7801
	commandGet     = 0x7803
	commandRelease = 0x7804
	commandAttach  = 0x7805
	commandDetach  = 0x7806
)

const (
	interfaceMajor = 2
	permitByMode   = 1
	readWrite      = 2
	// errnoNoProcess is the driver's own error number for a caller that it does not know.
	errnoNoProcess = unix.Errno(2004)
)

var errNotRegistered = errors.New("this process has closed a descriptor of " + devicePath + ", which deregisters it")

// A device is a raw descriptor: an os.File would be closed when collected.
type device int

var opened struct {
	sync.Mutex
	ok     bool
	device device
}

func openDevice() (device, error) {
	opened.Lock()
	defer opened.Unlock()
	if !opened.ok {
		fd, err := openUndisturbed()
		if errors.Is(err, unix.ENOENT) {
			return 0, fmt.Errorf("%w: there is no %s; is the xpmem kernel module loaded?", ErrUnavailable, devicePath)
		}
		if err != nil {
			return 0, fmt.Errorf("%w: opening %s: %w", ErrUnavailable, devicePath, err)
		}
		opened.ok, opened.device = true, device(fd)
	}
	version, err := opened.device.ioctl(commandVersion, nil)
	if err != nil {
		return 0, fmt.Errorf("%w: asking %s for its version: %w", ErrUnavailable, devicePath, err)
	}
	if version>>16 != interfaceMajor {
		return 0, fmt.Errorf("%w: the driver has interface version %d, not %d", ErrUnavailable, version>>16, interfaceMajor)
	}
	return opened.device, nil
}

// openUndisturbed blocks signals, such as those of Go's scheduler: the driver
// reports an interrupted open as EFAULT, which nobody restarts.
func openUndisturbed() (fd int, err error) {
	var all, before unix.Sigset_t
	all.Val[0] = math.MaxUint64
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &all, &before); err != nil {
		return 0, err
	}
	fd, err = unix.Open(devicePath, unix.O_RDWR|unix.O_CLOEXEC, 0)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) // it has just worked
	return fd, err
}

func (d device) ioctl(command uintptr, argument unsafe.Pointer) (uintptr, error) {
	for {
		result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(d), command, uintptr(argument))
		switch errno {
		case 0:
			return result, nil
		case unix.EINTR:
		case errnoNoProcess:
			return 0, errNotRegistered
		default:
			return 0, errno
		}
	}
}

// exposeAll makes a segment that starts at zero, so that an offset in it is an address.
func (d device) exposeAll() (ID, error) {
	request := struct {
		address, size uint64
		permitType    int32
		mode          uint64
		id            ID
	}{size: math.MaxUint64, permitType: permitByMode, mode: 0o600}
	_, err := d.ioctl(commandMake, unsafe.Pointer(&request))
	return request.id, err
}

// A permit is this process's right to attach one peer's segment.
type permit struct {
	device device
	id     int64
}

func (d device) get(id ID) (permit, error) {
	request := struct {
		id                ID
		flags, permitType int32
		_                 uint64
		permit            int64
	}{id: id, flags: readWrite, permitType: permitByMode}
	_, err := d.ioctl(commandGet, unsafe.Pointer(&request))
	return permit{d, request.permit}, err
}

func (p permit) attach(s span) ([]byte, error) {
	request := struct {
		permit              int64
		offset, size, local uintptr
		fd, _               int32
	}{permit: p.id, offset: s.start, size: s.end - s.start, fd: int32(p.device)}
	if _, err := p.device.ioctl(commandAttach, unsafe.Pointer(&request)); err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(unsafe.Add(nil, request.local)), request.size), nil
}

// detach is the only way to unmap: the driver answers munmap with SIGKILL.
func (p permit) detach(bytes []byte) error {
	local := uintptr(unsafe.Pointer(&bytes[0]))
	_, err := p.device.ioctl(commandDetach, unsafe.Pointer(&local))
	return err
}

func (p permit) release() error {
	_, err := p.device.ioctl(commandRelease, unsafe.Pointer(&p.id))
	return err
}
