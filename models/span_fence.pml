/*
 * The fence of a window that spans nodes, in mpi/span. In each epoch one party reads and
 * overwrites a word of the target's: the target, its node-mate directly, or the network
 * adapter for any origin. Each must see the value of the epoch before.
 *
 * The host promises as little as MPI allows. Its fence is no memory barrier, waits for
 * no operation on another rank's memory, and under MPI_MODE_NOPRECEDE for nothing at all.
 * It may return with its own message still unsent.
 */

mtype = {
	publish,  /* a barrier precedes the host's fence */
	meet,     /* node-mates meet in the engine's fence... */
	after,    /* ...after the host's, not before... */
	asserted, /* ...and under MPI_MODE_NOPRECEDE too */
	drive,    /* that wait drives the host */
	depart    /* the load that ends it is an acquire */
};

#define THREADS 2
#define EPOCHS 3
#define EARLY 1
#define WORDS 3
#define DATA 0
#define ARRIVED(rank) (1 + (rank))

#include "memory.pml"

#define TARGET 0
#define MATE 1
#define ADAPTER 2
#define other (1 - me)

byte party[EPOCHS + 1];

/* The host's state: the last fence that each rank has announced, and the last epoch that the adapter has served. */
byte announced[THREADS], served;

/* The fence that ends an epoch has its number. The target's own stores are no operations. */
#define noprecede(epoch) (party[epoch] == TARGET)

inline host_fence() {
	entered = epoch;
	do
	:: announced[me] < epoch -> announced[me] = epoch
	:: noprecede(epoch) -> break
	:: announced[other] >= epoch && (me == MATE || party[epoch] != ADAPTER || served >= epoch) -> break
	od
}

inline engine_fence() {
	store(ARRIVED(me), epoch, RELEASE);
	do
	:: await(memory[ARRIVED(other)] >= epoch, KEEP(depart, ACQUIRE)); break
	:: without != drive && announced[me] < entered -> announced[me] = entered
	od
}

proctype rank() {
	byte epoch, entered, seen;

	for (epoch : 1 .. EPOCHS) {
		if
		:: party[epoch] == me ->
			load(seen, DATA, RELAXED);
			assert(seen == epoch - 1);
			store(DATA, epoch, RELAXED);
			seen = 0
		:: else
		fi;
		if :: without != publish -> fence(me) :: else fi;
		if :: without == after -> engine_fence() :: else fi;
		host_fence();
		if
		:: without == meet || without == after || without == asserted && noprecede(epoch)
		:: else -> engine_fence()
		fi;
		/* Some later call sends it. */
		announced[me] = epoch
	}
	finished++
}

/* An operation waits until its target has called the fence, and until no earlier operation can be on its way. */
proctype adapter() {
	byte epoch;

	for (epoch : 1 .. EPOCHS) {
		if
		:: party[epoch] == ADAPTER ->
			d_step {
				announced[TARGET] >= epoch - 1 && (noprecede(epoch - 1) || announced[MATE] >= epoch - 1 &&
					(party[epoch - 1] != ADAPTER || served == epoch - 1)) ->
				assert(memory[DATA] == epoch - 1);
				commit(THREADS, DATA, epoch);
				served = epoch
			}
		:: else
		fi
	}
}

init {
	byte epoch;

	atomic {
		choose_barriers();
		for (epoch : 1 .. EPOCHS) {
			if :: party[epoch] = TARGET :: party[epoch] = MATE :: party[epoch] = ADAPTER fi
		}
		run rank(); run rank(); run adapter()
	}
	run_memory()
}
