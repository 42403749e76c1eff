package choice

import (
	"fmt"
	"strings"
	"testing"
)

// expect takes a want that starts with ! as part of an error.
func expect[T any](t *testing.T, text, want string, got T, err error) {
	t.Helper()
	if cause, fails := strings.CutPrefix(want, "!"); fails {
		if err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "expected") {
			t.Errorf("%q gave %v, %v; want an error with %s and the accepted forms", text, got, err, cause)
		}
	} else if err != nil || fmt.Sprint(got) != want {
		t.Errorf("%q gave %v, %v; want %s", text, got, err, want)
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]string{
		"4k": "[4096]", "4K": "[4096]", "4KiB": "[4096]", " 4 kib ": "[4096]", "4kB,4096": "[4096]", "1.5k": "[1536]",
		"1M, 8 ,4 k": "[8 4096 1048576]", "8 16 32B,": "[8 16 32]",
		"8:64": "[8 16 32 64]", "8-64": "[8 16 32 64]", "8..64": "[8 16 32 64]", "1 k - 3 k": "[1024 2048 3072]", "8 : 8": "[8]",
		"": `!""`, ",": `!","`, "0": `!"0"`, "-8": `!"-8"`, "4q": `!"4q"`, "k": `!"k"`, "1.5": `!"1.5"`, "64:8": `!"64:8"`,
		"8:": `!"8:"`, "1:2:4": `!"1:2:4"`, "2G": `!"2G"`, "99999999999999999999": `!"99999999999999999999"`,
	} {
		got, err := Sizes(text, 1<<30)
		expect(t, text, want, got, err)
	}
}

func TestCounts(t *testing.T) {
	for text, want := range map[string]string{"48, 2 12": "[2 12 48]", "3:48": "[3 6 12 24 48]", "49": `!"49"`, "1k": `!"1k"`, "0:4": `!"0:4"`} {
		got, err := Counts(text, 48)
		expect(t, text, want, got, err)
	}
}

var known = []string{"lock", "lock_all", "put_8B", "put_4KiB"}

func TestNames(t *testing.T) {
	for text, want := range map[string]string{
		"LOCK": "[lock]", "Lock-All, lock lockall": "[lock_all lock]", "ALL": fmt.Sprint(known),
		"put": `!"put"`, "lock,fence": `!"fence"`, " ": "!no name",
	} {
		got, err := Names("name", text, known)
		expect(t, text, want, got, err)
	}
}

func TestPrefixes(t *testing.T) {
	for text, want := range map[string]string{
		"lock": "[lock]", "lock*": "[lock lock_all]", "PUT": "[put_8B put_4KiB]", "put_4k": "[put_4KiB]", "8B": `!"8B"`,
	} {
		got, err := Prefixes("name", text, known)
		expect(t, text, want, got, err)
	}
}

func TestBytesReadsBack(t *testing.T) {
	for size, want := range map[int]string{1: "1B", 1536: "1536B", 4096: "4KiB", 3 << 20: "3MiB", 2 << 30: "2GiB"} {
		got, err := Sizes(Bytes(size), 2<<30)
		expect(t, want, fmt.Sprint([]int{size}), got, err)
		expect(t, want, want, Bytes(size), nil)
	}
}
