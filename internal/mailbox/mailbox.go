// Package mailbox carries tagged messages between processes, for collectives.
//
// A small message to a node-mate goes through a ring in the receiver's heap. Any
// other goes to the receiver's agent, which keeps it until it is asked for. So
// a send never waits for the receiver's program, and the caller must bound how
// far it runs ahead. Messages are matched by tag alone, and their order is free.
package mailbox

import (
	"errors"
	"maps"
	"sync"
	"unsafe"

	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
)

const (
	largestInRing = ringBytes / 2
	pieceBytes    = 256 << 10 // of a message to an agent
)

// A Tag tells a message from all others between the same two processes.
type Tag struct{ Channel, Sequence uint64 }

// A Note is a few numbers that travel with a message.
type Note [5]uint64

// A key names one piece of a message.
type key struct {
	Tag
	Offset int
}

type envelope struct {
	key
	Length int // of the whole message
	Note   Note
}

type piece struct {
	envelope
	data []byte
}

// A Link is this process's end of the traffic with one peer. It is safe for concurrent use.
type Link struct {
	node       *node.Node
	peer       *node.Peer
	in         *ring  // nil if the peer is on another node, or memory ran out
	ringOffset uint64 // of in, in the heap

	writing sync.Mutex
	out     ringWriter // its ring is nil until the peer offers one

	offering sync.Mutex
	offered  bool

	mu         sync.Mutex
	changed    sync.Cond // stands in for the bell where there is no ring
	changes    uint64
	early      map[key]piece
	halfClosed map[uint64]bool // channels that just one side has closed
}

// A Mailbox is a process's links. It must be open before any peer sends.
type Mailbox struct {
	node *node.Node

	mu    sync.Mutex
	links map[*node.Peer]*Link
}

// On returns a node's Mailbox, and opens it on first use.
func On(n *node.Node) *Mailbox {
	return node.OpenOnce(n, wire.MailboxObject, func(n *node.Node) *Mailbox { return &Mailbox{node: n, links: map[*node.Peer]*Link{}} })
}

// With returns the link with a peer other than this process.
func (m *Mailbox) With(peer *node.Peer) *Link {
	m.mu.Lock()
	defer m.mu.Unlock()
	if l := m.links[peer]; l != nil {
		return l
	}
	l := &Link{node: m.node, peer: peer, early: map[key]piece{}, halfClosed: map[uint64]bool{}}
	l.changed.L = &l.mu
	var block heap.Block
	if peer.Local() {
		block, _ = m.node.Heap.Alloc(int(unsafe.Sizeof(ring{}))) // messages can do without a ring
		l.in, l.ringOffset = (*ring)(block.Pointer), block.Offset
	}
	m.links[peer] = l
	peer.AtEnd(func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.links, peer)
		m.node.Heap.Free(block)
	})
	return l
}

// Interrupt makes every receive that waits consult its Limit.
func (m *Mailbox) Interrupt() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, l := range m.links {
		l.wake()
	}
}

// PeerLost implements node.LossWatcher.
func (m *Mailbox) PeerLost(peer *node.Peer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if l := m.links[peer]; l != nil {
		l.wake()
	}
}

// An Outbox remembers the messages that agents have yet to acknowledge.
type Outbox struct{ receipts []*wire.Call }

// Send sends a message, after which data may be reused. It fails only if the peer
// cannot be connected to: one that ends later may well have had the message.
func (o *Outbox) Send(l *Link, tag Tag, note Note, data []byte) error {
	e := envelope{key{tag, 0}, len(data), note}
	if l.sendByRing(&e, data) {
		return nil
	}
	return o.sendToAgent(l, e, data)
}

