package wire

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/need"
)

const module = "github.com/shmrma/shmrma/"

// private lists what looks shared and is not: a package, a type, or a block of constants by its first.
var private = []string{
	"adopt", "freeze", "holders", "vma", "shm", "cma", "xpmem", "topology", "hugetlb", "launch", // talk to the kernel
	"arch", "amd64", "arm64", "kernel", "settings", "tally",
	"wire.Nodes", "layout.Plan", "layout.Step", "layout.Form", "route.Span",
	"route.operations", "route.Queued", "transfer.forOperand", "window.AddInteger", "window.Fenced", "comm.ready",
}

// roots are the packages by which a program gets each layer.
var roots = map[string][]string{"Nodes": {"comm", "internal/window"}, "Messages": {"comm"}, "Windows": {"internal/window"}}

type source struct {
	ImportPath, Dir, Export string
	GoFiles, Deps           []string
	files                   []*ast.File
}

// A survey finds what the engine sends or maps, and what it declares.
type survey struct {
	fileSet  *token.FileSet
	info     types.Info
	sources  map[string]*source
	carriers map[string]bool // generic functions whose type arguments are sent
	used     map[string]token.Pos
	declared map[string]bool
}

func nameOf(object types.Object) string { return path.Base(object.Pkg().Path()) + "." + object.Name() }

func ours(object types.Object) bool {
	return object != nil && object.Pkg() != nil && strings.HasPrefix(object.Pkg().Path(), module)
}

