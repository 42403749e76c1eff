package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/fault"
	"github.com/shmrma/shmrma/internal/settings"
)

// Address is where a process's agent listens for other nodes. Its wire form is wire.Bytes.
type Address struct {
	Port  uint16
	Count uint16
	IPs   [8][16]byte // tried in order
}

// The kernel probes an idle link, and gives up on it after TCP_USER_TIMEOUT. It
// answers probes itself, so a busy or frozen peer does not count as silent.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 127}

func (n *Node) limitSilence(_, _ string, conn syscall.RawConn) (err error) {
	milliseconds := max(1, int(n.Settings.LinkTimeout.Milliseconds()))
	return errors.Join(conn.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, milliseconds)
	}), err)
}

// Listen opens the TCP port, once. A job on one node never calls it.
func (n *Node) Listen() (Address, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.address != nil {
		return *n.address, nil
	}
	if err := n.Permit(settings.TCP); err != nil {
		return Address{}, fault.New(fault.ErrNoRoute, "the job spans nodes, and %w", err)
	}
	ips, err := ownIPs(n.Settings.Interface)
	if err != nil {
		return Address{}, fault.New(fault.ErrNoRoute, "%w", err)
	}
	host := ""
	if n.Settings.Interface != "" {
		ips, host = ips[:1], ips[0].String()
	}
	config := net.ListenConfig{Control: n.limitSilence, KeepAliveConfig: keepAlive}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return Address{}, fault.New(fault.ErrResources, "%w", err)
	}
	address := Address{Port: uint16(listener.Addr().(*net.TCPAddr).Port)}
	for _, ip := range ips[:min(len(ips), len(address.IPs))] {
		address.IPs[address.Count] = ip.As16()
		address.Count++
	}
	n.address = &address
	go n.accept(listener)
	return address, nil
}

// ownIPs lists the addresses of the named interface, or of all that are up, loopback last.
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
	if len(routable)+len(loopback) == 0 {
		return nil, fmt.Errorf("no network address with SHMRMA_INTERFACE=%q; this host has the interfaces %v", name, names)
	}
	return append(routable, loopback...), nil
}

// dialTCP takes the first address behind which the right process answers.
func (p *Peer) dialTCP() (net.Conn, error) {
	address := p.address.Load()
	if address == nil {
		return nil, errors.New("its address is unknown")
	}
	dialer := net.Dialer{Timeout: p.node.Settings.LinkTimeout, Control: p.node.limitSilence, KeepAliveConfig: keepAlive}
	var first error
	for _, ip := range address.IPs[:min(int(address.Count), len(address.IPs))] {
		conn, err := dialer.Dial("tcp", netip.AddrPortFrom(netip.AddrFrom16(ip).Unmap(), address.Port).String())
		if err == nil {
			err = p.introduce(conn, func() error { return nil })
		}
		if err == nil {
			return conn, nil
		}
		if first == nil {
			first = err
		}
	}
	if first == nil {
		first = errors.New("it has no address")
	}
	return nil, first
}