func (l *Link) sendByRing(e *envelope, data []byte) (sent bool) {
	if len(data) > largestInRing {
		return false
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.out.ring != nil && l.out.put(e, data)
}

func (o *Outbox) sendToAgent(l *Link, e envelope, data []byte) error {
	connection, err := l.peer.Connect()
	if err != nil {
		return l.explain(e.Channel, err)
	}
	h := wire.Header{Kind: wire.Message, Object: wire.MailboxObject}
	for ; len(data)-e.Offset > pieceBytes; e.Offset += pieceBytes {
		_ = connection.Agent.Post(h, wire.Bytes(&e), data[e.Offset:][:pieceBytes])
	}
	receipt := new(wire.Call)
	if connection.Agent.Start(receipt, h, wire.Bytes(&e), data[e.Offset:]) == nil && connection.Agent.Push() == nil {
		o.receipts = append(o.receipts, receipt)
	}
	return nil
}

// Settle waits until every message has arrived or its receiver is lost. After
// that, the sender may exit: closing a TCP socket can discard what is in flight.
func (o *Outbox) Settle() {
	for _, receipt := range o.receipts {
		<-receipt.Done()
	}
	clear(o.receipts)
	o.receipts = o.receipts[:0]
}

// A Limit says why a receive should stop waiting, if it should. A change takes effect at Mailbox.Interrupt.
type Limit interface{ Err() error }

// Receive waits for a message, and copies as much of it as fits. It fails only at the limit,
// or if the message can no longer come. So a peer may exit as soon as it has settled.
func (l *Link) Receive(tag Tag, into []byte, limit Limit) (Note, error) {
	for offset := 0; ; {
		e, length, err := l.await(key{tag, offset}, into[min(offset, len(into)):], limit)
		if offset += length; err != nil || offset >= e.Length {
			return e.Note, err
		}
	}
}

func (l *Link) await(k key, into []byte, limit Limit) (envelope, int, error) {
	// The last look follows the failure, for a peer that sent and then ended.
	for err := l.offer(); ; {
		seen := l.news()
		reached := limit.Err()
		e, length, found, closed := l.look(k, into)
		switch {
		case found:
			return e, length, nil
		case reached != nil:
			return e, 0, reached
		case closed:
			return e, 0, l.peer.Blame(errClosed)
		case err != nil:
			return e, 0, err
		}
		err = l.awaitNews(seen)
	}
}

var errClosed = errors.New("it has freed the communicator")

// news returns a count that rises whenever a look might find something new.
func (l *Link) news() uint64 {
	if l.in != nil {
		return l.in.Bell.Load()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.changes
}

// A queue has jobs for a thread that spins. A process has one from its first window on.
type queue interface{ RunJobs() (wanted, served bool) }

// awaitNews parks the goroutine if only the agent can bring news. Its thread
// then polls the network, where one asleep on a futex would have to be woken.
func (l *Link) awaitNews(seen uint64) error {
	if l.in != nil {
		watch := wait.Watch{Check: l.peer.Err}
		if q, open := l.node.Object(wire.QueueObject).(queue); open {
			watch.Jobs = q.RunJobs
		}
		return l.in.Bell.Await(seen+1, watch)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.changes == seen {
		if err := l.peer.Err(); err != nil {
			return err
		}
		l.changed.Wait()
	}
	return nil
}

// change is how the agent brings news.
func (l *Link) change(apply func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	apply()
	l.changes++
	l.changed.Broadcast()
	if l.in != nil {
		l.in.Bell.Add(1)
	}
}

func (l *Link) wake() { l.change(func() {}) }

// look takes a piece if it has arrived, and sets aside those ahead of it in the ring.
func (l *Link) look(k key, into []byte) (e envelope, length int, found, closed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p, ok := l.early[k]; ok {
		delete(l.early, k)
		copy(into, p.data)
		return p.envelope, len(p.data), true, false
	}
	for l.in != nil && l.in.peek(&e) {
		if e.key == k {
			l.in.take(e.Length, into)
			return e, e.Length, true, false
		}
		l.setAside(e)
	}
	return envelope{}, 0, false, l.halfClosed[k.Channel]
}

// setAside moves the ring's oldest record to early.
func (l *Link) setAside(e envelope) {
	p := piece{e, make([]byte, e.Length)}
	l.in.take(e.Length, p.data)
	l.early[e.key] = p
}

// explain prefers the reason that the peer gave before it ended.
func (l *Link) explain(channel uint64, err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.halfClosed[channel] {
		return l.peer.Blame(errClosed)
	}
	return err
}

// Forget drops what a failed collective has left on a channel.
func (l *Link) Forget(channel uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forget(channel)
}

func (l *Link) forget(channel uint64) {
	for e := (envelope{}); l.in != nil && l.in.peek(&e); {
		l.setAside(e)
	}
	maps.DeleteFunc(l.early, func(k key, _ piece) bool { return k.Channel == channel })
}
