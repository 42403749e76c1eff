/*
 * A lock on a node-mate in a window that spans nodes, in mpi/span. The host grants it only
 * when an operation needs it, and its calls are no memory barriers. A rank of another node
 * competes for the lock, and writes under it.
 *
 * One thread opens two exclusive epochs, and puts and flushes in each. Another flushes once,
 * at any time: with a lock on some other rank, it may call MPI_Win_flush_all.
 */

mtype = {
	granted,  /* an open epoch is not enough to go directly */
	anew,     /* a lock forgets what earlier epochs proved */
	nonempty, /* an operation without data proves nothing */
	remote,   /* nor does a local flush */
	issue,    /* an operation is counted after the host has it */
	sample,   /* a flush reads that count before it calls the host... */
	record,   /* ...and records it afterwards */
	observe,  /* the load of that record is an acquire */
	flush,    /* a flush has a barrier */
	unlock    /* so has an unlock */
};

#define THREADS 2
#define EARLY 1
#define WORDS 1
#define DATA 0

#include "memory.pml"

#define EPOCHS 2
#define PUTS 2

#define NOBODY 0
#define ORIGIN 1
#define RIVAL 2

/* The host's state: who has the lock, and whether a put is on its way. */
byte holder;
bit in_flight;

/* The origin's counts of operations that went to the host. */
byte issued, flushed, issued_at_lock;

/* The value that the word must have once all puts so far are complete. */
byte latest;

#define held (flushed > issued_at_lock || without == granted)

inline put() {
	if
	:: await(held, KEEP(observe, ACQUIRE));
		assert(holder == ORIGIN);
		load(seen, DATA, RELAXED);
		atomic { assert(seen == latest); seen = 0; latest++; store(DATA, latest, RELAXED) }
	:: !held ->
		if :: without == issue -> issued++ :: else fi;
		in_flight = 1;
		if :: without != issue -> issued++ :: else fi
	fi
}

inline flush_target() {
	if :: without != flush -> fence(me) :: else fi;
	seen = issued;
	if
	:: seen != flushed ->
		if :: without == record -> flushed = seen :: else fi;
		in_flight == 0;
		flushed = (without == sample -> issued : seen)
	:: else
	fi;
	seen = 0
}

proctype locker() {
	byte epoch, puts, seen;

	for (epoch : 1 .. EPOCHS) {
		if :: without != anew -> issued_at_lock = issued :: else fi;
		if
		:: skip
		:: without == nonempty -> issued++; flush_target()
		fi;
		for (puts : 1 .. PUTS) {
			put();
			if
			:: break
			:: true -> flush_target(); assert(in_flight == 0 && memory[DATA] == latest)
			:: without == remote -> flushed = issued; flush_target(); assert(in_flight == 0)
			fi
		}
		if :: without != unlock -> fence(me) :: else fi;
		atomic { in_flight == 0 -> holder = (holder == ORIGIN -> NOBODY : holder); puts = 0 }
	}
	finished++
}

proctype flusher() {
	byte seen;

	flush_target();
	finished++
}

/* The host's put and the rival's both add one, so that the word counts all writes. */
inline write_by_adapter() {
	assert(memory[DATA] == latest);
	latest++;
	commit(THREADS, DATA, latest)
}

proctype host() {
	bit rival_was_here;

end:	do
	:: d_step { in_flight && holder == NOBODY -> holder = ORIGIN }
	:: d_step { in_flight && holder == ORIGIN -> write_by_adapter(); in_flight = 0 }
	:: d_step { !rival_was_here && holder == NOBODY -> holder = RIVAL; rival_was_here = 1 }
	:: d_step { holder == RIVAL -> write_by_adapter(); holder = NOBODY }
	od
}

init {
	atomic { choose_barriers(); run locker(); run flusher(); run host() }
	run_memory()
}
