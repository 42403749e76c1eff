package main

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/child"
)

// offered asks as a shell does.
func offered(t *testing.T, words ...string) []string {
	root := new(request).commands()
	addOSUFlags(root)
	addCompletion(root)
	var output strings.Builder
	root.SetOut(&output)
	root.SetErr(io.Discard)
	root.SetArgs(append([]string{"__completeNoDesc"}, words...))
	child.Must(t, root.Execute())
	lines := strings.Fields(output.String())
	return lines[:len(lines)-1] // the last is for the shell itself
}

func TestCompletedValuesAreAccepted(t *testing.T) {
	const compare = "compare --mpicc /proc/self/exe --launcher /proc/self/exe" // they need only exist
	for start, one := range map[string]string{
		"--flavor": "dynamic", "--format": "json", "--bind": "spread", "tune --route": "tcp",
		"cells": "put_8B", "cells --cell": "cas", "shapes": "put_column", "shapes -w": "allocmem",
		"sweep --op": "get_acc", "sweep --sync": "pscw", "sweep -s": "fence", "scale --op": "lock_contended",
		compare: "put_column", compare + " --subject": "mpi", "report -o - --cell": "cas",
	} {
		t.Setenv("SHMRMA_ROUTES", "all") // which --route sets
		values := offered(t, append(strings.Fields(start), "")...)
		if !slices.ContainsFunc(values, func(value string) bool { return strings.HasPrefix(value, one) }) {
			t.Errorf("%s offers %v, without %s", start, values, one)
		}
		for _, value := range values {
			if _, err := parse(append(strings.Fields(start), value)); err != nil {
				t.Errorf("%s offers %s: %v", start, value, err)
			}
		}
	}
}

func TestCompletionGoesOnAfterAComma(t *testing.T) {
	if got, want := offered(t, "sweep", "--op", "get,g"), []string{"get,get_acc"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
