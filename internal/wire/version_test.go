package wire

import (
	"errors"
	"testing"

	"github.com/shmrma/shmrma/internal/rmaerr"
)

func TestEveryChangeOfLayoutChangesTheDigest(t *testing.T) {
	seen := map[uint32]string{}
	for change, parts := range map[string][]any{
		"none":             {(*struct{ A, B uint32 })(nil), 1, 2},
		"order":            {(*struct{ B, A uint32 })(nil), 1, 2},
		"sign":             {(*struct{ A, B int32 })(nil), 1, 2},
		"width":            {(*struct{ A, B uint64 })(nil), 1, 2},
		"field":            {(*struct{ A, B, _ uint32 })(nil), 1, 2},
		"array":            {(*struct{ A, B [2]uint16 })(nil), 1, 2},
		"length":           {(*struct{ A, B [3]uint16 })(nil), 1, 2},
		"nesting":          {(*struct{ A, B [1]struct{ X, Y uint16 } })(nil), 1, 2},
		"nested order":     {(*struct{ A, B [1]struct{ Y, X uint16 } })(nil), 1, 2},
		"constant":         {(*struct{ A, B uint32 })(nil), 1, 3},
		"high bit":         {(*struct{ A, B uint32 })(nil), 1, uint64(1<<63 + 2)},
		"swapped constant": {(*struct{ A, B uint32 })(nil), 2, 1},
	} {
		if other, taken := seen[digestOf(parts)]; taken {
			t.Errorf("%q and %q have one digest", change, other)
		}
		seen[digestOf(parts)] = change
	}
}

func TestOnlyWhatBothBuildsShareMustAgree(t *testing.T) {
	defer func(real Digests) { Version = real }(Version)
	Version = Digests{[layers]uint32{1, 2, 0}, [layers]uint32{4, 5, 0}, 7}
	for theirs, agrees := range map[Digests]bool{
		Version: true,
		{[layers]uint32{1, 0, 3}, [layers]uint32{4, 0, 6}, 7}: true, // windows on a foreign Comm
		{[layers]uint32{1, 2, 0}, [layers]uint32{9, 9, 0}, 8}: true, // another architecture
		{[layers]uint32{1, 9, 0}, [layers]uint32{4, 5, 0}, 8}: false,
		{[layers]uint32{1, 2, 0}, [layers]uint32{4, 9, 0}, 7}: false,
		{[layers]uint32{1, 2, 0}, [layers]uint32{4, 0, 0}, 7}: false,
	} {
		if err := CheckVersion(theirs); agrees && err != nil || !agrees && !errors.Is(err, rmaerr.ErrProtocol) {
			t.Errorf("%v: %v", theirs, err)
		}
	}
}
