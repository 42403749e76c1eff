/*
 * One memory, and threads whose accesses reach it out of order.
 *
 * A store waits in its thread's buffer, where later loads and later stores to other
 * words pass it. A relaxed load of one of the first EARLY words may have been done
 * early, and so returns the value from the time of the thread's last acquire. A load
 * that is passed by a later store is not modelled.
 *
 * The model that includes this defines THREADS, WORDS, EARLY and the mtype of its barriers.
 */

#define RELAXED 0
#define ACQUIRE 1 /* later loads stay after this access */
#define RELEASE 2 /* earlier stores stay before this store */
#define DRAIN   4 /* later loads stay after this store; an x86 release lacks that */
#define SEQ_CST 7

/* The barrier that this run leaves out, if any. */
mtype without;
#define KEEP(barrier, order) (without == barrier -> RELAXED : order)

#define DEPTH 3

typedef Thread {
	byte early[EARLY]; /* the old value plus one, or zero */
	byte pending;
	byte word[DEPTH], value[DEPTH];
	bit in_order[DEPTH]
};

Thread thread[THREADS];
byte memory[WORDS];
byte finished;
hidden byte i_, old_;

#define me (_pid - 1)
#define holds(t, i, w) (thread[t].pending > i && thread[t].word[i] == w)
#define buffers(t, w) (holds(t, 0, w) || holds(t, 1, w) || holds(t, 2, w))
#define current(w) (holds(me, 2, w) -> thread[me].value[2] : (holds(me, 1, w) -> thread[me].value[1] : \
	(holds(me, 0, w) -> thread[me].value[0] : memory[w])))

inline commit(t_, w_, v_) {
	if
	:: w_ < EARLY ->
		for (i_ : 0 .. THREADS - 1) {
			thread[i_].early[w_] = (i_ == t_ -> 0 : (thread[i_].early[w_] -> thread[i_].early[w_] : memory[w_] + 1))
		}
	:: else
	fi;
	memory[w_] = v_
}

inline refresh(t_, order_) {
	for (i_ : 0 .. EARLY - 1) {
		thread[t_].early[i_] = (order_ & ACQUIRE -> 0 : thread[t_].early[i_])
	}
	skip /* a d_step cannot end in a loop */
}

#define writable(w, order) (order & DRAIN -> (order & RELEASE -> thread[me].pending == 0 : !buffers(me, w)) : thread[me].pending < DEPTH)

inline write(w__, v__, order__) {
	if
	:: order__ & DRAIN -> commit(me, w__, v__)
	:: else ->
		thread[me].word[thread[me].pending] = w__;
		thread[me].value[thread[me].pending] = v__;
		thread[me].in_order[thread[me].pending] = (order__ & RELEASE) != 0;
		thread[me].pending++
	fi
}

inline store(w, v, order) {
	d_step { writable(w, order) -> write(w, v, order) }
}

inline load(into, w, order) {
	if
	:: d_step {
		into = current(w);
		if :: w < EARLY -> thread[me].early[w] = 0 :: else fi;
		refresh(me, order)
	}
	:: d_step { w < EARLY && !(order & ACQUIRE) && thread[me].early[w] && !buffers(me, w) -> into = thread[me].early[w] - 1 }
	fi
}

/* A polling loop, of which only the last load matters. */
inline await(condition, order) {
	d_step { condition -> refresh(me, order) }
}

/* An atomic addition, once condition holds. It takes the word's line, so stores to it land first. */
inline add_if(condition, into, w, n, order) {
	d_step {
		!buffers(0, w) && !buffers(1, w) && !buffers(THREADS - 1, w) && writable(w, order) && condition ->
		old_ = memory[w];
		into = old_;
		write(w, (old_ + n) & 255, order);
		refresh(me, order)
	}
}

#define add(w, n, order) add_if(true, old_, w, n, order)
#define fetch_add(into, w, n, order) add_if(true, into, w, n, order)

/* A full barrier on any thread. */
inline fence(t) {
	d_step { thread[t].pending == 0 -> refresh(t, ACQUIRE) }
}

#define may_land(t, i) (thread[t].pending > i && (i == 0 || !thread[t].in_order[i] && \
	thread[t].word[0] != thread[t].word[i] && thread[t].word[i - 1] != thread[t].word[i]))

inline land(t, i) {
	d_step {
		may_land(t, i) ->
		commit(t, thread[t].word[i], thread[t].value[i]);
		thread[t].pending--;
		for (i_ : i .. DEPTH - 2) {
			thread[t].word[i_] = thread[t].word[i_ + 1];
			thread[t].value[i_] = thread[t].value[i_ + 1];
			thread[t].in_order[i_] = thread[t].in_order[i_ + 1]
		}
		thread[t].word[DEPTH - 1] = 0;
		thread[t].value[DEPTH - 1] = 0;
		thread[t].in_order[DEPTH - 1] = 0
	}
}

#define land_any(t) land(t, 0) :: land(t, 1) :: land(t, 2)

/* The environment names the missing barrier by its number, so that one verifier serves all. */
#define choose_barriers() c_code { now.without = atoi(getenv("WITHOUT")); }

/* Lands stores until nothing can move, and then checks that no thread is stuck. */
inline run_memory() {
	do
	:: land_any(0)
	:: land_any(1)
#if THREADS == 3
	:: land_any(2)
#endif
	:: timeout -> break
	od;
	assert(finished == THREADS)
}
