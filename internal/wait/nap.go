package wait

import "time"

// Nap is one sleep of a waiter that spins, and drives a host MPI, by itself. It ends early
// if the word is woken, or no longer holds seen. last is what the previous Nap of this wait
// returned, or zero.
func Nap(word Word, seen uint32, last time.Duration) time.Duration {
	beginIdle()
	defer endIdle()
	nap := min(max(last+last/4, shortestNap), longestNap)
	word.sleep(seen, nap)
	return nap
}
