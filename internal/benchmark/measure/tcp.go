package measure

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/wire"
	"github.com/shmrma/shmrma/osc"
)

const streamSize = 4 << 20

// TCP times the tcp route, taking turns with a bare connection between the same addresses.
func (s *Session) TCP() error {
	s.expect(2)
	return s.inPair(func(pair *comm.Comm) error {
		w, err := openWindow[uint64](pair, Allocate, streamSize/8)
		if err != nil {
			return err
		}
		route, err := w.Route(1 - pair.Rank())
		if err != nil {
			return err
		}
		if route.Name != settings.TCP.String() {
			return fmt.Errorf("the first and the last rank share a node, and use the %s route; put them on two nodes, or set SHMRMA_ROUTES=tcp", route.Name)
		}
		conn, err := connect(pair)
		if err != nil {
			return fmt.Errorf("bare connection: %w", err)
		}
		defer conn.Close()
		l := link{window: w, conn: conn}
		return steps(
			func() error { return s.compareWithBare("put_8B", 8, l, link.putsAndFlushes, link.roundTrips) },
			func() error { return s.compareWithBare("put_4MiB", streamSize, l, link.puts, link.stream) },
			w.close,
		)
	})
}

func (s *Session) compareWithBare(name string, size int, l link, ours, bare func(link, int) error) error {
	l.data = make([]uint64, size/8)
	clear(l.memory)
	trials := []Trial{{Name: name, ask: l.asker(target)}, {Name: "bare", Loop: func(n int) error { return bare(l, n) }}}
	if l.Rank() == origin {
		fillWords(l.data)
		trials[0].Loop = func(n int) error { return ours(l, n) }
	}
	samples, err := l.measure(s, lockAllEpoch, trials...)
	if err == nil {
		err = s.verify(l.comm, patterned(l.data, 0, 1) && (l.Rank() == origin || patterned(l.memory[:size/8], 0, 1)))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	result := Result{Name: name, Bytes: size, Sample: samples[0], Reference: samples[1].Nanoseconds, references: samples[1].Batches}
	result.Reason = "" // this route was asked for
	s.add(result.withRate(samples[0], size))
	return nil
}

// A link is two ways of moving data from the origin to the target.
type link struct {
	window[uint64]
	conn net.Conn
	data []uint64
}

func (l link) putsAndFlushes(n int) error { return putAndFlush(l.Window, l.data, 0, n) }

func (l link) puts(n int) error {
	for range n {
		if err := osc.Put(l.Window, l.data, target, 0); err != nil {
			return err
		}
	}
	return l.Flush(target)
}

func (l link) roundTrips(n int) error {
	data, sends := wire.SliceBytes(l.data), l.Rank() == origin
	for i := range 2 * n {
		if err := l.move(data, sends == (i%2 == 0)); err != nil {
			return err
		}
	}
	return nil
}

// stream ends with a reply, as the puts end with a flush.
func (l link) stream(n int) error {
	data, sends := wire.SliceBytes(l.data), l.Rank() == origin
	for range n {
		if err := l.move(data, sends); err != nil {
			return err
		}
	}
	return l.move(data[:1], !sends)
}

func (l link) move(data []byte, send bool) (err error) {
	if send {
		_, err = l.conn.Write(data)
	} else {
		_, err = io.ReadFull(l.conn, data)
	}
	return err
}

// connect joins the pair at the first of the target's addresses that works, which is the engine's rule.
func connect(pair *comm.Comm) (net.Conn, error) {
	own, err := node.Running().Listen()
	if err != nil {
		return nil, err
	}
	addresses, err := gather(pair, own)
	if err != nil {
		return nil, err
	}
	var first error
	for _, ip := range addresses[target].IPs[:addresses[target].Count] {
		conn, refusal := connectAt(pair, netip.AddrFrom16(ip).Unmap())
		failures := 0
		if refusal != nil {
			failures = 1
		}
		if failures, err = reduce(pair, failures, atomics.Sum); err != nil || failures == 0 {
			return conn, err
		}
		if conn != nil {
			conn.Close()
		}
		first = cmp.Or(first, refusal)
	}
	return nil, cmp.Or(first, errors.New("the other rank could not connect"))
}

// An invitation tells the origin where to connect, and what the target will say first.
type invitation struct {
	Port     uint16
	Greeting [16]byte
}

func connectAt(pair *comm.Comm, ip netip.Addr) (net.Conn, error) {
	var (
		invited  invitation
		listener *net.TCPListener
		conn     net.Conn
		err      error
	)
	if pair.Rank() == target {
		if listener, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, 0))); err == nil {
			defer listener.Close()
			invited.Port = uint16(listener.Addr().(*net.TCPAddr).Port)
			rand.Read(invited.Greeting[:])
		}
	}
	if err := cmp.Or(err, pair.Bcast(wire.Bytes(&invited), target)); err != nil || invited.Port == 0 {
		return nil, cmp.Or(err, fmt.Errorf("the other rank cannot listen at %v", ip))
	}
	deadline := time.Now().Add(node.Running().Settings.LinkTimeout)
	if pair.Rank() == target {
		if err := listener.SetDeadline(deadline); err != nil {
			return nil, err
		}
		if conn, err = listener.Accept(); err == nil {
			_, err = conn.Write(invited.Greeting[:])
		}
		return conn, err
	}
	if conn, err = (&net.Dialer{Deadline: deadline}).Dial("tcp", netip.AddrPortFrom(ip, invited.Port).String()); err != nil {
		return nil, err
	}
	heard := make([]byte, len(invited.Greeting))
	err = conn.SetReadDeadline(deadline)
	if err == nil {
		_, err = io.ReadFull(conn, heard)
	}
	if err == nil && !bytes.Equal(heard, invited.Greeting[:]) {
		err = fmt.Errorf("another process answers at %v", conn.RemoteAddr())
	}
	return conn, cmp.Or(err, conn.SetReadDeadline(time.Time{}))
}
