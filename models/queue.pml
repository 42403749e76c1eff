/*
 * One lane of the queue of internal/arena: two origins each have a cell of their own
 * incremented, by the server or, when the lane is held or they withdraw, by themselves.
 * The server may leave at any time, and may act on a turn that it saw long ago. The hints
 * are left out, and so is the mark ByServer, which only a dead origin's lane needs.
 */

mtype = {
	offer,  /* making the turn odd is a release */
	take,   /* the server's load of the turn is an acquire */
	decide, /* an origin withdraws only if it wins the compare-and-swap */
	answer, /* the server's making the turn even is a release */
	hear,   /* the origin's load of that is an acquire */
	leave   /* giving up the lane is a release */
};

#define THREADS 3
#define EARLY 4
#define WORDS 7
#define CELL(origin) (origin)
#define ADDRESS 2
#define DATA 3
#define TURN 4
#define DECIDED 5
#define HOLDER 6

#include "memory.pml"

#define win(turn) add_if(memory[DECIDED] == turn - 1, old_, DECIDED, 2, DRAIN)

proctype origin() {
	byte turn, seen;
	bool ran;

	if
	:: memory[HOLDER] != 0
	:: add_if(memory[HOLDER] == 0, old_, HOLDER, 1, (DRAIN | ACQUIRE));
		turn = current(TURN) + 1;
		store(ADDRESS, CELL(me), RELAXED);
		store(TURN, turn, KEEP(offer, RELEASE));
		if
		:: win(turn);
			store(TURN, turn + 1, RELEASE)
		:: without == decide ->
			store(DECIDED, turn + 1, RELEASE);
			store(TURN, turn + 1, RELEASE)
		:: d_step { current(TURN) != turn -> refresh(me, KEEP(hear, ACQUIRE)) }
			ran = true;
			load(seen, DATA, RELAXED);
			assert(seen == 1 + me)
		fi;
		store(HOLDER, 0, KEEP(leave, RELEASE))
	fi;
	load(seen, CELL(me), RELAXED);
	assert(seen == ran);
	if
	:: !ran -> store(CELL(me), 1, RELAXED)
	:: else
	fi;
	turn = 0; seen = 0; ran = false;
	finished++
}

proctype server() {
	byte turn, address, seen;

	do
	:: break
	:: d_step { current(TURN) % 2 == 1 -> turn = current(TURN); refresh(me, KEEP(take, ACQUIRE)) }
		if
		:: memory[DECIDED] != turn - 1
		:: win(turn);
			load(address, ADDRESS, RELAXED);
			load(seen, CELL(address), RELAXED);
			store(CELL(address), seen + 1, RELAXED);
			store(DATA, 1 + address, RELAXED);
			store(TURN, turn + 1, KEEP(answer, RELEASE))
		fi;
		d_step { turn = 0; address = 0; seen = 0 }
	od;
	finished++
}

init {
	atomic { choose_barriers(); run origin(); run origin(); run server() }
	run_memory();
	assert(memory[CELL(0)] == 1 && memory[CELL(1)] == 1 && memory[TURN] == memory[DECIDED] && memory[HOLDER] == 0)
}
