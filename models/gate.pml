/*
 * The gate of internal/arena: two origins write by CMA, each to its own word of a page,
 * while the owner swaps that page twice, to adopt it and to release it. A CMA call
 * first looks up the page and then stores to it. System calls get no credit for barriers.
 */

mtype = {
	enter,   /* raising InGate precedes the load of Swapping */
	pass,    /* that load is an acquire */
	leave,   /* lowering InGate is a release */
	shut,    /* setting Swapping precedes the loads of InGate */
	drained, /* those loads are acquires */
	reopen   /* clearing Swapping is a release */
};

#define THREADS 3
#define EARLY 5
#define WORDS 8
#define CELL(page, origin) (2 * (page) + origin)
#define MAPPED 4
#define SWAPPING 5
#define IN_GATE(origin) (6 + origin)

#include "memory.pml"

proctype origin(byte writes) {
	byte written, page;

	do
	:: written == writes -> break
	:: else ->
		add(IN_GATE(me), 1, (ACQUIRE | RELEASE | KEEP(enter, DRAIN)));
		if
		:: await(memory[SWAPPING] == 0, KEEP(pass, ACQUIRE));
			load(page, MAPPED, RELAXED);
			atomic { store(CELL(page, me), written + 1, RELAXED); written++; page = 0 }
			add(IN_GATE(me), 255, KEEP(leave, RELEASE))
		:: memory[SWAPPING] != 0 ->
			add(IN_GATE(me), 255, RELEASE);
			memory[SWAPPING] == 0
		fi
	od;
	finished++
}

proctype owner() {
	byte swaps, seen;

	for (swaps : 0 .. 1) {
		store(SWAPPING, 1, (RELEASE | KEEP(shut, DRAIN)));
		await(memory[IN_GATE(0)] == 0, KEEP(drained, ACQUIRE));
		await(memory[IN_GATE(1)] == 0, KEEP(drained, ACQUIRE));
		load(seen, CELL(swaps, 0), RELAXED);
		atomic { store(CELL(1 - swaps, 0), seen, RELAXED); seen = 0 }
		load(seen, CELL(swaps, 1), RELAXED);
		atomic { store(CELL(1 - swaps, 1), seen, RELAXED); seen = 0 }
		store(MAPPED, 1 - swaps, RELAXED);
		store(SWAPPING, 0, KEEP(reopen, RELEASE))
	}
	finished++
}

init {
	atomic { choose_barriers(); run origin(2); run origin(1); run owner() }
	run_memory();
	assert(memory[CELL(0, 0)] == 2 && memory[CELL(0, 1)] == 1)
}
