package wait

import (
	"sync/atomic"
	"time"
)

// BeginNap returns how long a waiter that spins, sleeps and drives a host MPI by itself may sleep
// next. last is its previous nap in this wait, or zero. When it wakes, it takes one from idle.
func BeginNap(last time.Duration) (nap time.Duration, idle *atomic.Int32) {
	beginIdle()
	return min(max(last+last/4, shortestNap), longestNap), &idlers
}

// awakeSpins keeps the cost of a wake-up, which is below one spin, to a small part of its wait.
const awakeSpins = 40

// Awake returns how long such a waiter goes without a nap, given the setting for spins. A
// host's waits never sleep, so it yields for long after its spin, unless cores are short.
func Awake(setting time.Duration) time.Duration {
	return max(setting, min(Spin(), time.Hour)*awakeSpins)
}
