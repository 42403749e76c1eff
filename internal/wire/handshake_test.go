package wire

import (
	"bytes"
	"crypto/ecdh"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/testing/child"
)

// fixedIdentity is the same in every run, so that a corpus can name it.
func fixedIdentity(t testing.TB, seed byte) Identity {
	private, err := ecdh.X25519().NewPrivateKey(bytes.Repeat([]byte{seed}, 32))
	must(t, err)
	return Identity{private}
}

// script is a connection whose other end says fixed bytes and hears nothing.
func script(input []byte) io.ReadWriter {
	return struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(input), io.Discard}
}

type outcome struct {
	clientErr, serverErr   error
	proved                 Key
	fromClient, fromServer bytes.Buffer
}

func shake(t testing.TB, client, server Identity, expected, member Key) *outcome {
	o, ends, done := new(outcome), socketPair(t), make(chan struct{})
	go func() {
		defer close(done)
		defer ends[1].Close()
		o.proved, o.serverErr = server.Challenge(&tap{Conn: ends[1], record: &o.fromServer}, func(k Key) bool { return k == member })
	}()
	o.clientErr = client.Introduce(&tap{Conn: ends[0], record: &o.fromClient}, expected)
	ends[0].Close()
	<-done
	return o
}

func TestMembersProveThemselvesWithoutSendingASecret(t *testing.T) {
	client, server := fixedIdentity(t, 1), fixedIdentity(t, 2)
	o := shake(t, client, server, server.Key(), client.Key())
	if o.clientErr != nil || o.serverErr != nil || o.proved != client.Key() {
		t.Fatalf("client: %v; server: %v; key %x", o.clientErr, o.serverErr, o.proved)
	}
	common, err := client.private.ECDH(server.private.PublicKey())
	must(t, err)
	traffic := append(o.fromClient.Bytes(), o.fromServer.Bytes()...)
	for _, secret := range [][]byte{common, client.private.Bytes(), server.private.Bytes()} {
		for start := range len(secret) - 7 {
			if bytes.Contains(traffic, secret[start:start+8]) {
				t.Fatalf("the traffic holds part of the secret %x", secret)
			}
		}
	}
}

func TestStrangersAreRefused(t *testing.T) {
	client, server, stranger := fixedIdentity(t, 1), fixedIdentity(t, 2), fixedIdentity(t, 3)
	earlier := shake(t, client, server, server.Key(), client.Key())
	challenge := func(input []byte) error {
		_, err := server.Challenge(script(input), func(k Key) bool { return k == client.Key() })
		return err
	}
	for name, err := range map[string]error{
		"an unknown client": shake(t, stranger, server, server.Key(), client.Key()).serverErr,
		"another server":    shake(t, client, stranger, server.Key(), client.Key()).clientErr,
		"a replayed client": challenge(earlier.fromClient.Bytes()),
		"a replayed server": client.Introduce(script(earlier.fromServer.Bytes()), server.Key()),
		"another protocol":  challenge(bytes.Repeat([]byte("GET / HTTP/1.1\r\n"), 8)),
	} {
		if !errors.Is(err, ErrStranger) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAnotherVersionIsNamed(t *testing.T) {
	id := fixedIdentity(t, 1)
	theirs := Version
	theirs.Sent[Nodes]++
	future := Bytes(&greeting{Magic: magic, Version: theirs, Key: id.Key()})
	_, asServer := id.Challenge(script(future), func(Key) bool { return true })
	for _, err := range []error{asServer, id.Introduce(script(future), id.Key())} {
		child.WantError(t, err, rmaerr.ErrProtocol, fmt.Sprintf("version %d and this process version %d", theirs.Sent[Nodes], Version.Sent[Nodes]))
	}
}

// Each handshake has a fresh nonce, so no fixed input may pass.
func FuzzHandshake(f *testing.F) {
	client, server := fixedIdentity(f, 1), fixedIdentity(f, 2)
	earlier := shake(f, client, server, server.Key(), client.Key())
	f.Add(earlier.fromClient.Bytes())
	f.Add(earlier.fromServer.Bytes())
	f.Add(append(Bytes(&greeting{Magic: magic, Version: Version}), make([]byte, len(proof{}))...)) // a key of low order
	f.Fuzz(func(t *testing.T, input []byte) {
		if _, err := server.Challenge(script(input), func(Key) bool { return true }); err == nil {
			t.Error("the server accepted it")
		}
		if client.Introduce(script(input), server.Key()) == nil {
			t.Error("the client accepted it")
		}
	})
}
