package wire

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/testing/child"
)

const headerSize = 48

func frame(h Header, payload string) []byte {
	h.length += uint32(len(payload))
	return append(Bytes(&h), payload...)
}

// answer returns the outcome of call 1, which wants four bytes, and call 2, which wants two.
func answer(t *testing.T, replies []byte) (direct, staged error) {
	ends := socketPair(t)
	client := NewClient(ends[0], asItIs)
	guarded := []byte("<....>")
	first := &Call{Into: guarded[1:5]}
	second := &Call{Size: 2, Sink: func(p []byte) {
		if len(p) != 2 {
			t.Errorf("the sink got %d bytes", len(p))
		}
	}}
	must(t, errors.Join(client.Start(first, Header{}, nil, nil), client.Start(second, Header{}, nil, nil), client.Push()))
	_, err := io.ReadFull(ends[1], make([]byte, 2*headerSize))
	must(t, err)
	_, _ = ends[1].Write(replies) // the client may hang up first
	ends[1].Close()
	direct, staged = client.Wait(first), client.Wait(second)
	if guarded[0] != '<' || guarded[5] != '>' {
		t.Errorf("a reply overran its buffer: %q", guarded)
	}
	return direct, staged
}

var badReplies = map[string][]byte{
	"unknown call 9":       frame(Header{call: 9}, ""),
	"5 bytes instead of 4": frame(Header{call: 1}, "12345"),
	"exceeds the limit":    frame(Header{call: 1, length: MaxPayload + 1, Flags: [3]uint8{replyFailed: 1}}, ""),
	"of an unknown code":   frame(Header{call: 1, Flags: [3]uint8{replyFailed: 1, replyCode: 200}}, "of an unknown code"),
}

func TestBadRepliesAreNamed(t *testing.T) {
	for cause, reply := range badReplies {
		err, _ := answer(t, reply)
		child.WantError(t, err, rmaerr.ErrProtocol, cause)
	}
}

func FuzzReplies(f *testing.F) {
	f.Add(slices.Concat(frame(Header{call: 2}, "12"), frame(Header{call: 1}, "1234"), frame(Header{call: 1}, "1234")))
	for _, reply := range badReplies {
		f.Add(reply)
	}
	f.Fuzz(func(t *testing.T, replies []byte) {
		if direct, staged := answer(t, replies); direct == nil && staged == nil && len(replies) < 2*headerSize+6 {
			t.Error("both calls succeeded without their replies")
		}
	})
}

// The handler reads as many bytes as Args[0] says, whatever the frame holds.
func FuzzRequests(f *testing.F) {
	f.Add(slices.Concat(frame(Header{call: 1, Args: [3]uint64{2}}, "1234"), frame(Header{Args: [3]uint64{1}}, "5")))
	f.Add(slices.Concat(frame(Header{Args: [3]uint64{5}}, "1234"), frame(Header{}, "")))
	f.Add(frame(Header{length: MaxPayload + 1}, ""))
	f.Add(frame(Header{length: 9}, "cut"))
	f.Fuzz(func(t *testing.T, input []byte) {
		next := 0
		err := Serve(script(input), func(request *Request) error {
			start, length := next+headerSize, request.Len()
			if !bytes.Equal(Bytes(&request.Header), input[next:start]) || length > MaxPayload {
				t.Fatalf("at byte %d, the handler got %+v", next, request.Header)
			}
			next = start + length
			part := make([]byte, uint8(request.Args[0]))
			err := request.Read(part)
			if err == nil && (len(part) > length || !bytes.HasPrefix(input[start:], part)) {
				t.Fatalf("read %q from a payload of %d bytes at byte %d", part, length, start)
			}
			request.Reply().Data(request.Args, part)
			return err
		})
		if !errors.Is(err, rmaerr.ErrProtocol) && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("Serve ended with %v", err)
		}
	})
}
