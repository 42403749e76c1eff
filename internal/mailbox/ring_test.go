package mailbox

import (
	"bytes"
	"testing"
	"unsafe"

	"pgregory.net/rapid"
)

func TestRingFillsItsBlock(t *testing.T) {
	if size := unsafe.Sizeof(ring{}); size&(size-1) != 0 {
		t.Errorf("a ring has %d bytes, which is no power of two", size)
	}
}

func TestRingIsAQueueOfBoundedSize(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		writer := ringWriter{ring: new(ring)}
		var queue []piece
		var sent, used uint64
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				sent++
				data := make([]byte, largestInRing-rapid.IntRange(0, largestInRing).Draw(t, "slack"))
				for i := range data {
					data[i] = byte(i%251) + byte(sent)
				}
				p := piece{envelope{key{Tag{1, sent}, 0}, len(data), Note{4: sent}}, data}
				fits := used+recordSize(len(data)) <= ringBytes
				if writer.put(&p.envelope, data) != fits {
					t.Fatalf("put of %d bytes after %d did not report %v", len(data), used, fits)
				}
				if fits {
					queue, used = append(queue, p), used+recordSize(len(data))
				}
			},
			"take": func(t *rapid.T) {
				var e envelope
				if writer.peek(&e) != (len(queue) > 0) {
					t.Fatalf("peek is wrong with %d records", len(queue))
				}
				if len(queue) == 0 {
					return
				}
				into := make([]byte, max(0, e.Length+rapid.IntRange(-2, 2).Draw(t, "excess")))
				want := make([]byte, len(into))
				copy(want, queue[0].data)
				if writer.take(e.Length, into); e != queue[0].envelope || !bytes.Equal(into, want) {
					t.Fatalf("took %+v, want %+v, or the data differs", e, queue[0].envelope)
				}
				queue, used = queue[1:], used-recordSize(e.Length)
			},
		})
	})
}
