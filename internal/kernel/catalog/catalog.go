// Package catalog is where arch/amd64 and arch/arm64 list their kernels, so that
// they need to export nothing.
package catalog

// Sets holds the entry points of the kernels, by set and then by name.
var Sets = map[string]map[string]uintptr{}
