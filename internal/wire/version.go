package wire

import (
	"reflect"
	"runtime"

	"github.com/shmrma/shmrma/internal/rmaerr"
)

// A Layer is a set of packages of which a program links all or none.
type Layer int

// The layers.
const (
	Nodes    Layer = iota // in every program
	Messages              // only with package comm
	Windows               // only with package window
	layers
)

var layerNames = [layers]string{"connections", "collectives", "windows"}

// Digests sum up the types and constants that a build shares with other processes.
// Those of a layer that it does not link are zero. Builds of all ages must agree on this
// type, and send it before anything that it covers.
type Digests struct {
	Sent         [layers]uint32
	Mapped       [layers]uint32
	Architecture uint32 // mapped layouts are padded to its cache line, and never cross to another
}

// Version is this build's. It is complete once the packages are initialised.
var Version = Digests{Architecture: uint32(newDigest().text(runtime.GOARCH))}

// DeclareSent adds to Version what travels in messages: a type, given by a nil pointer, or an
// integer constant. Only init functions may call it. A test finds what they have left out.
func DeclareSent(layer Layer, parts ...any) { Version.Sent[layer] += digestOf(parts) }

// DeclareMapped is DeclareSent for what lies in shared memory.
func DeclareMapped(layer Layer, parts ...any) { Version.Mapped[layer] += digestOf(parts) }

// CheckVersion accepts a build that agrees with this one on every layer that both have.
func CheckVersion(theirs Digests) error {
	for layer, name := range layerNames {
		if theirs.Sent[layer] == 0 || Version.Sent[layer] == 0 {
			continue
		}
		err := compare("messages", name, theirs.Sent[layer], Version.Sent[layer])
		if err == nil && theirs.Architecture == Version.Architecture {
			err = compare("shared memory", name, theirs.Mapped[layer], Version.Mapped[layer])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func compare(medium, layer string, theirs, ours uint32) error {
	if theirs == ours {
		return nil
	}
	return rmaerr.New(rmaerr.ErrProtocol, "for the %s of %s, a peer has version %d and this process version %d; run one build of shmrma on all ranks", medium, layer, theirs, ours)
}

// A digest is FNV-1a over words, which unlike hash/fnv needs no encoding of them.
type digest uint64

func newDigest() digest { return 14695981039346656037 }

func (d digest) number(n uint64) digest {
	d = (d ^ digest(n)) * 1099511628211
	return d ^ d>>32
}

func (d digest) text(s string) digest {
	for i := range len(s) {
		d = d.number(uint64(s[i]))
	}
	return d.number(uint64(len(s)))
}

// layout covers the names of fields, so that two of one type cannot change places unseen.
func (d digest) layout(t reflect.Type) digest {
	d = d.number(uint64(t.Kind())).number(uint64(t.Size()))
	switch t.Kind() {
	case reflect.Array:
		return d.layout(t.Elem())
	case reflect.Struct:
		for i := range t.NumField() {
			field := t.Field(i)
			d = d.text(field.Name).number(uint64(field.Offset)).layout(field.Type)
		}
	}
	return d
}

func digestOf(parts []any) uint32 {
	d := newDigest()
	for _, part := range parts {
		switch value := reflect.ValueOf(part); {
		case value.Kind() == reflect.Pointer:
			d = d.layout(value.Type().Elem())
		case value.CanInt():
			d = d.number(uint64(value.Int()))
		default:
			d = d.number(value.Uint())
		}
	}
	return uint32(d)
}
