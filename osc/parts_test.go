package osc_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

const wordsInMiB = 1 << 17

// A hotWindow lies over fresh memory of rank 1, which rank 0 uses.
type hotWindow struct {
	*array[int64]
	owner bool
}

func openHot(world *comm.Comm, f flavor, words, attachments int) hotWindow {
	fresh := must(unix.Mmap(-1, 0, 8*words, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	_ = unix.Madvise(fresh, unix.MADV_NOHUGEPAGE) // a kernel may have none
	a := &array[int64]{job: newJob(world, setup{}, f), local: unsafe.Slice((*int64)(pointerTo(fresh)), words)}
	if f == created {
		a.Window = must(osc.Create(world, a.local))
	} else {
		a.Window = must(osc.CreateDynamic(world))
		for each, i := words/attachments, 0; i < attachments; i++ {
			must(osc.Attach(a.Window, a.local[i*each:][:each]))
		}
		a.starts = gather(world, addressOf(a.local))
	}
	return hotWindow{a, world.Rank() == 1}
}

// adopted returns how many bytes of this rank's memory are, and in how many mappings.
func (w hotWindow) adopted() (bytes, mappings int) {
	for line := range strings.Lines(string(must(os.ReadFile("/proc/self/maps")))) {
		if !strings.Contains(line, "shmrma-adopted") {
			continue
		}
		var start, end int
		must(fmt.Sscanf(line, "%x-%x", &start, &end))
		if size := min(end, addressOf(w.local)+8*len(w.local)) - max(start, addressOf(w.local)); size > 0 {
			bytes, mappings = bytes+size, mappings+1
		}
	}
	return bytes, mappings
}

// untilAdopted has rank 0 repeat an operation until so many bytes are adopted, and some more times. It returns how often.
func (w hotWindow) untilAdopted(bytes, batch int, operation func()) (count int64) {
	w.passively(func() {
		for enough := false; ; count += int64(batch) {
			if !w.owner {
				for range batch {
					operation()
				}
				check(w.Flush(1))
			}
			if enough {
				count += int64(batch)
				return
			}
			have, _ := w.adopted()
			enough = gather(w.job.Comm, have)[1] >= bytes
		}
	})
	return count
}

func (w hotWindow) sum() (sum int64) {
	for _, word := range w.local {
		sum += word
	}
	return sum
}

func (w hotWindow) close() {
	check(w.Free())
	bytes, _ := w.adopted()
	equal("the bytes that stay adopted", bytes, 0)
	check(unix.Munmap(bytesOf(w.local)))
}

func sharedResident() (bytes int) {
	_, rest, _ := strings.Cut(string(must(os.ReadFile("/proc/self/status"))), "RssShmem:")
	must(fmt.Sscan(rest, &bytes))
	return bytes << 10
}

func TestHotSpotIsAdoptedAlone(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		step(t, "touched", func(*testing.T) {
			w, page := openHot(world, created, scaled(512, 32)*wordsInMiB, 1), ramp(1, 512)
			for i := 0; w.owner && i < len(w.local); i += pageSize / 8 {
				w.local[i] = -1
			}
			middle := len(w.local) / 2
			w.untilAdopted(1, 100, func() { check(w.put(page, 1, middle)) })
			if bytes, _ := w.adopted(); w.owner {
				expect(bytes <= 1<<20, "%d bytes are adopted for 4 KiB", bytes)
				same("the hot page", w.local[middle:][:len(page)], page)
			}
			for w.route(1).Name != "shm" {
				nap()
			}
			w.close()
		})
		step(t, "untouched", func(*testing.T) {
			w, before := openHot(world, dynamic, scaled(256, 32)*wordsInMiB, 1), sharedResident()
			count := w.untilAdopted(1, 100, func() { check(w.accumulate([]int64{1}, 1, 5, osc.Sum)) })
			if w.owner {
				equal("the sum", w.sum(), count)
				expect(sharedResident()-before <= 10<<20, "reading has made %d bytes resident", sharedResident()-before)
			}
			w.close()
		})
	}, adoptable)
}

func TestUntouchedMemoryIsNotAdoptedForReaders(t *testing.T) {
	ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
		w, all := openHot(world, created, 8*wordsInMiB, 1), make([]int64, 8*wordsInMiB)
		w.passively(func() {
			for !w.owner && !strings.Contains(w.route(1).Reason, "untouched") {
				equal("the route", w.route(1).Name, "cma")
				check(w.get(all, 1, 0))
			}
		})
		if w.owner {
			copy(w.local, ramp(0, len(all)))
		}
		if w.untilAdopted(8<<20, 1, func() { check(w.get(all, 1, 0)) }); !w.owner {
			same("the data", all, ramp(0, len(all)))
		}
		w.close()
	}, adoptable)
}

func TestEvenTrafficAdoptsAll(t *testing.T) {
	ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
		for _, f := range []flavor{created, dynamic} {
			const words = 16 * wordsInMiB
			w := openHot(world, f, words, 16)
			count := w.untilAdopted(8*words, 2000, func() { check(w.accumulate([]int64{1}, 1, rand.IntN(words), osc.Sum)) })
			if _, mappings := w.adopted(); w.owner {
				equal("the sum", w.sum(), count)
				expect(mappings <= 32, "the window has %d mappings", mappings)
			}
			w.close()
		}
	}, adoptable)
}

// Rank 0 adds a vector over an adopted part and private ones, while another goroutine adds to single words in both.
func TestOperationAcrossPartsIsAtomic(t *testing.T) {
	for _, copied := range []string{"cma", "socket"} {
		ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
			const words, hot, cold = wordsInMiB, wordsInMiB / 2, 3
			w, ones := openHot(world, created, words, 1), repeat[int64](1, words)
			first := w.untilAdopted(1, 100, func() { check(w.accumulate(ones[:1], 1, hot, osc.Sum)) })
			var singles int64
			vectors := w.untilAdopted(8*words, 2, func() {
				stop := inBackground(1, func(int) {
					check(w.accumulate(ones[:1], 1, hot, osc.Sum))
					check(w.accumulate(ones[:1], 1, cold, osc.Sum))
					singles++
				})
				check(w.accumulate(ones, 1, 0, osc.Sum))
				stop()
			})
			want := repeat(vectors, words)
			singles = total(world, singles)
			if want[hot], want[cold] = vectors+singles+first, vectors+singles; w.owner {
				same("the sums", w.local, want)
			}
			w.close()
		}, adoptable, ranks.Env("SHMRMA_ROUTES=shm,"+copied))
	}
}
