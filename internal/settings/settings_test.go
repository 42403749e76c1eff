package settings

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestDefaults(t *testing.T) {
	want := Settings{Routes: AllRoutes, GPUBuffers: true, Spin: 250 * time.Microsecond, AdoptCost: 3 * time.Millisecond, LinkTimeout: 10 * time.Second}
	blank := []string{"SHMRMA_FORMER=", "OTHER=1"}
	for _, v := range Table {
		blank = append(blank, v.Name+"= ")
	}
	for _, environment := range [][]string{nil, blank} {
		if got, err := Parse(environment); got != want || err != nil {
			t.Errorf("Parse(%q) = %+v, %v; want %+v", environment, got, err, want)
		}
	}
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	got, err := Parse([]string{
		"SHMRMA_ROUTES=tcp", "SHMRMA_ROUTES= CMA, Socket  shm,", "SHMRMA_ADOPT=Never ", "SHMRMA_VERBOSE=Yes",
		"SHMRMA_SPIN=20 µS", "SHMRMA_ADOPT_COST=0", "SHMRMA_STREAM_CUTOFF=1.5 MiB", "SHMRMA_LINK_TIMEOUT=1M30S",
		"SHMRMA_INTERFACE= ib0", "SHMRMA_RENDEZVOUS=/Scratch/a=b c",
	})
	want := Settings{
		Routes: 1<<Shm | 1<<CMA | 1<<Socket, Adopt: AdoptNever, GPUBuffers: true, Verbose: true, Spin: 20 * time.Microsecond,
		StreamCutoff: 3 << 19, LinkTimeout: 90 * time.Second, Interface: "ib0", Rendezvous: "/Scratch/a=b c",
	}
	if got != want || err != nil {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	if text := got.Routes.String(); text != "shm,cma,socket" {
		t.Errorf("the routes print as %q", text)
	}
}

func TestErrorsNameTheVariableAndTheAcceptedForms(t *testing.T) {
	for entry, forms := range map[string]string{
		"SHMRMA_ROUTE=cma":            "SHMRMA_ROUTES",
		"SHMRMA_ROUTES=cma,knem":      "xpmem",
		"SHMRMA_ROUTES=,":             "xpmem",
		"SHMRMA_SAFE_DEVICES=cxi0":    "absolute paths",
		"SHMRMA_SAFE_DEVICES=/dev/*0": "may end in *",
		"SHMRMA_ADOPT=1":              "always",
		"SHMRMA_VERBOSE=loud":         "yes",
		"SHMRMA_SPIN=50":              "50us",
		"SHMRMA_SPIN=5 0us":           "50us",
		"SHMRMA_ADOPT_COST=-1ms":      "3ms",
		"SHMRMA_STREAM_CUTOFF=4x":     "4KiB",
		"SHMRMA_LINK_TIMEOUT=0":       "above zero",
	} {
		name, _, _ := strings.Cut(entry, "=")
		_, err := Parse([]string{entry})
		if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), forms) {
			t.Errorf("%s: %v", entry, err)
		}
	}
}

func TestParseSize(t *testing.T) {
	for want, texts := range map[int][]string{
		0:         {"0", "0k"},
		10:        {"010", "10B"},
		4096:      {"4096", "4k", "4K", "4KiB", "4kb", " 4 Ki "},
		1 << 29:   {"0.5g", ".5GB", "512M"},
		1<<63 - 1: {"9223372036854775807"},
	} {
		for _, text := range texts {
			if got, err := ParseSize(text); got != want || err != nil {
				t.Errorf("ParseSize(%q) = %d, %v; want %d", text, got, err, want)
			}
		}
	}
	for _, text := range []string{"", "k", ".", "-1", "1.5", "4i", "4kk", "1.2.3", "4 4", "1e3", "0x10", "8388608T"} {
		if got, err := ParseSize(text); !errors.Is(err, ErrInvalid) {
			t.Errorf("ParseSize(%q) = %d, %v", text, got, err)
		}
	}
}
