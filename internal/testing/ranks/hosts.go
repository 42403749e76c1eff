package ranks

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/need"
)

// Interface is the name of each host's end of the link.
const Interface = "link0"

// A Network is two hosts, 0 and 1, joined by a veth pair and to nothing else.
// A host is a network namespace without a name, so none can be left behind.
// As an [Option], it puts the ranks on their hosts.
type Network struct {
	hostOfRank []int
	keepers    [2]string // the IDs of the processes that keep the namespaces alive
}

// Hosts makes a network, given the host of each rank. For two ranks on each host:
//
//	hosts := ranks.Hosts(t, 0, 0, 1, 1)
//	ranks.Run(t, 4, body, hosts)
func Hosts(t *testing.T, hostOfRank ...int) *Network {
	t.Helper()
	n := &Network{hostOfRank: hostOfRank}
	if Inside() {
		return n
	}
	need.Root(t, "make network namespaces")
	need.Program(t, "ip")
	need.Program(t, "nsenter")
	for host := range n.keepers {
		keeper := exec.Command("cat") // ends with this process, which holds its input
		keeper.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		input, err := keeper.StdinPipe()
		check(t, err)
		if err := keeper.Start(); err != nil {
			need.Missing(t, "cannot make a network namespace: "+err.Error())
		}
		t.Cleanup(func() {
			input.Close()
			check(t, keeper.Wait())
		})
		n.keepers[host] = strconv.Itoa(keeper.Process.Pid)
	}
	if err := execute(n.Enter(0), "ip link add "+Interface+" type veth peer name "+Interface+" netns "+n.keepers[1]); err != nil {
		need.Missing(t, "cannot make a veth pair: "+err.Error())
	}
	for host := range n.keepers {
		check(t, execute(n.Enter(host), "ip address add "+n.Address(host)+"/24 dev "+Interface))
		check(t, execute(n.Enter(host), "ip link set lo up"))
		check(t, execute(n.Enter(host), "ip link set "+Interface+" up"))
	}
	return n
}

func (n *Network) apply(p *plan) {
	for rank := range p.job.Ranks {
		Prefix(n.Enter(n.Host(rank))...).On(rank).apply(p)
	}
}

// Host returns the host of a rank.
func (n *Network) Host(rank int) int { return n.hostOfRank[rank] }

// Address returns the IP address of a host.
func (n *Network) Address(host int) string { return fmt.Sprint("10.77.0.", host+1) }

// Enter returns the prefix that runs a command on a host. It is for the test, not for its ranks.
func (n *Network) Enter(host int) []string {
	return []string{"nsenter", "--net=/proc/" + n.keepers[host] + "/ns/net"}
}

// Cut takes the link down, without a word to either end of any connection.
// Any rank may call it, and so may the test.
func (n *Network) Cut(t *testing.T) {
	t.Helper()
	var prefix []string
	if !Inside() {
		prefix = n.Enter(0)
	}
	check(t, execute(prefix, "ip link set "+Interface+" down"))
}

func execute(prefix []string, command string) error {
	words := append(prefix, strings.Fields(command)...)
	if output, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}
