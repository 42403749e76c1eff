/*
 * The stripe of internal/arena: two threads use hardware atomics on an element while a third
 * updates it plainly. The stripe starts in either mode, and any single element may open it.
 * Accesses have only the order that the protocol needs, which is less than Go gives them.
 */

mtype = {
	lock,       /* taking the stripe is an acquire */
	unlock,     /* giving it back is a release */
	membarrier, /* the shutter runs a barrier on every thread */
	mode,       /* an announcer's load of the mode is an acquire */
	withdraw,   /* clearing a slot is a release */
	drained     /* the shutter's load of a slot is an acquire */
};

#define THREADS 3
#define EARLY 2
#define WORDS 5
#define ELEMENT 0
#define MODE 1
#define HOLDER 2
#define SLOT(t) (3 + t)

#include "memory.pml"

#define SHUT 0
#define OPEN 1
#define SHUTTING 2

byte additions, plain_additions;

#define lock_stripe() add_if(memory[HOLDER] == 0, old_, HOLDER, 1, (DRAIN | KEEP(lock, ACQUIRE)))
#define unlock_stripe() store(HOLDER, 0, KEEP(unlock, RELEASE))

/* An addition, or the load of a fetch that changes nothing. */
inline hardware_atomic() {
	if
	:: atomic { add(ELEMENT, 1, RELAXED); additions++ }
	:: atomic { load(seen, ELEMENT, RELAXED); assert(seen >= plain_additions); seen = 0 }
	fi
}

proctype single(byte left) {
	byte seen;

	do
	:: left == 0 -> break
	:: else ->
		store(SLOT(me), 1, RELAXED);
		load(seen, MODE, KEEP(mode, ACQUIRE));
		if
		:: seen == OPEN ->
			hardware_atomic();
			store(SLOT(me), 0, KEEP(withdraw, RELEASE))
		:: else ->
			atomic { store(SLOT(me), 0, RELAXED); seen = 0 }
			lock_stripe();
			if :: store(MODE, OPEN, RELEASE) :: skip fi;
			hardware_atomic();
			unlock_stripe()
		fi;
		d_step { left--; seen = 0 }
	od;
	finished++
}

proctype plain(byte left) {
	byte seen;

	do
	:: left == 0 -> break
	:: else ->
		lock_stripe();
		load(seen, MODE, RELAXED);
		if
		:: seen != SHUT ->
			store(MODE, SHUTTING, SEQ_CST);
			if
			:: without != membarrier -> fence(0); fence(1)
			:: else
			fi;
			await(memory[SLOT(0)] == 0, KEEP(drained, ACQUIRE));
			await(memory[SLOT(1)] == 0, KEEP(drained, ACQUIRE));
			store(MODE, SHUT, RELAXED)
		:: else
		fi;
		load(seen, ELEMENT, RELAXED);
		atomic { store(ELEMENT, seen + 1, RELAXED); additions++; plain_additions++; seen = 0; left-- }
		unlock_stripe()
	od;
	finished++
}

init {
	atomic {
		choose_barriers();
		if :: memory[MODE] = SHUT :: memory[MODE] = OPEN fi;
		run single(2); run single(1); run plain(2)
	}
	run_memory();
	assert(memory[ELEMENT] == additions)
}
