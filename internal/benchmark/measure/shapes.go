package measure

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/osc"
)

// An effect is what a shape's step does to the data, and so how it is checked.
type effect int

const (
	stores effect = iota
	adds
	loads
	scatters
	checksItself
)

// A shape does the same work as the cell of that name in internal/benchmark/comparison/peer/shapes.c.
type shape struct {
	name   string
	layout func() (footprint, error)
	step   func(*shapeRig) error
	effect effect
	epoch  epoch
	both   bool // the target takes the steps too, which make their own windows or attachments
}

var shapes = []shape{
	{"put_unlike_8B", wrappedWord, (*shapeRig).put, stores, lockAllEpoch, false},
	{"put_column_16", column(16), (*shapeRig).put, stores, lockAllEpoch, false},
	{"put_column_16_new_type", column(16), (*shapeRig).putFresh, stores, lockAllEpoch, false},
	{"get_column_1024", column(1024), (*shapeRig).get, loads, lockAllEpoch, false},
	{"put_block_8x8x8", corner(3, 64, 8), (*shapeRig).put, stores, lockAllEpoch, false},
	{"acc_patch_32x32", corner(2, 256, 32), (*shapeRig).sum, adds, lockAllEpoch, false},
	{"acc_patch_new_types", corner(2, 256, 32), (*shapeRig).sumFresh, adds, lockAllEpoch, false},
	{"put_indexed_1000", irregular, (*shapeRig).put, stores, lockAllEpoch, false},
	{"acc_indexed_1000", irregular, (*shapeRig).sum, adds, lockAllEpoch, false},
	{"acc_16B", dense(2), (*shapeRig).sum, adds, lockAllEpoch, false},
	{"replace_4KiB", dense(512), (*shapeRig).replace, stores, lockAllEpoch, false},
	{"fetch_4KiB", dense(512), (*shapeRig).fetch, loads, lockAllEpoch, false},
	{"rget_wait_8B", dense(1), (*shapeRig).rget, loads, lockAllEpoch, false},
	{"lock_get_16_places", dense(0), (*shapeRig).lockedGet, loads, noEpoch, false},
	{"acc_random_64MiB", dense(0), (*shapeRig).randomSum, scatters, lockAllEpoch, false},
	{"life_3k_puts", dense(1), lockedLife(1<<17, 3000), checksItself, noEpoch, true},
	{"life_hot_spot_64MiB", dense(1), lockedLife(shapeWords, 100_000), checksItself, noEpoch, true},
	{onlyDynamic, dense(1), (*shapeRig).attachGetDetach, checksItself, lockAllEpoch, true},
	{"life_fence_64KiB", dense(mostWords), (*shapeRig).fencedLife, checksItself, noEpoch, true},
}

const onlyDynamic = "life_attachment"

// ShapeNames lists the shapes in the order in which they run.
func ShapeNames() []string {
	names := make([]string, len(shapes))
	for i, s := range shapes {
		names[i] = s.name
	}
	return names
}

// Exists reports whether a cell or a shape is timed on a flavor.
func Exists(flavor Flavor, name string) bool {
	if name == onlyDynamic {
		return flavor == Dynamic
	}
	return flavor != AllocMem || slices.Contains(ShapeNames(), name)
}

// A footprint is a target's layout, with the word that each packed element belongs to.
type footprint struct {
	layout  *datatype.Type
	count   int
	offsets []int
}

func offsets(n int, of func(i int) int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = of(i)
	}
	return all
}

func dense(words int) func() (footprint, error) {
	return func() (footprint, error) {
		return footprint{datatype.Float64, words, offsets(words, func(i int) int { return i })}, nil
	}
}

func wrappedWord() (footprint, error) {
	t, err := datatype.Contiguous(1, datatype.Float64)
	return footprint{t, 1, []int{0}}, err
}

const columnStride = 24

func columnType(rows int) (*datatype.Type, error) {
	return datatype.Vector(rows, 1, columnStride, datatype.Float64)
}

func column(rows int) func() (footprint, error) {
	return func() (footprint, error) {
		t, err := columnType(rows)
		return footprint{t, 1, offsets(rows, func(i int) int { return i * columnStride })}, err
	}
}

// cornerType is the corner of an array of side words in each dimension.
func cornerType(dimensions, side, width int) (*datatype.Type, error) {
	return datatype.Subarray([]int{side, side, side}[:dimensions], []int{width, width, width}[:dimensions],
		[]int{0, 0, 0}[:dimensions], datatype.RowMajor, datatype.Float64)
}

func corner(dimensions, side, width int) func() (footprint, error) {
	return func() (footprint, error) {
		t, err := cornerType(dimensions, side, width)
		if err != nil {
			return footprint{}, err
		}
		return footprint{t, 1, offsets(t.Size()/8, func(i int) int { return i%width + side*(i/width%width+side*(i/width/width)) })}, nil
	}
}

