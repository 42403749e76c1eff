// Generate writes the arm64 kernels. Go's assembler lacks SVE and most atomics,
// so they are written in GNU syntax, encoded by aarch64-linux-gnu-as, and
// stored as words beside their mnemonics. They follow AAPCS64, and use only
// x0 to x12, z0 to z7 and p0 and p1.
package main

import (
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/shmrma/shmrma/arch/internal/listing"
)

var (
	kernels listing.Listing
	lines   []string // instructions, numeric labels, and a symbol before each kernel
)

func main() {
	kernels.Set("Base", "no extension", func() {
		exclusives()
		neonCopies()
		neonReductions()
	})
	kernels.Set("LSE", "the large system extensions", atomics)
	kernels.Set("SVE", "SVE, of any vector length", func() {
		sveCopies()
		sveReductions()
	})

	code, err := assemble()
	if err != nil {
		log.Fatal(err)
	}
	var text strings.Builder
	for _, line := range lines {
		switch {
		case isSymbol(line):
			fmt.Fprintf(&text, "\nTEXT ·%s(SB), NOSPLIT|NOFRAME, $0\n", line)
		case strings.HasSuffix(line, ":"):
			fmt.Fprintf(&text, "\t// %s\n", line)
		default:
			fmt.Fprintf(&text, "\tWORD $0x%08x // %s\n", binary.LittleEndian.Uint32(code), line)
			code = code[4:]
		}
	}
	if err := kernels.Write("arm64", text.String()); err != nil {
		log.Fatal(err)
	}
}

func isSymbol(line string) bool { return strings.HasSuffix(line, "<>") }

// define adds a kernel, whose lines may also be separated by semicolons.
// Placeholders and their values follow in pairs.
func define(name, body string, replacements ...string) {
	lines = append(lines, kernels.Add(name))
	body = strings.NewReplacer(replacements...).Replace(body)
	for line := range strings.Lines(strings.ReplaceAll(body, ";", "\n")) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
}

func assemble() ([]byte, error) {
	dir, err := os.MkdirTemp("", "kernels")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	var source strings.Builder
	for _, line := range lines {
		if !isSymbol(line) {
			source.WriteString(line + "\n")
		}
	}
	object := filepath.Join(dir, "kernels")
	as := exec.Command("aarch64-linux-gnu-as", "-march=armv8.2-a+sve", "-o", object)
	as.Stdin = strings.NewReader(source.String())
	for _, command := range []*exec.Cmd{as, exec.Command("aarch64-linux-gnu-objcopy", "-Obinary", "-j.text", object)} {
		if output, err := command.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%s: %w\n%s", command, err, output)
		}
	}
	return os.ReadFile(object)
}
