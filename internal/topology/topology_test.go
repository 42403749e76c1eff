package topology

import (
	"errors"
	"os"
	"reflect"
	"runtime"
	"testing"
	"testing/fstest"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/testing/need"
)

// machine has two nodes of two cores with two threads each, and a node with only memory.
var machine = fstest.MapFS{
	"node/node2/cpulist":                     {Data: []byte("0-1,4-5\n")},
	"node/node10/cpulist":                    {Data: []byte("2,3,6-7\n")},
	"node/node3/cpulist":                     {Data: []byte("\n")},
	"cpu/cpu0/topology/thread_siblings_list": {Data: []byte("0,4\n")},
	"cpu/cpu1/topology/thread_siblings_list": {Data: []byte("1,5\n")},
	"cpu/cpu2/topology/thread_siblings_list": {Data: []byte("2,6\n")},
	"cpu/cpu3/topology/thread_siblings_list": {Data: []byte("3,7\n")},
}

func TestHomeNode(t *testing.T) {
	nodes := readNodes(machine)
	if want := []Node{{2, []int{0, 1, 4, 5}}, {10, []int{2, 3, 6, 7}}}; !reflect.DeepEqual(nodes, want) {
		t.Fatalf("nodes %v, want %v", nodes, want)
	}
	for want, cpus := range map[int][]int{2: {1, 4}, 10: {7}, -1: {1, 2}} {
		if got := homeNode(nodes, cpus); got != want {
			t.Errorf("CPUs %v are at home on node %d, want %d", cpus, got, want)
		}
	}
	if got := homeNode(nodes[:1], []int{0}); got != -1 {
		t.Errorf("a machine of one node gives %d", got)
	}
}

func TestCoresHoldOnlyAllowedCPUs(t *testing.T) {
	if got, want := groupCores(machine, []int{0, 3, 4, 5, 7}), [][]Core{{{0, 4}, {5}}, {{3, 7}}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got, want := groupCores(fstest.MapFS{}, []int{1, 2}), [][]Core{{{1}, {2}}}; !reflect.DeepEqual(got, want) {
		t.Errorf("without sysfs: got %v, want %v", got, want)
	}
}

func TestAllowedCPUsAgreeWithTheRuntime(t *testing.T) {
	if cpus, err := AllowedCPUs(); err != nil || len(cpus) != runtime.NumCPU() {
		t.Errorf("got %v, %v; want %d CPUs", cpus, err, runtime.NumCPU())
	}
}

func TestPreferPlacesPages(t *testing.T) {
	if _, err := NodeOf(unsafe.Pointer(t)); errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		need.Hardware(t, "no NUMA policy here: "+err.Error())
	}
	for _, node := range Nodes() {
		mem, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = unix.Munmap(mem) })
		if err := Prefer(mem, 1000); !errors.Is(err, unix.EINVAL) {
			t.Errorf("an absent node gives %v", err)
		}
		if err := Prefer(mem, node.ID); err != nil {
			t.Fatal(err)
		}
		mem[0] = 1
		if got, err := NodeOf(unsafe.Pointer(&mem[0])); got != node.ID || err != nil {
			t.Errorf("the page is on node %d (%v), want %d", got, err, node.ID)
		}
	}
}
