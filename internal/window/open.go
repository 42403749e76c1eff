package window

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"unsafe"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/loss"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/region"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/route"
	"github.com/shmrma/shmrma/internal/serve"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/syncblock"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
)

// Limits of a window.
const (
	MaxRanks         = 1<<16 - 1 // the epoch lock counts no further
	MaxNotifications = 1 << 20
)

// ErrSpansNodes is how a hosted window declines ranks that do not share a node.
var ErrSpansNodes = errors.New("the ranks are on more than one node")

// Comm is what Open needs of a communicator. The window does not keep it.
type Comm interface {
	Rank() int
	Size() int
	Allgather(send, recv []byte) error
}

// Host is the MPI inside which a window runs.
type Host struct {
	WorldRank  int
	Lenient    bool   // it carries out operations on memory that is not attached
	MappedOnly bool   // it has a window of its own over the same bytes; see route.Common
	Progress   func() // called by waits, on the thread that waits
}

// Config is one rank's arguments to Open. Only Flavor and Type must be equal on all.
type Config struct {
	Flavor        Flavor
	Base          unsafe.Pointer // for Create
	Size          int            // in bytes
	Unit          int            // bytes in one displacement; ignored if Dynamic
	Type          reflect.Type   // of the elements of a typed window, else nil
	Kind          element.Kind   // of the elements, if displacements count them
	Alignment     int
	Noncontiguous bool                // for Shared; it counts if all ranks set it
	Adoption      *settings.Adoption  // nil leaves it to the settings
	HugePages     *settings.HugePages // likewise; in a contiguous window, rank 0's counts
	Notifications int
	Host          *Host
	Invalid       error // what the caller found wrong, so that all ranks fail together
}

// offer is what a rank tells the others in the first round. It has one size in all
// builds and starts with the version, so that those which differ can find that out.
type offer struct {
	terms
	_ [240 - unsafe.Sizeof(terms{})]byte
}

type terms struct {
	node.Endpoint
	route.Description
	ID            uint64 // rank 0's counts
	Unit          uint64
	Alignment     uint64
	Type          uint64 // its digest, or 0
	Flavor        Flavor
	Kind          element.Kind
	Noncontiguous bool
}

// acceptance is the second round, which also says that the sender's agent knows the window.
type acceptance struct {
	Listener node.Address
	Offset   uint64 // of a contiguous window, in rank 0's Segment
	Segment  node.SegmentID
	MustDial bool
}

// opening is the state of one Open.
type opening struct {
	*Window
	Config
	comm       Comm
	offers     []offer
	contiguous bool
	tracker    *loss.Tracker // which expects the window, once the node has started
}

// Open makes w a window. It is collective, and succeeds on all ranks or on none,
// unless one is lost meanwhile.
func (w *Window) Open(comm Comm, config Config) error {
	o := opening{Window: w, Config: config, comm: comm}
	w.Rank, w.Flavor, w.Dynamic, w.MustShare = comm.Rank(), config.Flavor, config.Flavor == Dynamic, config.Flavor == Shared
	if config.Host != nil {
		w.Hosted, w.MappedOnly, w.progress = true, config.Host.MappedOnly, config.Host.Progress
	}
	defer func() {
		if o.tracker != nil {
			o.tracker.EndExpect()
		}
	}()
	if err := o.run(); err != nil {
		w.abandon(err)
		return err
	}
	o.noteAllocation()
	if w.Node.Settings.Verbose { // The arguments would be allocated.
		w.Node.Logf("window %#x: %v, %d bytes here, %d ranks", w.ID, w.Flavor, config.Size, len(w.Targets))
	}
	return nil
}

func (o *opening) run() error {
	own, err := o.prepare()
	if o.offers, err = agree(o.comm, own, err); err != nil {
		return err
	}
	if err := o.reconcile(); err != nil {
		return err
	}
	accepted, err := o.accept()
	acceptances, err := agree(o.comm, accepted, err)
	if err != nil {
		return err
	}
	for rank := range o.Targets {
		if peer := o.Targets[rank].Peer; !peer.Local() {
			peer.Locate(acceptances[rank].Listener)
		}
	}
	if !o.contiguous && !slices.ContainsFunc(acceptances, func(a acceptance) bool { return a.MustDial }) {
		return nil
	}
	err = o.connectNeighbours(true)
	if err == nil && o.contiguous {
		err = o.mapContiguous(node.Place{Segment: acceptances[0].Segment, Offset: acceptances[0].Offset})
	}
	if err == nil && o.mapsAtOnce() {
		err = o.mapParts()
	}
	addresses, err := agree(o.comm, uint64(uintptr(o.Window.Base)), err)
	for rank := 0; err == nil && o.contiguous && rank < len(addresses); rank++ {
		o.Targets[rank].Address = addresses[rank]
	}
	return err
}

