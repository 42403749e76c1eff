// Package meeting lets processes of different jobs admit each other at a name.
//
// The name is an abstract Unix socket, which goes with its listener however that ends.
// Each process first asks the kernel for the other's user, and tells a stranger nothing. Then:
//
//  1. The listener sends a greeting.
//  2. The dialer admits it, and answers with its own.
//  3. The listener admits the dialer and connects to its agent, so that each will notice the other's end.
//  4. When Accept is called, the listener sends an outcome.
//
// A dialer gives up by shutting its socket for reading. The kernel then either has
// the outcome for it, or fails the listener's write, so both meet or neither does.
package meeting

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/wire"
)

// Errors of a meeting. Package comm documents them for users.
var (
	ErrNameInUse  = errors.New("the name is in use")
	ErrPermission = os.ErrPermission
)

// A Meeting is two processes that have admitted each other. The other may tell of a loss at
// once, so the node's loss.Tracker expects a group, until the caller has opened it and calls EndExpect.
type Meeting struct {
	Peer *node.Peer // which is held for the caller
	ID   uint64     // random, and equal on both sides
}

// The ranks of a meeting.
const (
	ListenerRank = iota
	DialerRank
)

type greeting struct {
	Endpoint node.Endpoint // nothing but the version, if Refused
	ID       uint64
	Refused  uint64
}

// The outcomes. The text of an error follows failed.
const (
	accepted byte = iota
	failed
)

const longestName = 96 // so that it fits a socket's address

// A place is a name, and the users besides this process's that are welcome there.
type place struct {
	name  string
	users []int
}

func newPlace(n *node.Node, name string, users []int) (place, error) {
	if n.Settings.Routes == 1<<settings.TCP {
		return place{}, rmaerr.New(rmaerr.ErrNoRoute, "programs meet on one node, and SHMRMA_ROUTES allows only tcp")
	}
	if name == "" || len(name) > longestName || strings.ContainsRune(name, 0) {
		return place{}, rmaerr.New(rmaerr.ErrArgument, "the name %q; a name has 1 to %d bytes, none of them zero", name, longestName)
	}
	for _, user := range users {
		if uint(user) >= 1<<32-1 {
			return place{}, rmaerr.New(rmaerr.ErrArgument, "%d is not a user ID", user)
		}
	}
	return place{name, slices.Clone(users)}, nil
}

func (p place) address() *net.UnixAddr { return &net.UnixAddr{Net: "unix", Name: "@shmrma:" + p.name} }

// identify returns what errors call the other end, unless its user is not welcome.
func (p place) identify(conn *net.UnixConn) (string, error) {
	credentials, err := node.CredentialsOf(conn)
	if err != nil {
		return "", rmaerr.New(rmaerr.ErrResources, "%w", err)
	}
	user := int(credentials.Uid)
	if user != os.Geteuid() && !slices.Contains(p.users, user) {
		return "", rmaerr.New(ErrPermission, "the process at %q belongs to user %d, and this one to user %d; each must list the other's", p.name, user, os.Geteuid())
	}
	if standsForUnmapped(user) {
		return "", rmaerr.New(ErrPermission, "the process at %q may belong to any user that this user namespace does not map", p.name)
	}
	if credentials.Pid == 0 {
		return fmt.Sprintf("a process of another PID namespace, met at %q", p.name), nil
	}
	return fmt.Sprintf("process %d, met at %q", credentials.Pid, p.name), nil
}

// standsForUnmapped reports whether the kernel gives this ID for users that have none here.
func standsForUnmapped(user int) bool {
	overflow, err := os.ReadFile("/proc/sys/kernel/overflowuid")
	if err != nil {
		overflow = []byte("65534")
	}
	if strings.TrimSpace(string(overflow)) != strconv.Itoa(user) {
		return false
	}
	mapped, err := os.ReadFile("/proc/self/uid_map") // a kernel without namespaces has none
	return err == nil && !slices.Equal(strings.Fields(string(mapped)), []string{"0", "0", "4294967295"})
}

// readGreeting checks the version first, since another's greeting may be shorter.
func readGreeting(conn io.Reader) (g greeting, err error) {
	version := wire.Bytes(&g.Endpoint.Version)
	if _, err := io.ReadFull(conn, version); err != nil {
		return g, err
	}
	if err := wire.CheckVersion(g.Endpoint.Version); err != nil {
		return g, err
	}
	_, err = io.ReadFull(conn, wire.Bytes(&g)[len(version):])
	return g, err
}
