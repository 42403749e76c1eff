package main

import (
	"reflect"
	"strings"
	"testing"
)

func TestForeignFlagsMeanOurs(t *testing.T) {
	for foreign, ours := range map[string]string{
		"sweep -m 128":                 "sweep --size 1:128",
		"sweep -m 2:128":               "sweep --size 2:128",
		"sweep -m 2:":                  "sweep --size 2:4MiB",
		"sweep -m :4k":                 "sweep --size 1:4k",
		"sweep --message-size=0:8":     "sweep --size 1:8",
		"sweep -w dynamic -s lock_all": "sweep --flavor dynamic --sync lock_all",
		"sweep --win-options create --sync-option pscw": "sweep --flavor create --sync pscw",
		"-w create":            "--flavor create",
		"scale -wcreate -np=3": "scale --flavor create -n 3",
		"-np 3 cells put_8B":   "-n 3 cells put_8B",
		"cells put_8B --np 3":  "cells put_8B -n 3",
	} {
		got, err := parse(strings.Fields(foreign))
		want, _ := parse(strings.Fields(ours))
		if err != nil || !reflect.DeepEqual(got.options, want.options) || got.ranks != want.ranks {
			t.Errorf("%s: %+v, %v; want %+v", foreign, got, err, want)
		}
	}
}

func TestOtherForeignFlagsNameOurs(t *testing.T) {
	for typed, want := range map[string]string{
		"sweep -i 1000":          "--batch",
		"cells --iterations 100": "--batch",
		"-x 10":                  "--batch",
		"compare -i 100":         "--rounds",
		"sweep -W 8":             "bursts of up to 64",
		"sweep -m 8,16":          "--size",
		"sweep -m :":             "MIN:MAX",
		"-m 8":                   "shmbench sweep, with -m or --size",
		"tune -m 1M":             "shmbench sweep, with -m or --size",
		"cells -s fence":         "shmbench sweep, with -s or --sync",
		"matrix -w create":       "--flavor",
	} {
		if _, err := parse(strings.Fields(typed)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want an error with %q", typed, err, want)
		}
	}
}
