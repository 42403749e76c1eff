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

// awakeSpins keeps the cost of a wake-up, which is below one spin, to a small part of its wait.
const awakeSpins = 40

// Awake returns how long such a waiter goes without a Nap, given the setting for spins. A
// host's waits never sleep, so it yields for long after its spin, unless cores are short.
func Awake(setting time.Duration) time.Duration {
	return max(setting, min(Spin(), time.Hour)*awakeSpins)
}
