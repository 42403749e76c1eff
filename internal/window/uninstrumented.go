//go:build !race && !asan && !msan

package window

// instrumented builds add calls to a copy, at which it can be preempted. So it needs a pin.
const instrumented = false
