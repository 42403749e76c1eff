package arch_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/need"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func filter(t *testing.T, input, program string, arguments ...string) string {
	t.Helper()
	command := exec.Command(need.Program(t, program), arguments...)
	var complaints bytes.Buffer
	command.Stdin, command.Stderr = strings.NewReader(input), &complaints
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, &complaints)
	}
	return string(output)
}

func TestGeneratedFilesAreCurrent(t *testing.T) {
	need.Program(t, "aarch64-linux-gnu-as")
	for _, arch := range []string{"amd64", "arm64"} {
		dir := t.TempDir()
		generator := exec.Command(filepath.Join(dir, "generate"))
		filter(t, "", "go", "build", "-o", generator.Path, "./"+arch+"/internal/generate")
		generator.Dir = dir
		if output, err := generator.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		for _, name := range []string{"kernels_" + arch + ".s", "kernels_" + arch + ".go"} {
			if read(t, filepath.Join(dir, name)) != read(t, filepath.Join(arch, name)) {
				t.Errorf("%s is stale; run make generate", name)
			}
		}
	}
}

// mnemonics returns the words in a stretch of the arm64 listing, and their comments.
func mnemonics(listing string) (code []byte, source string) {
	var text strings.Builder
	for _, m := range regexp.MustCompile(`(?m)^\t(?:WORD \$(\w+) )?// (.*)$`).FindAllStringSubmatch(listing, -1) {
		if word, err := strconv.ParseUint(m[1], 0, 32); err == nil {
			code = binary.LittleEndian.AppendUint32(code, uint32(word))
		}
		text.WriteString(m[2] + "\n")
	}
	return code, text.String()
}

// GNU as made the words, so LLVM is a second opinion.
func TestEncodingsMatchLLVM(t *testing.T) {
	need.Program(t, "llvm-mc-19")
	code, source := mnemonics(read(t, "arm64/kernels_arm64.s"))
	object := filter(t, source, "llvm-mc-19", "-triple=aarch64", "-mcpu=a64fx", "-filetype=obj")
	want := filter(t, object, "llvm-objcopy-19", "-Obinary", "-j.text", "-", "-")
	if len(code) == 0 || len(code) != len(want) {
		t.Fatalf("the listing has %d bytes, and LLVM makes %d", len(code), len(want))
	}
	for i := 0; i < len(code); i += 4 {
		if string(code[i:i+4]) != want[i:i+4] {
			t.Errorf("word %d is % x, and LLVM makes % x", i/4, code[i:i+4], want[i:i+4])
		}
	}
}

func between(t *testing.T, text, start, end string) string {
	t.Helper()
	_, rest, started := strings.Cut(text, start)
	inside, _, ended := strings.Cut(rest, end)
	if !started || !ended {
		t.Fatalf("found no %q followed by %q", start, end)
	}
	return inside
}

// modelledCycles returns llvm-mca's A64FX cycles for one turn of a loop.
func modelledCycles(t *testing.T, loop string) float64 {
	t.Helper()
	report := filter(t, "top:\n"+strings.ReplaceAll(loop, " 1b\n", " top\n"), "llvm-mca-19", "-mtriple=aarch64", "-mcpu=a64fx", "-iterations=1000")
	cycles, err := strconv.ParseFloat(strings.TrimSpace(between(t, report, "Total Cycles:", "\n")), 64)
	if err != nil {
		t.Fatal(err)
	}
	return cycles / 1000
}

func TestModelRanksSVECopyAheadOfGo(t *testing.T) {
	need.Program(t, "llvm-mca-19")
	kernel := between(t, read(t, "arm64/kernels_arm64.s"), "sve_copy<>", "TEXT")
	_, sveLoop := mnemonics(between(t, kernel, "// 1:", "\t// 2:"))
	sve := modelledCycles(t, sveLoop) / 4 // four vectors of 64 bytes

	// Go's loop comes from the installed toolchain, by way of its own assembler.
	root := strings.TrimSpace(filter(t, "", "go", "env", "GOROOT"))
	body := between(t, read(t, filepath.Join(root, "src/runtime/memmove_arm64.s")), "\nloop64:", "loop64")
	dir := t.TempDir()
	source := filepath.Join(dir, "loop.s")
	if err := os.WriteFile(source, []byte("TEXT loop(SB), 516, $0\nloop64:"+body+"loop64\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	listing := filter(t, "", "env", "GOARCH=arm64", "go", "tool", "asm", "-p=loop", "-S", "-o", source+".o", source)
	var code []string
	for _, m := range regexp.MustCompile(`(?m)^\t0x\w{4}((?: \w\w)+)  `).FindAllStringSubmatch(listing, -1) {
		code = append(code, strings.Fields(m[1])...)
	}
	var input strings.Builder
	for i := 0; i < len(code); i += 4 {
		if word := strings.Join(code[i:i+4], " 0x"); word != "00 0x00 0x00 0x00" { // padding
			fmt.Fprintln(&input, "0x"+word)
		}
	}
	goLoop := filter(t, input.String(), "llvm-mc-19", "-triple=aarch64", "-disassemble")
	if pairs := strings.Count(goLoop, "stp"); pairs != 4 {
		t.Fatalf("the loop of %s no longer stores 64 bytes a turn:\n%s", runtime.Version(), goLoop)
	}
	plain := modelledCycles(t, goLoop)

	t.Logf("modelled cycles per 64 bytes: SVE %.2f, Go %.2f", sve, plain)
	if plain < 3*sve {
		t.Errorf("the model ranks SVE only %.1f times ahead", plain/sve)
	}
}
