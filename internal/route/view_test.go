package route

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/shmrma/shmrma/internal/testing/shared"
)

// spanAt has a local address that tells it from any other Span.
func spanAt(start, size uint64) Span {
	return Span{Size: size, Base: uintptr(start<<40 | size<<20), Start: start, Current: new(uint64)}
}

func TestViewAgreesWithAList(t *testing.T) {
	const extent = 60
	rapid.Check(t, func(t *rapid.T) {
		var v View
		var live []Span
		found := func(s Span) bool {
			_, ok := v.Search(s.Start, s.Size)
			return ok
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				s := spanAt(rapid.Uint64Range(0, extent).Draw(t, "start"), rapid.Uint64Range(1, 9).Draw(t, "size"))
				before := slices.DeleteFunc(slices.Clone(live), func(s Span) bool { return !found(s) })
				v.add(s, true)
				live = append(live, s)
				if i := slices.IndexFunc(append(before, s), func(s Span) bool { return !found(s) }); i >= 0 {
					t.Fatalf("span %d of %v is not found after adding %v", i, before, s)
				}
			},
			"detach": func(t *rapid.T) {
				if len(live) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(live)-1).Draw(t, "span")
				gone := live[i]
				live = slices.Delete(live, i, i+1)
				apart := slices.DeleteFunc(slices.Clone(live), func(s Span) bool { return !found(s) || s.Start < gone.end() && gone.Start < s.end() })
				*gone.Current++
				if slices.ContainsFunc(apart, func(s Span) bool { return !found(s) }) {
					t.Fatalf("detaching %v has cost one of %v its place", gone, apart)
				}
			},
			"": func(t *rapid.T) {
				size := rapid.Uint64Range(1, 4).Draw(t, "size")
				for address := range uint64(extent + 10) {
					for _, find := range []func(uint64, uint64) (uintptr, bool){v.Dynamic, v.Search} {
						local, ok := find(address, size)
						if ok && !slices.ContainsFunc(live, func(s Span) bool {
							return s.Start <= address && address+size <= s.end() && local == s.Base+uintptr(address-s.Start)
						}) {
							t.Fatalf("%d bytes at %d are at %#x, in none of %v", size, address, local, live)
						}
					}
				}
			},
		})
	})
}

func TestViewSearchSeesNoHalfUpdate(t *testing.T) {
	// Spans that stay lie above one that splits and joins, which moves them in the list.
	const lasting, size = 4, 8
	var v View
	for i := range uint64(lasting) {
		v.add(spanAt((1+i)*size, size), true)
	}
	var hits atomic.Int64
	var stop atomic.Bool
	var reader sync.WaitGroup
	reader.Go(func() {
		for i := uint64(0); !stop.Load(); i++ {
			s := spanAt((1+i%lasting)*size, size)
			for _, find := range []func(uint64, uint64) (uintptr, bool){v.Dynamic, v.Search} {
				if local, ok := find(s.Start, size); ok && local != s.Base && !t.Failed() {
					t.Errorf("address %d is at %#x, want %#x", s.Start, local, s.Base)
				} else if ok {
					hits.Add(1)
				}
			}
		}
	})
	rounds := shared.Rounds(200000)
	for i := 0; i < rounds || hits.Load() < int64(rounds); i++ {
		v.add(spanAt(0, size/2), true)
		v.add(spanAt(size/2, size/2), true)
		whole := spanAt(0, size)
		v.add(whole, true)
		atomic.AddUint64(whole.Current, 1)
	}
	stop.Store(true)
	reader.Wait()
}

func TestViewShedsDetachedSpans(t *testing.T) {
	var v View
	for i := range uint64(10000) {
		s := spanAt(i*8, 8)
		v.add(s, true)
		*s.Current++
	}
	if len(v.lists) > 1 {
		t.Errorf("the list has grown %d times, for one span at a time", len(v.lists)-1)
	}
}
