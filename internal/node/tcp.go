package node

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
)

// Address is where a process's agent listens for other nodes. Its wire form is wire.Bytes.
type Address struct {
	Port  uint16
	Count uint16
	IPs   [8][16]byte // tried in order
}

const headStart = 250 * time.Millisecond

// The kernel probes an idle link, and gives up on it after TCP_USER_TIMEOUT. It
// answers probes itself, so a busy or frozen peer does not count as silent.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 127}

func (n *Node) limitSilence(_, _ string, conn syscall.RawConn) (err error) {
	milliseconds := max(1, int(n.Settings.LinkTimeout.Milliseconds()))
	return errors.Join(conn.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, milliseconds)
	}), err)
}

// setApart makes a Host of its own, for a process that takes TCP even to its node-mates.
// The first half still names the machine.
func (h *Host) setApart() { rand.Read(h[len(h)/2:]) }

func (h Host) sharesLoopback(other Host) bool { return bytes.Equal(h[:len(h)/2], other[:len(h)/2]) }

func (n *Node) hasDistantPeer() bool {
	for _, p := range n.peers {
		if !p.Host.sharesLoopback(n.Endpoint.Host) {
			return true
		}
	}
	return false
}

// Listen returns a TCP port that all peers admitted so far can reach. That is on loopback until one
// is on another machine. Earlier ports stay open. Only SHMRMA_ROUTES=tcp makes a job on one node call it.
func (n *Node) Listen() (Address, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	distant := n.hasDistantPeer()
	if n.address != nil && (n.listensWidely || !distant) {
		return *n.address, nil
	}
	if err := n.Permit(settings.TCP); err != nil {
		return Address{}, rmaerr.New(rmaerr.ErrNoRoute, "the job spans nodes, and %w", err)
	}
	ips, err := ownIPs(n.Settings.Interface)
	if err != nil {
		return Address{}, rmaerr.New(rmaerr.ErrNoRoute, "%w", err)
	}
	host := ""
	if !distant {
		ips = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	if !distant || n.Settings.Interface != "" {
		ips, host = ips[:1], ips[0].String()
	}
	config := net.ListenConfig{Control: n.limitSilence, KeepAliveConfig: keepAlive}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return Address{}, rmaerr.New(rmaerr.ErrResources, "%w", err)
	}
	address := Address{Port: uint16(listener.Addr().(*net.TCPAddr).Port)}
	for _, ip := range ips[:min(len(ips), len(address.IPs))] {
		address.IPs[address.Count] = ip.As16()
		address.Count++
	}
	n.address, n.listensWidely = &address, distant
	n.listen(listener)
	return address, nil
}

// ownIPs lists the addresses of the named interface, or of all that are up.
// Loopback leads a peer to its own host, so it counts only where there is nothing else.
func ownIPs(name string) ([]netip.Addr, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var routable, loopback []netip.Addr
	var names []string
	for _, candidate := range interfaces {
		names = append(names, candidate.Name)
		if candidate.Flags&net.FlagUp == 0 || name != "" && name != candidate.Name {
			continue
		}
		addresses, err := candidate.Addrs()
		if err != nil {
			return nil, err
		}
		for _, address := range addresses {
			prefix, _ := netip.ParsePrefix(address.String())
			if ip := prefix.Addr(); ip.IsLoopback() {
				loopback = append(loopback, ip)
			} else if ip.IsGlobalUnicast() {
				routable = append(routable, ip)
			}
		}
	}
	if len(routable) > 0 {
		return routable, nil
	}
	if len(loopback) == 0 {
		return nil, fmt.Errorf("no network address with SHMRMA_INTERFACE=%q; this host has the interfaces %v", name, names)
	}
	return loopback, nil
}

// dialTCP takes the first address behind which the right process answers. Each has
// a head start on the next, so one that swallows packets delays the rest only that long.
func (p *Peer) dialTCP() (net.Conn, error) {
	address := p.address.Load()
	if address == nil || address.Count == 0 {
		return nil, errors.New("its address is unknown")
	}
	ips := address.IPs[:min(int(address.Count), len(address.IPs))]
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	proved, failed := make(chan net.Conn), make(chan error, len(ips))
	var failures []error
	for started := 0; len(failures) < len(ips); {
		var next <-chan time.Time
		if started < len(ips) {
			go p.try(ctx, netip.AddrPortFrom(netip.AddrFrom16(ips[started]).Unmap(), address.Port), proved, failed)
			started, next = started+1, time.After(headStart)
		}
		select {
		case conn := <-proved:
			return conn, nil
		case err := <-failed:
			failures = append(failures, err)
		case <-next:
		}
	}
	// An address that every host has, such as a container bridge's, refuses
	// whether or not the peer lives. Silence on another says more.
	return nil, failures[max(0, slices.IndexFunc(failures, unreachable))]
}

func (p *Peer) try(ctx context.Context, address netip.AddrPort, proved chan<- net.Conn, failed chan<- error) {
	dialer := net.Dialer{Timeout: p.node.Settings.LinkTimeout, Control: p.node.limitSilence, KeepAliveConfig: keepAlive}
	conn, err := dialer.DialContext(ctx, "tcp", address.String())
	if err != nil {
		if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
			err = fmt.Errorf("dial tcp %v: %w", address, syscall.ETIMEDOUT)
		}
		failed <- err
		return
	}
	keep := context.AfterFunc(ctx, func() { p.node.sockets.close(conn) })
	err = p.introduce(conn)
	if !keep() || err != nil {
		p.node.sockets.close(conn)
		failed <- cmp.Or(err, ctx.Err())
		return
	}
	select {
	case proved <- conn:
	case <-ctx.Done():
		p.node.sockets.close(conn)
	}
}

// unreachable reports whether the network, rather than the peer, has failed.
func unreachable(err error) bool {
	return isAny(err, syscall.ETIMEDOUT, syscall.EHOSTUNREACH, syscall.ENETUNREACH)
}