func newSurvey(t *testing.T) *survey {
	list := exec.Command(need.Program(t, "go"), "list", "-export", "-deps", "-json=ImportPath,Dir,Export,GoFiles,Deps", module+"comm", module+"internal/window")
	list.Stderr = os.Stderr
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	s := &survey{
		fileSet: token.NewFileSet(), sources: map[string]*source{}, used: map[string]token.Pos{}, declared: map[string]bool{},
		carriers: map[string]bool{"wire.Bytes": true, "wire.SliceBytes": true},
		info: types.Info{Types: map[ast.Expr]types.TypeAndValue{}, Instances: map[*ast.Ident]types.Instance{},
			Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{}},
	}
	config := types.Config{Importer: importer.ForCompiler(s.fileSet, "gc", func(path string) (io.ReadCloser, error) { return os.Open(s.sources[path].Export) })}
	for packages := json.NewDecoder(bytes.NewReader(output)); packages.More(); {
		p := new(source)
		if err := packages.Decode(p); err != nil {
			t.Fatal(err)
		}
		if s.sources[p.ImportPath] = p; !strings.HasPrefix(p.ImportPath, module) || slices.Contains(private, path.Base(p.ImportPath)) {
			continue
		}
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(s.fileSet, filepath.Join(p.Dir, name), nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			p.files = append(p.files, file)
		}
		if _, err := config.Check(p.ImportPath, s.fileSet, p.files, &s.info); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

// walk visits each named type that is part of a layout, and reports whether a type parameter is.
func walk(t types.Type, visit func(*types.TypeName)) (generic bool) {
	switch t := types.Unalias(t).(type) {
	case *types.TypeParam:
		return true
	case *types.Named:
		if ours(t.Obj()) {
			visit(t.Obj())
			return walk(t.Underlying(), visit)
		}
	case *types.Array:
		return walk(t.Elem(), visit)
	case *types.Struct:
		for field := range t.Fields() {
			generic = walk(field.Type(), visit) || generic
		}
	}
	return generic
}

// findUses notes the types that reach Bytes, and those that raw memory is converted to.
func (s *survey) findUses(declaration ast.Decl) {
	ast.Inspect(declaration, func(node ast.Node) bool {
		use := func(name *types.TypeName) { s.used[nameOf(name)] = node.Pos() }
		switch node := node.(type) {
		case *ast.Ident:
			if object := s.info.Uses[node]; ours(object) && s.carriers[nameOf(object)] {
				for argument := range s.info.Instances[node].TypeArgs.Types() {
					if function, ok := declaration.(*ast.FuncDecl); walk(argument, use) && ok {
						s.carriers[nameOf(s.info.Defs[function.Name])] = true
					}
				}
			}
		case *ast.CallExpr:
			to := s.info.Types[node.Fun]
			if pointer, ok := to.Type.(*types.Pointer); ok && to.IsType() && s.info.TypeOf(node.Args[0]) == types.Typ[types.UnsafePointer] {
				walk(pointer.Elem(), use)
			}
		}
		return true
	})
}

// findDeclarations returns the layers that a file declares for.
func (s *survey) findDeclarations(file *ast.File) (layers []string) {
	object := func(e ast.Expr) types.Object {
		if qualified, ok := e.(*ast.SelectorExpr); ok {
			e = qualified.Sel
		}
		name, _ := e.(*ast.Ident)
		return s.info.Uses[name]
	}
	for node := range ast.Preorder(file) {
		if call, ok := node.(*ast.CallExpr); ok && ours(object(call.Fun)) && strings.HasPrefix(nameOf(object(call.Fun)), "wire.Declare") {
			layers = append(layers, object(call.Args[0]).Name())
			for _, part := range call.Args[1:] {
				if pointer, ok := s.info.TypeOf(part).(*types.Pointer); ok {
					walk(pointer.Elem(), func(name *types.TypeName) { s.declared[nameOf(name)] = true })
				} else if ours(object(part)) {
					s.declared[nameOf(object(part))] = true
				}
			}
		}
	}
	return layers
}

// findConstants notes the exported constants of a shared type and, in a package that speaks to peers, all that iota numbers.
func (s *survey) findConstants(block *ast.GenDecl, speaks bool) {
	var constants []types.Object
	numbered := false
	for node := range ast.Preorder(block) {
		if name, ok := node.(*ast.Ident); ok && s.info.Defs[name] != nil && name.Name != "_" {
			constants = append(constants, s.info.Defs[name])
		} else if ok && name.Name == "iota" {
			numbered = speaks
		}
	}
	if len(constants) == 0 || slices.Contains(private, nameOf(constants[0])) {
		return
	}
	for _, c := range constants {
		if named, ok := c.Type().(*types.Named); numbered || ok && c.Exported() && s.declared[nameOf(named.Obj())] {
			s.used[nameOf(c)] = c.Pos()
		}
	}
}

func TestAllThatIsSharedIsDeclared(t *testing.T) {
	s := newSurvey(t)
	for _, p := range s.sources {
		for _, file := range p.files {
			for _, layer := range s.findDeclarations(file) {
				for _, root := range roots[layer] {
					if p.ImportPath != module+root && !slices.Contains(s.sources[module+root].Deps, p.ImportPath) {
						t.Errorf("%s declares for %s and %s does not link it, so two programs of one build would differ", p.ImportPath, layer, root)
					}
				}
			}
		}
	}
	for known := 0; known < len(s.carriers); {
		known = len(s.carriers)
		for _, p := range s.sources {
			for _, file := range p.files {
				for _, declaration := range file.Decls {
					if block, ok := declaration.(*ast.GenDecl); ok && block.Tok == token.CONST {
						s.findConstants(block, p.ImportPath == module+"internal/wire" || slices.Contains(p.Deps, module+"internal/wire"))
					}
					s.findUses(declaration)
				}
			}
		}
	}
	for name, position := range s.used {
		if !s.declared[name] && !slices.Contains(private, name) {
			t.Errorf("%v: add %s to a shared.go or, if no other process sees it, to this test's list", s.fileSet.Position(position), name)
		}
	}
	for _, name := range []string{"wire.Header", "window.acceptance", "mailbox.ring", "element.MaxLoc", "transfer.ArgSize"} {
		if !s.used[name].IsValid() {
			t.Errorf("the survey has missed %s", name)
		}
	}
}
