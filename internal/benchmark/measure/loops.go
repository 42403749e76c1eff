package measure

import (
	"context"

	"github.com/shmrma/shmrma/osc"
)

// These are the timed loops of the cells. Each spells its calls out as a program
// would, because a shared loop would add an indirect call to what it measures.

func (r *rig) put(n int) error { return putAndFlush(r.Window, r.buffer[:r.words], r.remote, n) }

func putAndFlush(w *osc.Window, data []uint64, disp, n int) error {
	for range n {
		if err := osc.Put(w, data, target, disp); err != nil {
			return err
		}
		if err := w.Flush(target); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) get(n int) error {
	w, into, disp := r.Window, r.buffer[:r.words], r.remote
	for range n {
		if err := osc.Get(w, into, target, disp); err != nil {
			return err
		}
		if err := w.Flush(target); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) accumulate(n int) error {
	w, data, disp := r.Window, r.addends[:r.words], r.remote
	for range n {
		if err := osc.Accumulate(w, data, target, disp, osc.Sum); err != nil {
			return err
		}
		if err := w.Flush(target); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) fetchAdd(n int) error { return fetchAdds(r.Window, target, r.remote, n) }

func fetchAdds(w *osc.Window, rank, disp, n int) error {
	for range n {
		if _, err := osc.FetchAndOp(w, int64(1), rank, disp, osc.Sum); err != nil {
			return err
		}
		if err := w.Flush(rank); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) compareAndSwap(n int) error {
	w, disp := r.Window, r.remote
	for expect, end := int64(r.done), int64(r.done+n); expect < end; expect++ {
		if _, err := osc.CompareAndSwap(w, expect, expect+1, target, disp); err != nil {
			return err
		}
		if err := w.Flush(target); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) putLayout(n int) error {
	w, data, disp, layout := r.Window, r.buffer[:r.words], r.remote, r.layout
	for range n {
		if err := w.Put(osc.Typed(data, 1, layout), osc.At(target, disp, 1, layout)); err != nil {
			return err
		}
		if err := w.Flush(target); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) lockPut(n int) error {
	w, data, disp := r.Window, r.buffer[:r.words], r.remote
	for range n {
		if err := w.Lock(osc.Exclusive, target); err != nil {
			return err
		}
		if err := osc.Put(w, data, target, disp); err != nil {
			return err
		}
		if err := w.Unlock(target); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) fencePut(n int) error {
	w, data, disp := r.Window, r.buffer[:r.words], r.remote
	for range n {
		if r.rank == origin {
			if err := osc.Put(w, data, target, disp); err != nil {
				return err
			}
		}
		if err := w.Fence(); err != nil {
			return err
		}
	}
	return nil
}

var onlyOrigin, onlyTarget = []int{origin}, []int{target}

func (r *rig) pscwPut(n int) error {
	w, data, disp := r.Window, r.buffer[:r.words], r.remote
	if r.rank == target {
		return expose(w, n)
	}
	for range n {
		if err := w.Start(onlyTarget); err != nil {
			return err
		}
		if err := osc.Put(w, data, target, disp); err != nil {
			return err
		}
		if err := w.Complete(); err != nil {
			return err
		}
	}
	return nil
}

// expose is the target's side of n epochs of Start and Complete.
func expose(w *osc.Window, n int) error {
	ctx := context.Background()
	for range n {
		if err := w.Post(onlyOrigin); err != nil {
			return err
		}
		if err := w.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) openClose(n int) error {
	for range n {
		w, memory, _, err := open(r.comm, r.flavor, r.buffer[:r.words])
		if err != nil {
			return err
		}
		if err := closeWindow(w, r.flavor, memory); err != nil {
			return err
		}
	}
	return nil
}

// lives times the whole life of a window, so that whatever makes it fast is paid for.
func lives(puts int) func(*rig, int) error {
	return func(r *rig, n int) error {
		for range n {
			if err := r.live(puts); err != nil {
				return err
			}
		}
		return nil
	}
}

func (r *rig) live(puts int) error {
	w, memory, _, err := open(r.comm, r.flavor, r.buffer[:r.words])
	if err == nil && r.flavor == Dynamic {
		err = r.comm.Barrier()
	}
	if err == nil && r.rank == origin {
		err = r.use(w, puts)
	}
	if err == nil && r.flavor == Dynamic {
		err = r.comm.Barrier()
	}
	if err != nil {
		return err
	}
	return closeWindow(w, r.flavor, memory)
}

const lifeValue = 7

func (r *rig) use(w *osc.Window, puts int) error {
	r.scratch = [2]uint64{lifeValue, 0}
	value, back, disp := r.scratch[:1], r.scratch[1:], r.remoteBuffer
	if err := w.Lock(osc.Shared, target); err != nil {
		return err
	}
	if err := putAndFlush(w, value, disp, puts); err != nil {
		return err
	}
	if err := osc.Get(w, back, target, disp); err != nil {
		return err
	}
	err := w.Unlock(target)
	r.lostPut = r.lostPut || back[0] != lifeValue
	return err
}
