package mailbox

import (
	"errors"
	"testing"
)

func TestAChannelIsForgottenOnceBothHaveClosedIt(t *testing.T) {
	const channel, other = 1, 2
	l := &Link{in: new(ring), early: map[key]piece{}, revoked: map[uint64]error{channel: errors.New("closed")}, halfClosed: map[uint64]bool{}}
	writer := ringWriter{ring: l.in}
	for _, c := range []uint64{channel, other} {
		writer.put(&envelope{key: key{Tag: Tag{Channel: c}}}, nil)
	}
	if l.closeHalf(channel); l.revoked[channel] == nil {
		t.Fatal("the reason went before this side had closed")
	}
	l.closeHalf(channel)
	if _, _, found, _ := l.look(key{Tag: Tag{Channel: other}}, nil); !found {
		t.Fatal("another channel's message is lost")
	}
	if len(l.early)+len(l.revoked)+len(l.halfClosed) != 0 {
		t.Fatalf("there remain %v, %v and %v", l.early, l.revoked, l.halfClosed)
	}
}
