// Package rmaerr holds the errors that every layer of the engine shares, and
// carries them between processes without losing their sentinel.
package rmaerr

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The sentinels. Package osc documents them for users.
var (
	ErrArgument  = errors.New("invalid argument")
	ErrRank      = errors.New("invalid rank")
	ErrRange     = errors.New("access outside the window")
	ErrType      = errors.New("invalid type")
	ErrOp        = NewErrOp("invalid operation")
	ErrEpoch     = errors.New("wrong epoch")
	ErrFlavor    = errors.New("wrong kind of window")
	ErrFreed     = errors.New("no such window")
	ErrNoRoute   = errors.New("no route")
	ErrResources = errors.New("out of resources")
	ErrProtocol  = errors.New("protocol mismatch")
	ErrPeerLost  = errors.New("peer lost")
)

// NewErrOp returns a sentinel that matches ErrOp both ways, and has a text of its own.
func NewErrOp(text string) error { return &opError{text} }

type opError struct{ text string }

func (e *opError) Error() string { return e.text }

func (*opError) Is(target error) bool {
	_, same := target.(*opError)
	return same
}

// A sentinel's index is its code on the wire, so this list only grows at its end.
var sentinels = []error{
	ErrProtocol, ErrArgument, ErrRank, ErrRange, ErrType, ErrOp, ErrEpoch,
	ErrFlavor, ErrFreed, ErrNoRoute, ErrResources, ErrPeerLost,
}

// New returns an error that matches sentinel and starts with its text.
func New(sentinel error, format string, values ...any) error {
	return fmt.Errorf("%w: %w", sentinel, fmt.Errorf(format, values...))
}

// PeerError reports a process that died or whose link broke. It matches ErrPeerLost.
type PeerError struct {
	Rank  int // in the job's world communicator, or -1 for a process of another job
	Cause error
}

// OtherJob is the Rank of a process that was met at a name. Its Cause says who it is.
const OtherJob = -1

func (e *PeerError) Error() string {
	if e.Rank == OtherJob {
		return fmt.Sprintf("%v: %v", ErrPeerLost, e.Cause)
	}
	return fmt.Sprintf("%v: rank %d: %v", ErrPeerLost, e.Rank, e.Cause)
}

// Is makes the error match ErrPeerLost.
func (e *PeerError) Is(target error) bool { return target == ErrPeerLost }

func (e *PeerError) Unwrap() error { return e.Cause }

// Code identifies the sentinel that err matches, for Decode in another process.
// Errors from the system count as ErrResources.
func Code(err error) uint8 {
	code := slices.IndexFunc(sentinels, func(sentinel error) bool { return errors.Is(err, sentinel) })
	if code < 0 {
		code = slices.Index(sentinels, ErrResources)
	}
	return uint8(code)
}

// Decode rebuilds an error from its code and text. A PeerError stays one.
func Decode(code uint8, text string) error {
	if int(code) >= len(sentinels) {
		code = 0
	}
	if errors.Is(sentinels[code], ErrPeerLost) {
		_, named, _ := strings.Cut(text, ErrPeerLost.Error()+": rank ")
		number, cause, _ := strings.Cut(named, ": ")
		if rank, err := strconv.Atoi(number); err == nil {
			return &relayed{&PeerError{rank, errors.New(cause)}, text}
		}
	}
	return &relayed{sentinels[code], text}
}

type relayed struct {
	sentinel error
	text     string
}

func (e *relayed) Error() string { return e.text }
func (e *relayed) Unwrap() error { return e.sentinel }
