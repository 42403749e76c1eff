package mailbox

import (
	"errors"
	"math"
	"net"
	"testing"

	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/wire"
)

// The sender is a node-mate that does not exist, so no request can make the agent reach anyone.
func FuzzAgent(f *testing.F) {
	pieceOf := func(offset, length int, data string) []byte {
		return append(wire.Bytes(&envelope{key: key{Offset: offset}, Length: length}), data...)
	}
	for _, payload := range [][]byte{pieceOf(0, 2, "ab"), pieceOf(0, 1, "ab"), pieceOf(-1, 1, "ab"), pieceOf(math.MaxInt-1, math.MaxInt, "a"), {1}} {
		f.Add(true, uint8(0), uint64(0), payload)
	}
	for kind := range uint8(closure + 2) {
		f.Add(false, kind, uint64(math.MaxUint64), []byte("cause"))
		f.Add(false, kind, uint64(0), wire.Bytes(&node.Address{Count: math.MaxUint16}))
	}
	n, err := node.Start(0)
	child.Must(f, err)
	identity, err := wire.NewIdentity()
	child.Must(f, err)
	sender := n.Admit(node.Endpoint{Rank: 1, Key: identity.Key(), Host: n.Endpoint.Host})
	f.Fuzz(func(t *testing.T, isPiece bool, kind uint8, argument uint64, payload []byte) {
		request, ended := wire.Mailbox, make(chan error, 1)
		if isPiece {
			request = wire.Message
		}
		near, far := net.Pipe()
		defer near.Close()
		go func() {
			ended <- wire.Serve(far, func(r *wire.Request) error { return On(n).Serve(sender, r) })
			far.Close()
		}()
		h := wire.Header{Kind: request, Flags: [3]uint8{kind}, Args: [3]uint64{argument}}
		err := wire.NewClient(near, func(error) error { return <-ended }).Do(new(wire.Call), h, payload)
		if err != nil && !errors.Is(err, rmaerr.ErrProtocol) && !errors.Is(err, rmaerr.ErrPeerLost) {
			t.Errorf("got %v", err)
		}
		l := On(n).With(sender)
		defer l.Forget(0)
		for k, p := range l.early {
			if err != nil || p.Offset < 0 || len(p.data) > p.Length-p.Offset {
				t.Errorf("kept %d bytes as %+v, and gave %v", len(p.data), p.envelope, err)
			}
			delete(l.early, k)
		}
	})
}
