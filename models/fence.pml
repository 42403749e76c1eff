/*
 * Window.barrier over wait.Counter: in each epoch every rank writes its word, fences, and
 * reads all the words. The test defines THREADS, and STEPS from syncblock.Schedule:
 * MOST_STEPS for each rank, padded with zeros.
 */

mtype = {
	arrive, /* the addition to a counter is a release... */
	wake,   /* ...and precedes the load of Sleepers */
	depart  /* the load that ends a wait is an acquire */
};

#define EPOCHS 2
#define EARLY THREADS
#define WORDS (THREADS + 2 * THREADS * THREADS)
#define COUNTER(from, to) (THREADS + 2 * (from * THREADS + to))
#define SLEEPERS(from, to) (COUNTER(from, to) + 1)

#include "memory.pml"
#include "wait.pml"

byte steps[THREADS * MOST_STEPS] = { STEPS };

/* A step is 1 + 2 * rank, plus 1 if it waits. */
#define step (steps[me * MOST_STEPS + next])
#define peer ((step - 1) / 2)

proctype rank() {
	byte epoch = 1, next, seen;

	do
	:: epoch > EPOCHS -> break
	:: else ->
		store(me, epoch, RELAXED);
		do
		:: next == MOST_STEPS || step == 0 -> break
		:: else ->
			if
			:: step % 2 == 0 ->
				wait_until(seen >= epoch, COUNTER(peer, me), SLEEPERS(peer, me), EVERYONE, KEEP(depart, ACQUIRE))
			:: else ->
				add(COUNTER(me, peer), 1, (KEEP(arrive, RELEASE) | KEEP(wake, DRAIN)));
				if
				:: current(SLEEPERS(me, peer)) != 0 -> futex_wake(COUNTER(me, peer), EVERYONE)
				:: else
				fi
			fi;
			next++
		od;
		atomic {
			for (next : 0 .. THREADS - 1) {
				load(seen, next, RELAXED);
				assert(seen >= epoch)
			}
			next = 0; seen = 0; epoch++
		}
	od;
	finished++
}

init {
	atomic {
		choose_barriers();
		do
		:: _nr_pr <= THREADS -> run rank()
		:: else -> break
		od
	}
	run_memory()
}