// prepare does all that needs no other rank.
func (o *opening) prepare() (own offer, err error) {
	if o.Dynamic {
		o.Unit = 1
	}
	if err := cmp.Or(o.Invalid, o.check()); err != nil {
		return own, err
	}
	worldRank := o.Rank
	if o.Host != nil {
		worldRank = o.Host.WorldRank
	}
	if o.Node, err = node.Start(worldRank); err != nil {
		return own, err
	}
	o.tracker = loss.On(o.Node)
	o.tracker.Expect()
	o.Lenient = o.Dynamic && o.Host != nil && o.Node.Settings.Unattached.Allows(o.Host.Lenient)
	lines := o.comm.Size() + o.Notifications
	if o.control, err = o.Node.Heap.Alloc(syncblock.ControlSize(lines)); err != nil {
		return own, err
	}
	o.regions = region.NewRegistry(o.Node, &(*syncblock.Control)(o.control.Pointer).Regions, *cmp.Or(o.Adoption, &o.Node.Settings.Adopt))
	if o.Config.Flavor != Shared || o.Noncontiguous {
		err = o.expose()
	}
	if err == nil && o.Config.Flavor == Create {
		o.unpinForAdoption()
	}
	var digest uint64
	if o.Type != nil {
		digest = element.Digest(o.Type)
	}
	return offer{terms: terms{
		Endpoint:    o.Node.Endpoint,
		Description: route.Description{Address: uint64(uintptr(o.Window.Base)), Size: uint64(o.Size), ControlOffset: o.control.Offset, Lines: uint64(lines)},
		ID:          rand.Uint64() | 1, Unit: uint64(o.Unit), Alignment: uint64(o.Alignment),
		Type: digest, Kind: o.Kind, Flavor: o.Config.Flavor, Noncontiguous: o.Noncontiguous,
	}}, err
}

func (o *opening) check() error {
	switch {
	case o.comm.Size() > MaxRanks:
		return rmaerr.New(rmaerr.ErrArgument, "a window has at most %d ranks, not %d", MaxRanks, o.comm.Size())
	case o.Unit < 0, o.Unit == 0 && o.Host == nil: // Open MPI accepts 0, and programs rely on it.
		return rmaerr.New(rmaerr.ErrArgument, "a displacement unit of %d bytes", o.Unit)
	case o.Type != nil && o.Unit != int(o.Type.Size()):
		return rmaerr.New(rmaerr.ErrArgument, "a window of %v counts in elements, not in units of %d bytes", o.Type, o.Unit)
	case uint(o.Notifications) > MaxNotifications:
		return rmaerr.New(rmaerr.ErrArgument, "%d notification counters; the range is 0 to %d", o.Notifications, MaxNotifications)
	}
	return heap.CheckRequest(o.Size, o.Alignment)
}

// expose gives the window this rank's own region, allocating it if need be.
func (o *opening) expose() (err error) {
	if o.Window.Base = o.Config.Base; o.Size == 0 {
		return nil
	}
	if o.Config.Flavor != Create {
		var skip int
		if o.data, skip, err = o.allocate(o.Size, o.Alignment); err != nil {
			return err
		}
		o.Window.Base = unsafe.Add(o.data.Pointer, skip)
	}
	return o.regions.Attach(o.Window.Base, o.Size)
}

// reconcile checks the offers against each other, with the same outcome on every rank.
func (o *opening) reconcile() error {
	first := &o.offers[0]
	for rank := range o.offers {
		theirs := &o.offers[rank]
		if err := wire.CheckVersion(theirs.Version); err != nil {
			return err
		}
		if theirs.Flavor != first.Flavor {
			return rmaerr.New(rmaerr.ErrFlavor, "rank 0 makes a window of the flavor %v, and rank %d one of the flavor %v", first.Flavor, rank, theirs.Flavor)
		}
		if theirs.Type != first.Type {
			return o.typeMismatch(rank)
		}
		o.contiguous = o.contiguous || first.Flavor == Shared && !theirs.Noncontiguous
		if theirs.Host != first.Host && o.Hosted {
			return ErrSpansNodes
		}
		if theirs.Host != first.Host && first.Flavor == Shared {
			return rmaerr.New(rmaerr.ErrNoRoute, "a shared window needs one node, and ranks 0 and %d are on two", rank)
		}
	}
	return nil
}

func (o *opening) typeMismatch(rank int) error {
	own := "an untyped window"
	if o.Type != nil {
		own = "a window of " + o.Type.String()
	}
	return rmaerr.New(rmaerr.ErrType, "ranks 0 and %d disagree about the type of the elements; rank %d makes %s", rank, o.Rank, own)
}

