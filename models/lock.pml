/*
 * syncblock.Lock: three ranks each ask for the lock once, shared or exclusively. Each waits for
 * it, tries it, or gives its ticket up. The low half of the lock's words has two bits here,
 * both halves start just below a carry, and the futex has two masks. A shared waiter's loads
 * of Completions and Requests are one step.
 */

mtype = {
	grant,    /* the load that grants is an acquire */
	release,  /* the addition to Completions is a release... */
	wake,     /* ...and precedes the load of Sleepers */
	swap,     /* Try takes its ticket only if Requests has not changed */
	last,     /* Retract takes back only the last ticket */
	turn,     /* PassOn waits for the exclusive tickets ahead */
	everyone, /* PassOn wakes every sleeper */
	passed    /* a shared waiter allows for Completions having passed its ticket */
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
#define beyond(count) ((count - seen) & 3)
#define has_passed (without != passed && beyond(ticket) > beyond(memory[REQUESTS]))
#define no_exclusive_ahead (beyond(ticket) == 0 || has_passed)

byte readers, writers, writes;

inline choose_weight() {
	if :: weight = EXCLUSIVE :: weight = SHARED fi
}

/* wait_until, with a condition that is too long for spin to take as an argument. */
inline await_turn(kind) {
	do
	:: atomic {
		load(seen, COMPLETIONS, KEEP(grant, ACQUIRE));
		if :: (kind == SHARED -> no_exclusive_ahead : ticket == seen) -> seen = 0; break :: else fi
	}
	add(SLEEPERS, 1, SEQ_CST);
	futex_wait(COMPLETIONS, seen, turn_bit(ticket));
	add(SLEEPERS, 255, SEQ_CST)
	od
}

proctype rank() {
	byte weight, ticket, seen;

	if
	:: atomic { choose_weight(); fetch_add(ticket, REQUESTS, weight, SEQ_CST) }
		await_turn(weight)

	/* Try. One that fails has changed nothing. */
	:: atomic { choose_weight(); load(ticket, REQUESTS, ACQUIRE) }
		load(seen, COMPLETIONS, KEEP(grant, ACQUIRE));
		atomic {
			if
			:: granted && (memory[REQUESTS] == ticket || without == swap) -> add(REQUESTS, weight, SEQ_CST); seen = 0
			:: else -> goto over
			fi
		}

	/* Retract, or else PassOn. The ticket may have been granted meanwhile. */
	:: atomic { choose_weight(); fetch_add(ticket, REQUESTS, weight, SEQ_CST) }
		atomic {
			if
			:: memory[REQUESTS] == (ticket + weight) % 256 || without == last -> store(REQUESTS, ticket, SEQ_CST); goto over
			:: true /* as if a fourth rank had followed */
			fi
		}
		if :: without != turn -> await_turn(SHARED) :: else fi;
		atomic { add(COMPLETIONS, weight, SEQ_CST); ticket = 0; weight = 0 }
		seen = (without == everyone -> turn_bit(memory[COMPLETIONS]) : EVERYONE);
		futex_wake(COMPLETIONS, seen);
		goto over
	fi;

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
over:
	atomic { finished++; seen = 0; weight = 0; ticket = 0 }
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
