// Package faults holds only tests: of windows across hosts, and of windows whose
// ranks are killed, confined, starved or crowded. docs/contributing.md gives their results.
package faults
