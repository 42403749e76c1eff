package comm_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/ranks"
)

// listeners returns the addresses at which this host's TCP sockets listen, as the kernel prints them.
func listeners() (addresses []string) {
	const listening = "0A"
	for _, name := range []string{"tcp", "tcp6"} {
		table, _ := os.ReadFile("/proc/self/net/" + name) // a kernel may lack IPv6
		for line := range strings.Lines(string(table)) {
			if fields := strings.Fields(line); fields[3] == listening {
				address, _, _ := strings.Cut(fields[1], ":")
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}

func TestTCPWithinAMachineStaysOnLoopback(t *testing.T) {
	const loopback = "0100007F"
	for name, c := range map[string]struct {
		hosts   []int
		network string
	}{
		"one_host":       {[]int{0, 0, 0}, ""},
		"with_interface": {[]int{0, 0}, ranks.Interface},
		// The launcher introduces rank 0 to its own host's ranks alone, so it opens a second port later.
		"two_hosts": {[]int{0, 0, 0, 1, 0, 0, 0, 0}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			ranks.Run(t, len(c.hosts), func(t *testing.T, world *comm.Comm) {
				check(t, exchange(world, 0, 1000))
				addresses := listeners()
				open := slices.ContainsFunc(addresses, func(address string) bool { return address != loopback })
				if len(addresses) == 0 || open != (name == "two_hosts") {
					t.Errorf("this host listens at %v", addresses)
				}
				check(t, world.Barrier())
			}, ranks.Hosts(t, c.hosts...), ranks.Env("SHMRMA_ROUTES=tcp", "SHMRMA_INTERFACE="+c.network))
		})
	}
}
