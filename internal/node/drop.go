package node

import (
	"sync"
	"time"

	"github.com/shmrma/shmrma/internal/wire"
	"github.com/shmrma/shmrma/shm"
)

// dropPatience keeps a node-mate that is stopped from holding up a release, which is then retried.
const dropPatience = time.Second

// askToDrop has the node-mates take some of this process's pages out of their
// page tables, where they hide from a test whether a device holds them.
func (n *Node) askToDrop(segment *shm.Segment, start, end uintptr) {
	header := wire.Header{Kind: wire.DropPages, Args: [3]uint64{uint64(n.Offer(segment)), uint64(start), uint64(end)}}
	var asked sync.WaitGroup
	for _, p := range n.callers() {
		if !p.dropping.CompareAndSwap(false, true) {
			continue // It has yet to answer the last request.
		}
		asked.Go(func() {
			defer p.dropping.Store(false)
			if link, err := p.Connect(); err == nil {
				_ = link.Agent.Do(new(wire.Call), header, nil) // A lost peer maps nothing.
			}
		})
	}
	answered := make(chan struct{})
	go func() {
		asked.Wait()
		close(answered)
	}()
	select {
	case <-answered:
	case <-time.After(dropPatience):
	}
}

// callers returns the node-mates that are connected to the agent, and so have its segments.
func (n *Node) callers() (peers []*Peer) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.peers {
		p.mu.Lock()
		if p.inbound != nil && p.Local() {
			peers = append(peers, p)
		}
		p.mu.Unlock()
	}
	return peers
}

func (p *Peer) serveDrop(request *wire.Request) {
	if link := p.link.Load(); link != nil && p.Local() {
		if mapper := link.known(SegmentID(request.Args[0])); mapper != nil {
			mapper.DropPages(request.Args[1], request.Args[2])
		}
	}
	request.Reply().Status(nil)
}
