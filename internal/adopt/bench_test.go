package adopt

import (
	"testing"

	"golang.org/x/sys/unix"
)

func BenchmarkAdoptAndRelease(b *testing.B) {
	for _, c := range []struct {
		name    string
		size    int
		prepare func(b *testing.B, buffer []byte)
	}{
		{"4KiB", 4 << 10, touch},
		{"1MiB", 1 << 20, touch},
		{"1MiB/spinning", 1 << 20, func(b *testing.B, buffer []byte) { touch(b, buffer); keepDoing(b, func() {}) }},
		{"64MiB", 64 << 20, touch},
		{"64MiB/huge", 64 << 20, func(b *testing.B, buffer []byte) { advise(rangeOf(buffer), unix.MADV_HUGEPAGE); touch(b, buffer) }},
		{"1GiB/untouched", 1 << 30, func(*testing.B, []byte) {}},
		{"1MiB/tested", 1 << 20, func(b *testing.B, buffer []byte) { touch(b, buffer); linuxAIO(b) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			s, buffer := newSpace(b), anonymous(b, c.size)
			c.prepare(b, buffer)
			for b.Loop() {
				release(b, adopt(b, s, buffer))
			}
		})
	}
}

func touch(_ *testing.B, buffer []byte) { fill(buffer) }

func BenchmarkLeaseOnAdoptedPages(b *testing.B) {
	s, buffer := newSpace(b), anonymous(b, 8)
	adopt(b, s, buffer)
	for b.Loop() {
		release(b, adopt(b, s, buffer))
	}
}