// irregular has the distribution of the C program's blocks, from another generator.
func irregular() (p footprint, err error) {
	random := rand.New(rand.NewPCG(1, 1))
	starts, lengths := make([]int, 1000), make([]int, 1000)
	at := 0
	for i := range starts {
		starts[i], lengths[i] = at, 1+random.IntN(3)
		p.offsets = append(p.offsets, offsets(lengths[i], func(j int) int { return at + j })...)
		at += lengths[i] + 1 + random.IntN(9)
	}
	p.count = 1
	p.layout, err = datatype.Indexed(lengths, starts, datatype.Float64)
	return p, err
}

func (r *shapeRig) packed() osc.Buffer { return osc.Slice(r.buffer[:len(r.offsets)]) }
func (r *shapeRig) place() osc.Target  { return osc.At(target, r.remote, r.count, r.layout) }

func (r *shapeRig) flush(err error) error {
	if err != nil {
		return err
	}
	return r.Flush(target)
}

func (r *shapeRig) put() error { return r.flush(r.Put(r.packed(), r.place())) }
func (r *shapeRig) get() error { return r.flush(r.Get(r.packed(), r.place())) }
func (r *shapeRig) sum() error { return r.flush(r.Accumulate(r.packed(), r.place(), osc.Sum)) }

func (r *shapeRig) replace() error { return r.flush(r.Accumulate(r.packed(), r.place(), osc.Replace)) }

func (r *shapeRig) fetch() error {
	return r.flush(r.GetAccumulate(osc.Buffer{}, r.packed(), r.place(), osc.NoOp))
}

func (r *shapeRig) rget() error {
	request, err := r.Rget(r.packed(), r.place())
	if err != nil {
		return err
	}
	return request.Wait(context.Background())
}

func (r *shapeRig) putFresh() (err error) {
	if r.layout, err = columnType(len(r.offsets)); err != nil {
		return err
	}
	return errors.Join(r.put(), r.layout.Free())
}

func (r *shapeRig) sumFresh() error {
	packed, badPacked := cornerType(2, 32, 32)
	patch, badPatch := cornerType(2, 256, 32)
	if err := errors.Join(badPacked, badPatch); err != nil {
		return err
	}
	err := r.Accumulate(osc.Typed(r.buffer, 1, packed), osc.At(target, r.remote, 1, patch), osc.Sum)
	return r.flush(errors.Join(err, packed.Free(), patch.Free()))
}

func (r *shapeRig) lockedGet() error {
	word := r.done % shapeParts * (shapeWords / shapeParts)
	if err := r.Lock(osc.Shared, target); err != nil {
		return err
	}
	err := errors.Join(osc.Get(r.Window, r.buffer[:1], target, r.remote+8*word), r.Unlock(target))
	r.wrong = r.wrong || r.buffer[0] != addend(word)
	return err
}

func (r *shapeRig) randomSum() error {
	err := osc.Accumulate(r.Window, r.buffer[:1], target, r.remote+8*(r.done*2654435761%shapeWords), osc.Sum)
	if r.done%256 == 255 {
		return r.flush(err)
	}
	return err
}

// life times a window's whole life, so that whatever makes it fast is paid for.
func (r *shapeRig) life(words int, use func(w *osc.Window, memory []float64) error) error {
	w, memory, err := openInParts(r.comm, r.flavor, r.spare[:words], 1)
	if err != nil {
		return err
	}
	r.buffer[0] = float64(r.done + 1)
	if err := use(w, memory); err != nil {
		return err
	}
	return closeParts(r.comm, w, memory, 1)
}

func lockedLife(words, puts int) func(*shapeRig) error {
	return func(r *shapeRig) error {
		return r.life(words, func(w *osc.Window, _ []float64) error {
			if r.comm.Rank() == target {
				return nil
			}
			value, back := r.buffer[:1], r.buffer[1:2]
			err := w.Lock(osc.Shared, target)
			for i := 0; i < puts && err == nil; i++ {
				if err = osc.Put(w, value, target, r.remoteSpare); err == nil {
					err = w.Flush(target)
				}
			}
			err = errors.Join(err, osc.Get(w, back, target, r.remoteSpare), w.Unlock(target))
			r.wrong = r.wrong || back[0] != value[0]
			return err
		})
	}
}

func (r *shapeRig) fencedLife() error {
	return r.life(mostWords, func(w *osc.Window, memory []float64) error {
		err := w.Fence()
		if err == nil && r.comm.Rank() == origin {
			err = osc.Put(w, r.buffer, target, r.remoteSpare)
		}
		err = errors.Join(err, w.Fence(osc.NoSucceed))
		const last = mostWords - 1
		r.wrong = r.wrong || r.comm.Rank() == target && (memory[0] != r.buffer[0] || memory[last] != r.buffer[last])
		return err
	})
}

func (r *shapeRig) attachGetDetach() error {
	piece := r.spare[:512]
	piece[0] = float64((r.done + 1) * r.comm.Rank())
	_, err := osc.Attach(r.Window, piece)
	if err = errors.Join(err, r.comm.Barrier()); err == nil && r.comm.Rank() == origin {
		err = r.flush(osc.Get(r.Window, r.buffer[:1], target, r.remoteSpare))
		r.wrong = r.wrong || r.buffer[0] != float64(r.done+1)
	}
	return errors.Join(err, r.comm.Barrier(), osc.Detach(r.Window, piece))
}
