package osc_test

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/need"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

// onXPMEMAlone runs two ranks with no route to fall back on, once for each flavor of the program's own memory.
func onXPMEMAlone(t *testing.T, body func(job), options ...ranks.Option) {
	if !hasXPMEM() {
		need.Hardware(t, "needs the XPMEM module")
	}
	for _, f := range []flavor{created, dynamic} {
		t.Run(string(f), func(t *testing.T) {
			ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) { body(newJob(world, setup{}, f)) },
				append(options, ranks.Env("SHMRMA_ROUTES=xpmem"))...)
		})
	}
}

func TestXPMEMOfMemoryThatItsOwnerUnmaps(t *testing.T) {
	onXPMEMAlone(t, func(j job) {
		const readWrite, private = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
		// Far from where the kernel places mappings, so that none takes the hole.
		page := must(unix.MmapPtr(-1, 0, unsafe.Add(nil, 1<<32), uintptr(pageSize), readWrite, private|unix.MAP_FIXED_NOREPLACE))
		a := &array[int64]{job: j, local: unsafe.Slice((*int64)(page), 2)}
		if j.flavor == created {
			a.Window = must(osc.Create(j, a.local))
		} else {
			a.Window = must(osc.CreateDynamic(j))
			a.starts = gather(j.Comm, must(osc.Attach(a.Window, a.local)))
		}
		a.fenced(func() { check(a.put(ramp(1, 2), j.right, 0)) })
		same("the first page", a.local, ramp(1, 2))

		if j.me == 0 {
			check(unix.MunmapPtr(page, uintptr(pageSize)))
		}
		a.passively(func() {
			if j.me == 1 {
				for _, access := range everyAccess(a.Window, make([]int64, 2), 0, a.disp(0, 0), a.unit()) {
					refused(access(), osc.ErrRange, "rank 0")
				}
			}
		})

		// The faults have left no stripe held, and the mapping follows the owner's.
		must(unix.MmapPtr(-1, 0, page, uintptr(pageSize), readWrite, private|unix.MAP_FIXED))
		a.fenced(func() { check(a.accumulate(ramp(5, 2), j.right, 0, osc.Sum)) })
		same("the second page", a.local, ramp(5, 2))
		a.close()
	})
}

func TestXPMEMOfAnOwnerThatDies(t *testing.T) {
	onXPMEMAlone(t, func(j job) {
		a := open[int64](j, 2)
		check(a.LockAll())
		if j.me == 0 {
			check(a.WaitNotify(background, 0, 1))
			ranks.Die()
		}
		check(osc.PutNotify(a.Window, ramp(1, 2), 0, a.disp(0, 0), 0))
		for a.put(ramp(1, 2), 0, 0) == nil {
			nap()
		}
		for _, access := range everyAccess(a.Window, make([]int64, 2), 0, a.disp(0, 0), a.unit()) {
			refused(access(), osc.ErrPeerLost, "rank 0")
		}
		refused(a.Free(), osc.ErrPeerLost, "rank 0")
	}, ranks.Killed(0))
}

func TestXPMEMOfMoreAttachmentsThanItsCacheHolds(t *testing.T) {
	if !hasXPMEM() {
		need.Hardware(t, "needs the XPMEM module")
	}
	ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
		const parts = 300
		j, step := newJob(world, setup{}, dynamic), pageSize/8
		a := attachParts(j, parts*step, tabulate(parts, func(i int) [2]int { return [2]int{i * step, (i + 1) * step} })...)
		a.passively(func() {
			// A pointer must outlast the mappings that come and go.
			first := must(a.query(j.right))
			for i := range 2 * parts {
				check(a.accumulate([]int64{int64(i % parts)}, j.right, i%parts*step, osc.Sum))
			}
			first[1] = -1
			refused(a.put(ramp(1, 2), j.right, step-1), osc.ErrNoRoute, "spans attachments")
		})
		want := make([]int64, len(a.local))
		for i := range parts {
			want[i*step] = int64(2 * i)
		}
		want[1] = -1
		same("the memory", a.local, want)
		a.close()
	}, ranks.Env("SHMRMA_ROUTES=xpmem"))
}
