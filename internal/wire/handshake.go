package wire

import (
	"crypto/ecdh"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
)

var magic = [6]byte{'s', 'h', 'm', 'r', 'm', 'a'}

// ErrStranger reports a process that could not prove that it belongs to the job.
var ErrStranger = errors.New("the other end is not a member of this job")

// Key is the public half of an Identity. It names a process, and is no secret.
type Key [32]byte

// Identity is a process's secret: an X25519 key that never leaves it. Two members
// derive a common secret from each other's Key, and each end of a connection proves
// that it holds that secret by a MAC over both ends' fresh nonces.
type Identity struct{ private *ecdh.PrivateKey }

// NewIdentity draws a random identity.
func NewIdentity() (Identity, error) {
	private, err := ecdh.X25519().GenerateKey(rand.Reader)
	return Identity{private}, err
}

// Key returns the public half.
func (id Identity) Key() Key { return Key(id.private.PublicKey().Bytes()) }

type greeting struct {
	Magic   [6]byte
	_       uint16 // was a version number, and is none that an older build accepts
	Version Digests
	Key     Key
	Nonce   [16]byte
}

type proof [sha256.Size]byte

// Introduce runs the client's half of the handshake with the server whose key is given.
func (id Identity) Introduce(conn io.ReadWriter, server Key) error {
	ours, theirs, err := id.greet(conn)
	if err != nil {
		return err
	}
	if theirs.Key != server {
		return ErrStranger
	}
	asClient, asServer, err := id.proofs(server, ours, theirs)
	if err != nil {
		return err
	}
	if err := Send(conn, asClient[:]); err != nil {
		return err
	}
	return expect(conn, asServer)
}

// Challenge runs the server's half, and returns the key that the client has proved.
func (id Identity) Challenge(conn io.ReadWriter, member func(Key) bool) (Key, error) {
	ours, theirs, err := id.greet(conn)
	if err != nil {
		return Key{}, err
	}
	if !member(theirs.Key) {
		return Key{}, ErrStranger
	}
	asClient, asServer, err := id.proofs(theirs.Key, theirs, ours)
	if err != nil {
		return Key{}, err
	}
	if err := expect(conn, asClient); err != nil {
		return Key{}, err
	}
	err = Send(conn, asServer[:])
	return theirs.Key, err
}

func (id Identity) greet(conn io.ReadWriter) (ours, theirs *greeting, err error) {
	ours, theirs = &greeting{Magic: magic, Version: Version, Key: id.Key()}, new(greeting)
	rand.Read(ours.Nonce[:])
	if err = Send(conn, Bytes(ours)); err != nil {
		return nil, nil, err
	}
	if _, err = io.ReadFull(conn, Bytes(theirs)); err != nil {
		return nil, nil, err
	}
	if theirs.Magic != magic {
		return nil, nil, ErrStranger
	}
	return ours, theirs, CheckVersion(theirs.Version)
}

func (id Identity) proofs(peer Key, client, server *greeting) (asClient, asServer proof, err error) {
	public, err := ecdh.X25519().NewPublicKey(peer[:])
	if err != nil {
		return asClient, asServer, err
	}
	secret, err := id.private.ECDH(public)
	if err != nil {
		return asClient, asServer, err
	}
	sign := func(role string) proof {
		mac := hmac.New(sha256.New, secret)
		mac.Write([]byte(role))
		mac.Write(Bytes(client))
		mac.Write(Bytes(server))
		return proof(mac.Sum(nil))
	}
	return sign("client"), sign("server"), nil
}

func expect(conn io.Reader, want proof) error {
	var got proof
	if _, err := io.ReadFull(conn, got[:]); err != nil {
		return err
	}
	if !hmac.Equal(got[:], want[:]) {
		return ErrStranger
	}
	return nil
}
