package node

import (
	"errors"
	"sync"
)

// A process of another job is known for as long as it lives or anything holds it. So one
// that comes again finds its connections open, and the two never have to agree on parting.

// otherJob is what a Peer has if it was met at a name. Node.mu guards what changes.
type otherJob struct {
	name string // for errors

	holds     int
	forgotten bool
	atEnd     []func()
}

// Meet admits and holds a process that may be of another job. rank and name are for messages.
func (n *Node) Meet(e Endpoint, rank int32, name string) (*Peer, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.peers[e.Key]
	if p == nil {
		e.Rank = rank
		p = n.addPeer(e, &otherJob{name: name})
	}
	if err := p.Err(); err != nil {
		return nil, err
	}
	if p.met != nil {
		n.countHolds(p, 1)
	}
	return p, nil
}

// Met reports whether the peer belongs to another job.
func (p *Peer) Met() bool { return p.met != nil }

// Serial numbers the peers from zero, and never twice alike.
func (p *Peer) Serial() int { return p.serial }

// Hold keeps the peer's memory mapped until Release, even if it dies. The caller must
// know it to be held already. A peer of this job stays for good in any case.
func (p *Peer) Hold() { p.changeHolds(1) }

// Release undoes Hold. Both ignore a nil Peer.
func (p *Peer) Release() { p.changeHolds(-1) }

// AtEnd has drop called when the peer is forgotten, before its memory is unmapped.
func (p *Peer) AtEnd(drop func()) {
	if p.met != nil {
		p.node.mu.Lock()
		defer p.node.mu.Unlock()
		p.met.atEnd = append(p.met.atEnd, drop)
	}
}

func (p *Peer) changeHolds(change int) {
	if p != nil && p.met != nil {
		p.node.mu.Lock()
		defer p.node.mu.Unlock()
		p.node.countHolds(p, change)
	}
}

func (n *Node) countHolds(p *Peer, change int) {
	if p.met.forgotten {
		return
	}
	defer n.chooseSpin()
	if p.met.holds += change; p.met.holds > 0 {
		if n.inUse == nil {
			n.inUse = map[*Peer]bool{}
		}
		n.inUse[p] = true
		return
	}
	delete(n.inUse, p)
	if p.Err() != nil || p.loseIfUnconnected() {
		p.met.forgotten = true
		delete(n.peers, p.Key)
		go p.forget() // the caller may be in Connect
	}
}

// loseIfUnconnected is for a meeting that has failed early: nothing would tell of that peer's end.
func (p *Peer) loseIfUnconnected() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inbound != nil || p.Linked() || p.cause != nil {
		return false
	}
	p.cause = p.Died(errors.New("the meeting has failed"))
	p.lost.Store(p.cause)
	close(p.whenLost)
	return true
}

// forget gives back all that this process has of the peer's, or for it.
func (p *Peer) forget() {
	p.node.mu.Lock()
	drops := p.met.atEnd
	p.node.mu.Unlock()
	for _, drop := range drops {
		drop()
	}
	p.dialing.Lock()
	if link := p.link.Load(); link != nil {
		link.close()
	}
	p.dialing.Unlock()

	p.admitting.Lock()
	defer p.admitting.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clientID != 0 {
		p.node.client.Arena.MarkDead(p.clientID)
		p.node.vacant.add(p.clientID)
		p.clientID = 0
	}
}

// vacancies are the arena's clients that have been forgotten.
type vacancies struct {
	sync.Mutex
	ids []uint32
}

func (v *vacancies) add(id uint32) {
	v.Lock()
	defer v.Unlock()
	v.ids = append(v.ids, id)
}

func (n *Node) newClient() (uint32, error) {
	v := &n.vacant
	v.Lock()
	defer v.Unlock()
	last := len(v.ids) - 1
	if last < 0 {
		return n.client.Arena.Admit()
	}
	id := n.client.Arena.Replace(v.ids[last])
	v.ids = v.ids[:last]
	return id, nil
}