// accept builds the targets, and opens the window to its peers.
func (o *opening) accept() (own acceptance, err error) {
	ranks := len(o.offers)
	o.ID, o.Targets = o.offers[0].ID, make([]Target, ranks)
	o.Watch = wait.Watch{Check: o.lossError, Jobs: serve.QueueOn(o.Node).RunJobs}
	places, spansNodes := make([]syncblock.Place, ranks), false
	for rank := range o.offers {
		t, theirs := &o.Targets[rank], &o.offers[rank]
		t.Unit, t.Description, t.Peer, t.Window = theirs.Unit, theirs.Description, o.Node.Admit(theirs.Endpoint), &o.Common
		t.Peer.Hold() // until t.Close
		places[rank] = syncblock.Place{Host: theirs.Host, NUMA: int(theirs.NUMA)}
		spansNodes = spansNodes || !t.Peer.Local()
	}
	if !o.Hosted {
		o.kinds = make([]element.Kind, ranks)
		for rank := range o.offers {
			o.kinds[rank] = o.offers[rank].Kind
		}
	}
	if _, err := o.self().Connect(); err != nil {
		return own, err
	}
	if o.Hosted {
		if err := o.Node.CheckRoomForMates(); err != nil {
			return own, err
		}
	}
	schedule := syncblock.Schedule(o.Rank, places)
	o.Steps = make([]Step, len(schedule))
	for i, step := range schedule {
		o.Steps[i] = Step{Wait: step.Wait, Rank: step.Rank}
		if step.Wait {
			o.Steps[i].Counter = o.self().Control.Counter(step.Rank, syncblock.Arrived)
		}
		own.MustDial = own.MustDial || !o.Targets[step.Rank].Peer.Linked()
	}
	own.MustDial = own.MustDial || o.mapsAtOnce()
	o.register()
	if spansNodes {
		own.Listener, err = o.Node.Listen()
	}
	if o.contiguous && o.Rank == 0 {
		var place node.Place
		place, err = o.allocateContiguous()
		own.Segment, own.Offset = place.Segment, place.Offset
	}
	return own, cmp.Or(err, o.connectNeighbours(false))
}

// connectNeighbours reaches the ranks of this one's barrier, which also makes it
// notice their death. Dialing is safe only after the second round.
func (o *opening) connectNeighbours(dial bool) error {
	for i := range o.Steps {
		step := &o.Steps[i]
		t := &o.Targets[step.Rank]
		if !dial && !t.Peer.Linked() {
			continue
		}
		if _, err := t.Connect(); err != nil {
			return err
		}
		if !step.Wait && t.Control != nil {
			step.Counter = t.Control.Counter(o.Rank, syncblock.Arrived)
		}
	}
	return nil
}

// mapsAtOnce reports whether a pointer that the flavor promises might later not fit. Now the host can still take over.
func (o *opening) mapsAtOnce() bool {
	return o.Hosted && o.MustShare && !o.contiguous && heap.SpaceIsLimited()
}

func (o *opening) mapParts() error {
	for rank := range o.Targets {
		if t := &o.Targets[rank]; t.Size > 0 {
			if _, _, refusal, err := t.Share(t.Address); refusal != nil || err != nil {
				return cmp.Or(err, refusal)
			}
		}
	}
	return nil
}

func (o *opening) contiguousSize() (total int) {
	for rank := range o.offers {
		total = min(total+int(o.offers[rank].Size), 1<<62-1)
	}
	return total
}

func (o *opening) allocateContiguous() (place node.Place, err error) {
	var alignment uint64
	parts := make([]heap.Part, len(o.offers))
	for rank := range o.offers {
		alignment = max(alignment, o.offers[rank].Alignment)
		parts[rank] = heap.Part{Size: int(o.offers[rank].Size), Node: int(o.offers[rank].NUMA)}
	}
	var skip int
	if o.whole, skip, err = o.allocate(o.contiguousSize(), int(alignment), parts...); err == nil {
		o.Window.Base = unsafe.Add(o.whole.Pointer, skip)
		place, _ = o.Node.Locate(uintptr(o.Window.Base), 0)
	}
	return place, err
}

func (o *opening) mapContiguous(place node.Place) error {
	link, err := o.Targets[0].Connect()
	if err != nil {
		return err
	}
	base := o.Window.Base
	if o.Rank != 0 {
		if o.wholeMapping, err = link.Hold(place, o.contiguousSize()); err != nil {
			return err
		}
		base, o.wholePlace, o.wholeSize = o.wholeMapping.At(place.Offset), place, o.contiguousSize()
	}
	for rank := range o.Targets {
		t := &o.Targets[rank]
		t.Premapped, base = base, unsafe.Add(base, t.Size)
	}
	if o.Window.Base = o.self().Premapped; o.Size > 0 && o.contiguousSize() > heap.LargestKept {
		heap.Place(o.Window.Base, o.Size, int(o.Node.Endpoint.NUMA))
	}
	return nil
}
