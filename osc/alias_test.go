package osc_test

import (
	"errors"
	"go/parser"
	"go/token"
	"reflect"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/osc"
)

func TestErrOpMatchesAcrossPackages(t *testing.T) {
	_, ofAtomics := atomics.FetchAndOp(atomics.BitOr, new(float64), 1)
	ofPeer := rmaerr.Decode(rmaerr.Code(osc.ErrOp), "from another process")
	for _, err := range []error{ofAtomics, ofPeer, osc.ErrOp} {
		if !errors.Is(err, osc.ErrOp) || !errors.Is(err, atomics.ErrOp) || errors.Is(err, osc.ErrType) || errors.Is(err, atomics.ErrOperands) {
			t.Errorf("%q must match both ErrOps, and nothing else", err)
		}
	}
	if got, want := ofAtomics.Error()+"; "+osc.ErrOp.Error(), "atomics: operation not defined: bit or on float64; invalid operation"; got != want {
		t.Errorf("got the texts %q, want %q", got, want)
	}
}

// go doc shows no members of an alias, so its comment repeats them.
func TestAliasesAreDocumentedInFull(t *testing.T) {
	for _, alias := range []struct {
		path, start string
		of          reflect.Type
	}{
		{"errors.go", "A PeerError ", reflect.TypeFor[*osc.PeerError]()},
		{"../comm/comm.go", "A PeerError ", reflect.TypeFor[*osc.PeerError]()},
		{"../atomics/op.go", "Op is ", reflect.TypeFor[atomics.Op]()},
	} {
		file, err := parser.ParseFile(token.NewFileSet(), alias.path, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		var text string
		for _, comment := range file.Comments {
			if strings.HasPrefix(comment.Text(), alias.start) {
				text = strings.Join(strings.Fields(comment.Text()), " ")
			}
		}
		for _, member := range membersOf(alias.of) {
			if !strings.Contains(text, member) {
				t.Errorf("%s: the comment on %v lacks %q", alias.path, alias.of, member)
			}
		}
	}
}

func membersOf(t reflect.Type) (members []string) {
	for method := range t.Methods() {
		members = append(members, ") "+method.Name+"(")
	}
	if t.Kind() == reflect.Pointer {
		for field := range t.Elem().Fields() {
			if field.IsExported() {
				members = append(members, field.Name+" "+field.Type.String())
			}
		}
	}
	return members
}
