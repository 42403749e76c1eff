// Package models checks the engine's shared-memory protocols with the model checker
// spin, on a memory that reorders as Arm's does. Tests on x86, emulated or not,
// cannot show a missing barrier.
//
// Each model mirrors the code that its first comment names, and lists its barriers.
// The tests search all its executions, and then require it to fail without each
// barrier in turn. memory.pml says what is reordered and what is not.
package models
