package launch

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/pmi"
	"github.com/shmrma/shmrma/internal/topology"
)

// A process is a running rank, and the leader of a process group.
//
// The parent-death signal would only reach the rank itself, which may be a
// script. So the rank also inherits the reading end of a pipe, its lifeline,
// set up so that the kernel kills the whole group when the writing end closes.
type process struct {
	pid      int
	lifeline [2]*os.File
}

func (p *process) signal(s syscall.Signal) {
	_ = syscall.Kill(-p.pid, s) // fails if the group has just ended
}

// release kills what is left of the group.
func (p *process) release() {
	p.lifeline[1].Close()
	p.lifeline[0].Close()
}

// arm ties the group to the lifeline.
func (p *process) arm() error {
	for _, step := range [][2]int{{unix.F_SETOWN, -p.pid}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
		if _, err := unix.FcntlInt(p.lifeline[0].Fd(), step[0], step[1]); err != nil {
			return os.NewSyscallError("fcntl", err)
		}
	}
	return nil
}

// start starts one rank, whose end will be sent to ended.
func (j *Job) start(rank int, cpus []int, server *pmi.Server, ended chan<- Exit) (*process, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	p := &process{}
	if p.lifeline[0], p.lifeline[1], err = os.Pipe(); err != nil {
		ours.Close()
		return nil, err
	}
	cmd := j.command(rank, theirs, p.lifeline[0])
	started := make(chan error)
	go func() {
		// The parent-death signal is sent when the starting thread ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := startOn(cmd, cpus)
		if err == nil {
			p.pid = cmd.Process.Pid
			err = p.arm()
		}
		if err != nil {
			if cmd.Process != nil {
				_ = cmd.Process.Kill() // the first error is the one to report
				_ = cmd.Wait()
			}
			started <- err
			return
		}
		started <- nil
		joined := make(chan bool, 1)
		go func() { joined <- server.Serve(rank, ours) }()
		_ = cmd.Wait() // the status says more
		ours.Close()   // a child of the rank may still hold the other end
		ended <- Exit{Rank: rank, Status: cmd.ProcessState.Sys().(syscall.WaitStatus), Joined: <-joined}
	}()
	if err := <-started; err != nil {
		ours.Close()
		p.release()
		return nil, err
	}
	return p, nil
}

func (j *Job) command(rank int, socket, lifeline *os.File) *exec.Cmd {
	r := j.Ranks[rank]
	words := slices.Concat(r.Prefix, j.Command)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.ExtraFiles = append([]*os.File{socket, lifeline}, r.Files...)
	cmd.Env = slices.Concat(os.Environ(), r.Env, []string{
		pmi.SocketVariable + "=3",
		fmt.Sprint(pmi.RankVariable, "=", rank),
		fmt.Sprint(pmi.SizeVariable, "=", len(j.Ranks)),
	})
	cmd.Stdout, cmd.Stderr = cmp.Or(r.Output, os.Stdout), cmp.Or(r.Output, os.Stderr)
	if r.Input != nil {
		cmd.Stdin = r.Input
		// A background group that reads its own session's terminal would be stopped.
		_, err := unix.IoctlGetTermios(int(r.Input.Fd()), unix.TCGETS)
		r.Attr.Setsid = err == nil
	}
	r.Attr.Setpgid = !r.Attr.Setsid
	r.Attr.Pdeathsig = syscall.SIGKILL
	cmd.SysProcAttr = &r.Attr
	return cmd
}

// startOn lets cmd inherit its binding, so that it holds from the first instruction.
func startOn(cmd *exec.Cmd, cpus []int) error {
	if cpus == nil {
		return cmd.Start()
	}
	allowed, err := topology.AllowedCPUs()
	if err != nil {
		return err
	}
	if err := topology.BindThread(cpus); err != nil {
		return err
	}
	return cmp.Or(cmd.Start(), topology.BindThread(allowed))
}

// socketPair returns a blocking socket for the rank, and one whose Close interrupts a read.
func socketPair() (ours, theirs *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	_ = unix.SetNonblock(pair[0], true) // cannot fail on a new socket
	return os.NewFile(uintptr(pair[0]), "pmi"), os.NewFile(uintptr(pair[1]), "pmi"), nil
}
