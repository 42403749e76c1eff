// Package comparison times the same cells in an MPI library alone, on the engine inside
// that library, and through the Go API. The C programs in peer/ are the MPI's side.
package comparison
