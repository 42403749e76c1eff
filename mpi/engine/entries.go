//go:build cgo

package main

/*
// How often C has called into Go. Tests look it up by name, to notice a lost fast path.
unsigned long shmrma_entries;

void shmrma_count_entry(void *context) {
	(void)context;
	__atomic_fetch_add(&shmrma_entries, 1, __ATOMIC_RELAXED);
}
*/
import "C"

import "runtime"

// The runtime calls the context function at every entry, so no export can forget to count.
func init() { runtime.SetCgoTraceback(0, nil, C.shmrma_count_entry, nil) }
