package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// An interruption is the signal that has ended a context.
type interruption syscall.Signal

func (i interruption) Error() string { return "interrupted by " + unix.SignalName(syscall.Signal(i)) }

// interruptible returns a context that SIGINT, SIGTERM and the given signals end, unless
// they are ignored, as in a shell's background job or under nohup.
func interruptible(more ...os.Signal) (ctx context.Context, stop func()) {
	// A reader that leaves, as it does on Ctrl-C, must not cost the plot.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	for _, s := range append(more, syscall.SIGINT, syscall.SIGTERM) {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		select {
		case s := <-signals:
			cancel(interruption(s.(syscall.Signal)))
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// interruptedStatus is what a shell would give if the signal that has ended ctx had killed us, or 0.
func interruptedStatus(ctx context.Context) int {
	if s, is := errors.AsType[interruption](context.Cause(ctx)); is {
		return signalled + int(s)
	}
	return 0
}
