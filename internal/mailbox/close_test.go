package mailbox

import "testing"

func TestAChannelIsForgottenOnceBothHaveClosedIt(t *testing.T) {
	const channel, other = 1, 2
	l := &Link{in: new(ring), early: map[key]piece{}, halfClosed: map[uint64]bool{}}
	writer := ringWriter{ring: l.in}
	for _, c := range []uint64{channel, other} {
		writer.put(&envelope{key: key{Tag: Tag{Channel: c}}}, nil)
	}
	l.closeHalf(channel)
	if _, _, _, closed := l.look(key{Tag: Tag{Channel: channel, Sequence: 1}}, nil); !closed {
		t.Fatal("the reason went before this side had closed")
	}
	l.closeHalf(channel)
	if _, _, found, _ := l.look(key{Tag: Tag{Channel: other}}, nil); !found {
		t.Fatal("another channel's message is lost")
	}
	if len(l.early)+len(l.halfClosed) != 0 {
		t.Fatalf("there remain %v and %v", l.early, l.halfClosed)
	}
}
