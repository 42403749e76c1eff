// Package version says which source a program was built from.
package version

import (
	"cmp"
	_ "embed"
	"runtime/debug"
	"strings"
)

// fromMake is the Makefile's VERSION, which the linker fills in.
var fromMake string

// fromArchive is empty, except in the source that `make dist` packs. It goes before what
// Go records, since Go would describe any repository in which the archive was unpacked.
//
//go:embed archive.txt
var fromArchive string

// String returns one word: a tag, a commit or a module version. It is "(devel)" if the
// build recorded none of them, as under `go run` and `go test`.
func String() string {
	var fromGo string
	if build, ok := debug.ReadBuildInfo(); ok {
		fromGo = build.Main.Version
	}
	return cmp.Or(fromMake, strings.TrimSpace(fromArchive), fromGo, "(devel)")
}
