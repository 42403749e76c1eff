package loss

import (
	"errors"
	"math/bits"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wire"
)

const (
	// tellingTime bounds how long a stopped neighbour can keep this rank's calls from failing.
	tellingTime = 250 * time.Millisecond
	// retryInterval is the pause before another try at a neighbour, while either side lacks descriptors.
	retryInterval = 100 * time.Millisecond
)

// A message is the payload of a wire.Lost request. The text of the cause follows it.
type message struct {
	Group, Barrier uint64
	Blamed         int64 // in the world
	Dead           int32 // in the group, or nobody
	Quit           uint8 // if not zero, Code is that of the cause
	Code           uint8
	AnswerLate     uint8 // if not zero, after step 3
	_              uint8
}

// news is a message that has arrived.
type news struct {
	from  *node.Peer
	group uint64
	report
}

// spread takes steps 2 and 3 in the background, for groups and their first failing barriers.
func (t *Tracker) spread(broken map[*Group]uint64) {
	var tellers sync.WaitGroup
	var earlier []chan struct{}
	round, warned := make(chan struct{}), map[*node.Peer]bool{}
	for g, barrier := range broken {
		if g.told != 0 && g.told <= barrier {
			delete(broken, g)
			continue
		}
		if g.round != nil {
			earlier = append(earlier, g.round)
		}
		payload := g.encode(barrier, 0)
		for _, peer := range g.audience(warned) {
			tellers.Go(func() {
				for worthRetrying(peer, tell(peer, payload)) {
					time.Sleep(retryInterval)
				}
			})
		}
		g.told, g.round = barrier, round
	}
	if len(broken) == 0 {
		return
	}
	answered := make(chan struct{})
	go func() {
		tellers.Wait()
		close(answered)
	}()
	go func() {
		select {
		case <-answered:
		case <-time.After(tellingTime):
		}
		for _, before := range earlier {
			<-before
		}
		// The watchful come last, so that their error finds the others broken.
		for _, watchful := range [...]bool{false, true} {
			for g, barrier := range broken {
				if g.Watchful == watchful {
					g.failing.Store(barrier)
					g.Owner.Interrupt()
				}
			}
		}
		close(round)
	}()
}

// audience returns whom to tell. News of a death blames it in all of the hearer's groups, so
// warned has those that another group tells of it. With many windows, that saves most messages.
func (g *Group) audience(warned map[*node.Peer]bool) (peers []*node.Peer) {
	size, own := len(g.members), slices.Index(g.members, g.tracker.node.Self)
	for distance := 1; distance < size; distance++ {
		rank := (own + distance) % size
		peer := g.members[rank]
		if peer == nil {
			continue
		}
		neighbour := bits.OnesCount(uint(distance)) == 1 || bits.OnesCount(uint(size-distance)) == 1 || g.Owner.IsPartner(rank)
		if neighbour || g.Watchful && g.told == 0 && !warned[peer] && peer.Connected() {
			peers = append(peers, peer)
			warned[peer] = warned[peer] || g.Watchful && g.dead != nobody
		}
	}
	return peers
}

// worthRetrying leaves out a peer beyond a cut link, which will find that for itself.
func worthRetrying(peer *node.Peer, err error) bool {
	return err != nil && !peer.Ended() && (peer.Local() || errors.Is(err, syscall.EMFILE))
}

// tell fails only if it cannot connect. A peer that is lost, or has no groups, need not know.
func tell(peer *node.Peer, payload []byte) error {
	link, err := peer.Connect()
	if err == nil {
		_ = link.Agent.Do(new(wire.Call), wire.Header{Kind: wire.Lost, Object: wire.LossObject}, payload)
	}
	return err
}

// BreakEverywhere follows Break. It returns once calls fail on every member that can be
// reached, and their agents have served all that this rank has sent before.
func (g *Group) BreakEverywhere(barrier uint64) {
	var tellers sync.WaitGroup
	defer tellers.Wait()
	g.tracker.mu.Lock()
	defer g.tracker.mu.Unlock()
	payload := g.encode(barrier, 1)
	for _, peer := range g.members {
		if peer != g.tracker.node.Self {
			tellers.Go(func() { _ = tell(peer, payload) })
		}
	}
}

func (g *Group) encode(barrier uint64, answerLate uint8) []byte {
	cause := g.First()
	m := message{Group: g.ID, Barrier: barrier, Blamed: int64(cause.Rank), Dead: int32(g.dead), AnswerLate: answerLate}
	if HasQuit(cause) {
		m.Quit, m.Code = 1, rmaerr.Code(cause)
	}
	return append(wire.Bytes(&m), cause.Cause.Error()...)
}

// Serve implements node.Object.
func (t *Tracker) Serve(from *node.Peer, request *wire.Request) error {
	if request.Kind != wire.Lost {
		return request.ErrUnknown()
	}
	var m message
	if err := request.Read(wire.Bytes(&m)); err != nil {
		return err
	}
	text := make([]byte, request.Len())
	if err := request.Read(text); err != nil {
		return err
	}
	cause := from.Relay(int(m.Blamed), string(text))
	if m.Quit != 0 {
		cause.Cause = quitting{rmaerr.Decode(m.Code, cause.Cause.Error())}
	}
	round := t.receive(news{from, m.Group, report{cause, int(m.Dead), max(m.Barrier, 1)}})
	if round == nil || m.AnswerLate == 0 {
		request.Reply().Status(nil)
		return nil
	}
	request.Reply().Later(func() error {
		<-round
		return nil
	})
	return nil
}

func (t *Tracker) receive(n news) (round <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if g := t.groups[n.group]; g != nil {
		return t.hear(g, n)
	}
	if t.expected > 0 {
		t.early = append(t.early, n)
	}
	return nil
}

// hear is learn for news. What it says of a death counts beyond the group only if it comes from this job.
func (t *Tracker) hear(g *Group, n news) (round <-chan struct{}) {
	if !slices.Contains(g.members, n.from) {
		return nil
	}
	if uint(n.dead) >= uint(len(g.members)) || g.members[n.dead] == nil || g.members[n.dead] == t.node.Self || n.from.Met() {
		n.dead = nobody
	}
	return t.learn(g, n.report)
}
