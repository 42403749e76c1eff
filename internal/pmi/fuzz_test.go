package pmi

import (
	"errors"
	"io"
	"strings"
	"testing"
)

// scripted is a socket whose other end says fixed words.
type scripted struct {
	io.Reader
	strings.Builder
}

func (*scripted) Close() error { return nil }

func FuzzServer(f *testing.F) {
	f.Add("cmd=init pmi_version=1\ncmd=put key=k value=v\ncmd=barrier_in\ncmd=get key=k\ncmd=finalize\n")
	f.Add("cmd=get key=\r\n\n= ==\ncmd=barrier_in cmd=spawn")
	f.Add(strings.Repeat("x", maxLine+1))
	f.Fuzz(func(t *testing.T, requests string) {
		socket := &scripted{Reader: strings.NewReader(requests)}
		NewServer(1).Serve(0, socket)
		asked := 0
		for lines := newScanner(strings.NewReader(requests)); lines.Scan(); {
			asked++
		}
		if replies := socket.String(); strings.Count(replies, "\n") != asked || strings.Count("\n"+replies, "\ncmd=") != asked {
			t.Errorf("%d requests were answered by %q", asked, replies)
		}
	})
}

func FuzzClient(f *testing.F) {
	const greeting = "cmd=response_to_init rc=0\ncmd=my_kvsname kvsname=job\n"
	f.Add(greeting + "cmd=put_result\ncmd=barrier_out\ncmd=get_result rc=0 value=v\ncmd=finalize_ack\n")
	f.Add(greeting + "cmd=put_result rc=-1 msg=full\ncmd=barrier_out rc=-1 gone=3\ngone=99999999999999999999")
	f.Add(strings.Repeat("x", maxLine+1))
	f.Fuzz(func(t *testing.T, replies string) {
		c, err := NewClient(&scripted{Reader: strings.NewReader(replies)})
		outcomes := []error{err}
		if err == nil {
			put, barrier := c.Put("k", "v"), c.Barrier()
			value, get := c.Get("k")
			if !strings.Contains(replies, value) || barrier == nil && !strings.Contains(replies, "cmd=barrier_out") {
				t.Errorf("got the value %q, and from the barrier %v", value, barrier)
			}
			outcomes = append(outcomes, put, barrier, get, c.Close())
		}
		for _, err := range outcomes {
			if _, gone := errors.AsType[*GoneError](err); err != nil && !gone && !errors.Is(err, ErrLauncher) {
				t.Errorf("got %v", err)
			}
		}
	})
}
