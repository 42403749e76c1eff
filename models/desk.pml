/*
 * The desk of internal/arena: two origins each have a cell of their own incremented, by the
 * clerk or, when the desk is taken or they withdraw, by themselves. The clerk may leave at
 * any time. Staffing is a hint, and left out. Vacating is a release for the sake of an earlier
 * load, which this memory never delays.
 */

mtype = {
	offer,  /* setting offered is a release */
	take,   /* the clerk's change to running is an acquire */
	answer, /* setting done is a release */
	hear    /* the origin's load of the answer is an acquire */
};

#define THREADS 3
#define EARLY 4
#define WORDS 5
#define CELL(origin) (origin)
#define ADDRESS 2
#define DATA 3
#define TURN 4

#define VACANT 0
#define CLAIMED 1
#define OFFERED 2
#define RUNNING 3
#define DONE 4
#define REFUSED 5

#include "memory.pml"

#define change(from, to, order) add_if(memory[TURN] == from, old_, TURN, to - from, (DRAIN | order))

proctype origin() {
	byte seen;
	bool ran;

	if
	:: memory[TURN] != VACANT
	:: change(VACANT, CLAIMED, SEQ_CST);
		store(ADDRESS, CELL(me), RELAXED);
		store(DATA, 0, RELAXED);
		store(TURN, OFFERED, KEEP(offer, RELEASE));
		if
		:: change(OFFERED, VACANT, SEQ_CST)
		:: await(memory[TURN] >= DONE, KEEP(hear, ACQUIRE));
			ran = memory[TURN] == DONE;
			load(seen, DATA, RELAXED);
			assert(!ran || seen == 1 + me);
			store(TURN, VACANT, RELEASE)
		fi
	fi;
	load(seen, CELL(me), RELAXED);
	assert(seen == ran);
	if
	:: !ran -> store(CELL(me), 1, RELAXED)
	:: else
	fi;
	finished++
}

proctype clerk() {
	byte address, seen;

	do
	:: break
	:: change(OFFERED, RUNNING, KEEP(take, ACQUIRE));
		if
		:: store(TURN, REFUSED, RELEASE)
		:: load(address, ADDRESS, RELAXED);
			load(seen, CELL(address), RELAXED);
			store(CELL(address), seen + 1, RELAXED);
			store(DATA, 1 + address, RELAXED);
			store(TURN, DONE, KEEP(answer, RELEASE))
		fi
	od;
	finished++
}

init {
	atomic { choose_barriers(); run origin(); run origin(); run clerk() }
	run_memory();
	assert(memory[CELL(0)] == 1 && memory[CELL(1)] == 1 && memory[TURN] == VACANT)
}
