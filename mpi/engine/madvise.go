//go:build cgo

package main

// #cgo LDFLAGS: -ldl
// #include <dlfcn.h>
// #include <stddef.h>
//
// static void watch_adopted(int segment)
// {
//     void (*watch)(int) = dlsym(RTLD_DEFAULT, "shmrma_watch_adopted");
//     if (watch != NULL) {
//         watch(segment);
//     }
// }
import "C"

import "github.com/shmrma/shmrma/internal/node"

// watchMadvise tells a preloaded library, if there is one, where the adopted pages are.
func watchMadvise(n *node.Node) {
	if n.Space != nil {
		C.watch_adopted(C.int(n.Space.Segment().Fd()))
	}
}
