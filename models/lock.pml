/*
 * epoch.Lock: three ranks each take the lock once, shared or exclusively. The halves of
 * its words have two bits here and start just below a carry, and the futex has two masks.
 */

mtype = {
	grant,   /* the load that grants is an acquire */
	release, /* the addition to Completions is a release... */
	wake     /* ...and precedes the load of Sleepers */
};

#define THREADS 3
#define EARLY 1
#define WORDS 4
#define DATA 0
#define REQUESTS 1
#define COMPLETIONS 2
#define SLEEPERS 3

#include "memory.pml"
#include "wait.pml"

#define EXCLUSIVE 1
#define SHARED 4
#define turn_bit(count) (1 << (count % 2))
#define granted (ticket == seen || weight == SHARED && (ticket ^ seen) % SHARED == 0)

byte readers, writers, writes;

proctype rank() {
	byte weight, ticket, seen;

	atomic {
		if :: weight = EXCLUSIVE :: weight = SHARED fi;
		fetch_add(ticket, REQUESTS, weight, SEQ_CST)
	}
	wait_until(granted, COMPLETIONS, SLEEPERS, turn_bit(ticket), KEEP(grant, ACQUIRE));

	atomic {
		ticket = 0;
		assert(writers == 0 && (weight == SHARED || readers == 0));
		load(seen, DATA, RELAXED);
		assert(seen == writes);
		if :: weight == SHARED -> readers++ :: else -> writers++ fi
	}
	atomic {
		if
		:: weight == SHARED -> readers--
		:: else -> writes++; store(DATA, writes, RELAXED); writers--
		fi;
		seen = 0
	}

	add(COMPLETIONS, weight, (ACQUIRE | KEEP(release, RELEASE) | KEEP(wake, DRAIN)));
	if
	:: current(SLEEPERS) != 0 ->
		load(seen, COMPLETIONS, ACQUIRE);
		futex_wake(COMPLETIONS, turn_bit(seen))
	:: else
	fi;
	d_step { finished++; seen = 0; weight = 0 }
}

init {
	atomic {
		choose_barriers();
		memory[REQUESTS] = 255;
		memory[COMPLETIONS] = 255;
		run rank(); run rank(); run rank()
	}
	run_memory()
}
