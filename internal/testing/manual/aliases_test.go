package manual

import (
	"go/parser"
	"go/token"
	"reflect"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/osc"
)

// go doc shows no members of an alias, so its comment repeats them.
func TestAliasesAreDocumentedInFull(t *testing.T) {
	for _, alias := range []struct {
		path, start string
		of          reflect.Type
	}{
		{"osc/errors.go", "A PeerError ", reflect.TypeFor[*osc.PeerError]()},
		{"comm/comm.go", "A PeerError ", reflect.TypeFor[*osc.PeerError]()},
		{"atomics/op.go", "Op is ", reflect.TypeFor[atomics.Op]()},
	} {
		file, err := parser.ParseFile(token.NewFileSet(), root+alias.path, nil, parser.ParseComments)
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
