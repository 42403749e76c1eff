package osc_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/hugepool"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/topology"
	"github.com/shmrma/shmrma/osc"
)

// TestHugetlbBehaviour is TestBehaviour with every window in hugetlb pages.
func TestHugetlbBehaviour(t *testing.T) {
	pool := hugepool.Borrow(t, 96)
	for _, s := range setups {
		if !s.oneNode() || s.name == "xpmem" || s.mapped == "" || testing.Short() && s.name == "socket_then_shm" {
			continue
		}
		t.Run(s.name, func(t *testing.T) {
			ranks.Run(t, 3, func(t *testing.T, world *comm.Comm) {
				for _, f := range []flavor{allocated, contiguous, created, dynamic} {
					chosen := []behaviour{{"routes and pointers", routesAndPointers}}
					switch {
					case testing.Short() && s.name == "shm" && f == created:
						chosen = append(chosen, behaviours[:3]...) // An emulator takes long over each huge page.
					case !testing.Short() && (s.name == "shm" || s.name == "cma_then_shm" && f == created):
						chosen = append(chosen, behaviours...)
					}
					for _, b := range chosen {
						step(t, string(f)+" "+b.name, func(t *testing.T) { b.run(hugeJob(t, pool, world, s, f)) })
					}
				}
			}, ranks.Env("SHMRMA_ROUTES="+s.routes, "SHMRMA_ADOPT="+s.adopt, "SHMRMA_ADOPT_COST=0", "SHMRMA_HUGE_PAGES=always"))
		})
	}
}

// hugeJob checks that each of its arrays is in huge pages, while it is a window and afterwards.
func hugeJob(t *testing.T, pool hugepool.Pool, world *comm.Comm, s setup, f flavor) job {
	j := newJob(world, s, f)
	var left []byte
	j.malloc = func(size int) []byte {
		const header = 64
		if size += header; size > len(left) {
			pages := pool.Map(t, size/pool.PageSize+1)
			left = pages
			t.Cleanup(func() { pool.WantHuge(t, pages) })
		}
		block := left[header:size]
		left = left[min(len(left), (size+header-1)&^(header-1)):]
		return block
	}
	j.inspect = func(local []byte) {
		if len(local) > 0 {
			pool.WantHuge(t, local)
		}
	}
	return j
}

// ownMemory returns zeroed memory of the program's own.
func ownMemory[T any](j job, count int) []T {
	if j.malloc == nil {
		return make([]T, count)
	}
	return unsafe.Slice((*T)(pointerTo(j.malloc(count*sizeOf[T]()))), count)
}

func TestHugetlbAllocation(t *testing.T) {
	const pages = 8
	pool := hugepool.Borrow(t, pages)
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		j := newJob(world, setups[0], allocated)
		if j.me == 0 {
			pool.Map(t, 1) // This rank's malloc has huge pages.
		}
		j.barrier()
		small, huge := os.Getpagesize(), pool.PageSize
		try := func(what string, f flavor, size int, want [2]int, options ...osc.Option) {
			j.flavor = f
			a := open[byte](j, size, options...)
			equal("the page size "+what, slices.Min(hugepool.PageSizes(t, a.local)), want[j.me])
			same("a new window", a.local[size-8:], make([]byte, 8))
			a.fenced(func() { check(a.put([]byte{7}, j.right, size-1)) })
			equal("the last byte", a.local[size-1], 7)
			a.close()
			j.barrier()
			equal("the free pages after a window "+what, pool.Free(), pages-1)
			j.barrier()
		}
		try("by default", allocated, huge+1, [2]int{huge, small})
		try("of a small window", allocated, huge-1, [2]int{small, small})
		try("if unwanted", allocated, huge, [2]int{small, small}, osc.WithHugePages(false))
		try("if wanted", noncontiguous, 8, [2]int{huge, huge}, osc.WithHugePages(true))
		try("with an alignment", allocated, 8, [2]int{huge, huge}, osc.WithHugePages(true), osc.WithAlignment(2*huge))
		try("as rank 0 decides", contiguous, huge, [2]int{huge, huge})
		try("beyond the pool", allocated, pages*huge, [2]int{small, small}, osc.WithHugePages(true))
	})
}

// Frequent use adopts a region in parts, and origins map them all from one segment.
func TestHugetlbBesideSmallPagesInOneRegion(t *testing.T) {
	pool := hugepool.Borrow(t, 8)
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		j := newJob(world, setups[1], dynamic)
		j.malloc = func(int) []byte {
			b := pool.Map(t, 2)
			must(unix.MmapPtr(-1, 0, pointerTo(b), uintptr(pool.PageSize), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_FIXED))
			return b
		}
		count := 2 * pool.PageSize / 8
		a := open[int64](j, count)
		// Rank 0's small pages get hot first, and rank 1's huge one.
		spots := func(rank int) []int { return [][]int{{0, count - 1}, {count - 1, 0}}[rank] }
		a.passively(func() {
			for _, index := range spots(j.right) {
				for route := (osc.Route{}); route.Name != "shm" && !strings.Contains(route.Reason, "no segment holds both"); {
					check(a.put([]int64{1}, j.right, index))
					check(a.Flush(j.right))
					route = must(a.RouteAt(j.right, a.disp(j.right, index)))
				}
			}
			check(a.put([]int64{2}, j.right, 0))
			check(a.put([]int64{3}, j.right, count-1))
		})
		same("both ends", []int64{a.local[0], a.local[count-1]}, []int64{2, 3})
		a.close()
	}, adoptable)
}

func TestHugetlbPagesKeepTheirNUMANode(t *testing.T) {
	pool := hugepool.Borrow(t, 32)
	onSeparateNUMANodes(t, func(t *testing.T, world *comm.Comm) {
		for _, allocate := range []func(osc.Comm, int, ...osc.Option) (*osc.Window, []byte, error){osc.Allocate[byte], osc.AllocateShared[byte]} {
			w, own, err := allocate(world, pool.PageSize, osc.WithHugePages(true))
			check(err)
			pool.WantHuge(t, own)
			wantOnOwnNode(t, "allocated", own)
			check(w.Free())
		}
		// The pages are first touched on another node than their owner's, and stay there.
		own, away := pool.Map(t, 2), gather(world, int64(topology.HomeNode()))[(world.Rank()+1)%world.Size()]
		check(topology.Prefer(own, int(away)))
		clear(own)
		w := must(osc.Create(world, own))
		touchNeighbours(t, w)
		equal("the node of an adopted page", must(topology.NodeOf(pointerTo(own))), int(away))
		check(w.Free())
		equal("the node of a released page", must(topology.NodeOf(pointerTo(own))), int(away))
	}, adoptable)
}
