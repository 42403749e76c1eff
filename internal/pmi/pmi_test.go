package pmi

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
)

func clients(t *testing.T, size int) []*Client {
	server := NewServer(size)
	all := make([]*Client, size)
	for rank := range all {
		ours, theirs := net.Pipe()
		go server.Serve(rank, theirs)
		t.Cleanup(func() { ours.Close() })
		var err error
		if all[rank], err = NewClient(ours); err != nil {
			t.Fatal(err)
		}
	}
	return all
}

func TestValuesAreVisibleAfterEachBarrier(t *testing.T) {
	var ranks sync.WaitGroup
	for rank, c := range clients(t, 5) {
		ranks.Go(func() {
			for round := range 20 {
				next := fmt.Sprint(round, "-", (rank+1)%5)
				own := fmt.Sprint(round, "-", rank)
				if err := errors.Join(c.Put(own, "v"+own), c.Barrier()); err != nil {
					t.Error(err)
				}
				if got, err := c.Get(next); got != "v"+next || err != nil {
					t.Errorf("Get(%s) = %q, %v", next, got, err)
				}
			}
			if err := c.Close(); err != nil {
				t.Error(err)
			}
		})
	}
	ranks.Wait()
}

func TestBarrierNamesTheRankThatEnded(t *testing.T) {
	for _, lastWords := range []string{"", "cmd=barrier_in\n", strings.Repeat("x", maxLine)} {
		all := clients(t, 3)
		results := make(chan error)
		go func() { results <- all[0].Barrier() }()
		if _, err := io.WriteString(all[1].socket, lastWords); err != nil {
			t.Fatal(err)
		}
		all[1].socket.Close()
		for _, err := range []error{<-results, all[2].Barrier()} {
			if gone, ok := errors.AsType[*GoneError](err); !ok || gone.Rank != 1 {
				t.Errorf("after %.20q: %v", lastWords, err)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	c := clients(t, 1)[0]
	_, absent := c.Get("absent")
	_, unknown := c.call("spawn", "spawn_result")
	for _, err := range []error{absent, unknown, c.Put("key", "secret\ncmd=finalize"), c.Put("key", strings.Repeat("secret", 200))} {
		if !errors.Is(err, ErrLauncher) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v", err)
		}
	}
	if err := c.Put("key", strings.Repeat("v", maxValue)); err != nil {
		t.Error(err)
	}
}
