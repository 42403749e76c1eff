/* wait.Until and the futex calls. A sleeper has no timeout here, so a lost wake-up is a hang. */

#define EVERYONE 255

typedef Sleeper { byte word, mask };
Sleeper sleeper[THREADS];

/* The kernel runs a full barrier first, in both calls. */
inline futex_wait(w, expected, bits) {
	d_step {
		thread[me].pending == 0 ->
		if
		:: memory[w] == expected -> sleeper[me].word = w; sleeper[me].mask = bits
		:: else
		fi;
		expected = 0
	}
	sleeper[me].mask == 0
}

inline futex_wake(w, bits) {
	d_step {
		thread[me].pending == 0 ->
		for (i_ : 0 .. THREADS - 1) {
			if
			:: sleeper[i_].word == w && sleeper[i_].mask & bits -> sleeper[i_].word = 0; sleeper[i_].mask = 0
			:: else
			fi
		}
		skip
	}
}

/* done may read the thread's variable seen. */
inline wait_until(done, futex, sleepers, mask_, acquiring) {
	do
	:: atomic {
		load(seen, futex, acquiring);
		if :: done -> seen = 0; break :: else fi
	}
	add(sleepers, 1, SEQ_CST);
	futex_wait(futex, seen, mask_);
	add(sleepers, 255, SEQ_CST)
	od
}
