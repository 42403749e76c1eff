package comm

import (
	"slices"
	"strings"

	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/stall"
	"github.com/shmrma/shmrma/internal/wire"
)

// No collective ends before all its ranks have begun it. A Stalled request has a channel and the number
// of collectives that the sender has begun on it. The reply's first argument is 1 if the receiver's
// only goroutine is in a later one.

func init() {
	stall.SetProbe(waitsForThisRank)
	node.Handle(wire.Stalled, func(_ *node.Peer, request *wire.Request) error {
		var answer [3]uint64
		for _, s := range enrolled() {
			if s.channel == request.Object && s.underway.Load() > request.Args[0] &&
				strings.Contains(stall.SoleStack(), "/comm.(*communicator).run(") {
				answer[0] = 1
			}
		}
		request.Reply().Data(answer, nil)
		return nil
	})
}

func waitsForThisRank(peer *node.Peer) bool {
	for _, s := range enrolled() {
		if !slices.Contains(s.group.members, memberOf(peer)) {
			continue
		}
		link, err := peer.Connect()
		if err != nil {
			return false
		}
		var call wire.Call
		header := wire.Header{Kind: wire.Stalled, Object: s.channel, Args: [3]uint64{s.begun.Load()}}
		if link.Agent.Do(&call, header, nil) == nil && call.Args[0] == 1 {
			return true
		}
	}
	return false
}

func enrolled() (communicators []*communicator) {
	unfreed.Lock()
	defer unfreed.Unlock()
	for s := range unfreed.communicators {
		communicators = append(communicators, s)
	}
	return communicators
}
