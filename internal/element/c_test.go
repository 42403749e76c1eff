package element

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"github.com/shmrma/shmrma/internal/testing/need"
)

// parts lists the numbers that make up the kinds that have two.
var parts = map[Kind][]Kind{
	Complex64: {Float32, Float32}, Complex128: {Float64, Float64}, Int128: {Int64, Int64},
	Complex256: {Float128, Float128}, ComplexLongDouble: {LongDouble, LongDouble},
	Int16Int32: {Int16, Int32}, Int32Int32: {Int32, Int32}, Int64Int32: {Int64, Int32}, Int64Int64: {Int64, Int64},
	Float32Int32: {Float32, Int32}, Float64Int32: {Float64, Int32}, LongDoubleInt32: {LongDouble, Int32},
	Float32Float32: {Float32, Float32}, Float64Float64: {Float64, Float64},
}

// A platform is the format of its long double.
type platform struct{ longDouble format }

func (p platform) formatOf(k Kind) format {
	if k == Float128 || k == Complex256 {
		return binary128
	}
	return p.longDouble
}

func (p platform) awkward(k Kind, count int, seed uint64) (data []byte) {
	switch random := rand.New(rand.NewPCG(seed, 0)); {
	case parts[k] != nil:
		first, second := parts[k][0], parts[k][1]
		a, b := p.awkward(first, count, seed), p.awkward(second, count, seed+2)
		for i := range count {
			data = append(append(data, a[i*first.Size():][:first.Size()]...), b[i*second.Size():][:second.Size()]...)
		}
	case k.Size() == 16:
		for range count {
			w := awkwardWide(p.formatOf(k), random)
			if random.IntN(4) == 0 {
				w = wide{}
			}
			if random.IntN(2) == 0 {
				w = p.formatOf(k).negate(w)
			}
			data, _ = binary.Append(data, binary.LittleEndian, w)
		}
	default:
		data = awkward(k, count*k.Size(), seed)
	}
	return data
}

func (p platform) reduce(op Op, k Kind, dst, src unsafe.Pointer, count int) {
	if k == LongDouble || k == ComplexLongDouble || k == LongDoubleInt32 {
		p.longDouble.reduce(op, k, dst, src, count)
	} else {
		reducePortable(op, k, dst, src, count)
	}
}

// same also ignores the padding of a long double.
func (p platform) same(k Kind, a, b []byte) bool {
	switch {
	case parts[k] != nil:
		size := parts[k][0].Size()
		return p.same(parts[k][0], a[:size], b[:size]) && p.same(parts[k][1], a[size:], b[size:])
	case k.Size() == 16:
		f := p.formatOf(k)
		return f.encode(f.decode(*(*wide)(start(a)))) == f.encode(f.decode(*(*wide)(start(b))))
	}
	return same(k, a, b)
}

func output(t *testing.T, input []byte, command ...string) []byte {
	t.Helper()
	var complaints bytes.Buffer
	process := exec.Command(command[0], command[1:]...)
	process.Stdin, process.Stderr = bytes.NewReader(input), &complaints
	text, err := process.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", process, err, &complaints)
	}
	return text
}

func TestLoopsInCMatchPortable(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles C")
	}
	compiler, dir := need.Program(t, "gcc"), t.TempDir()
	header := output(t, nil, "go", "run", "../../mpi/genheader")
	if err := os.WriteFile(filepath.Join(dir, "generated.h"), header, 0o644); err != nil {
		t.Fatal(err)
	}
	// The flags are those that most tempt the compiler to fuse.
	build := func(t *testing.T, command ...string) string {
		program := filepath.Join(t.TempDir(), "reduce")
		output(t, nil, append(command, "-O3", "-I"+dir, "-I../../mpi/core", "-o", program, "testdata/reduce.c", "../../mpi/core/reduce.c")...)
		return program
	}
	t.Run(runtime.GOARCH, func(t *testing.T) { platform{formatOf(LongDouble)}.check(t, build(t, compiler, "-march=native")) })
	if runtime.GOARCH != "arm64" {
		t.Run("arm64", func(t *testing.T) {
			platform{binary128}.check(t, need.Program(t, "qemu-aarch64-static"), build(t, need.Program(t, "aarch64-linux-gnu-gcc"), "-static", "-mcpu=a64fx"))
		})
	}
}

func (p platform) check(t *testing.T, command ...string) {
	const count = 1000
	var input []byte
	eachAllowed(func(op Op, k Kind) {
		input, _ = binary.Append(input, binary.LittleEndian, []uint32{uint32(op), uint32(k), uint32(count * k.Size())})
		input = append(append(input, p.awkward(k, count, 1)...), p.awkward(k, count, 2)...)
	})
	results := bytes.NewBuffer(output(t, input, command...))
	eachAllowed(func(op Op, k Kind) {
		size := k.Size()
		a, b, got := p.awkward(k, count, 1), p.awkward(k, count, 2), results.Next(count*size)
		want := slices.Clone(a)
		p.reduce(op, k, start(want), start(b), count)
		for at := 0; at < len(want); at += size {
			if end := at + size; !p.same(k, got[at:end], want[at:end]) {
				t.Errorf("%v of %v %x and %x is %x, want %x", op, k, a[at:end], b[at:end], got[at:end], want[at:end])
				return
			}
		}
	})
}
