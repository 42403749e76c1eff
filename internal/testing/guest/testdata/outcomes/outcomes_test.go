// Package outcomes has tests of every outcome. Those that pass check the guest's machine.
package outcomes

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
)

func TestMachine(t *testing.T) {
	for _, file := range []struct{ path, want string }{
		{"/proc/cpuinfo", "CPU implementer\t: 0x46"},
		{"/proc/sys/abi/sve_default_vector_length", "64"},
		{"/sys/devices/system/node/node1/cpulist", "1"},
		{"testdata/greeting", "from the host"},
	} {
		t.Run(file.path, func(t *testing.T) {
			content, err := os.ReadFile(file.path)
			if !strings.Contains(string(content), file.want) {
				t.Errorf("got %q, %v; want %q in it", content, err, file.want)
			}
		})
	}
}

func TestLoopback(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := net.Dial("tcp", listener.Addr().String()); err != nil {
		t.Fatal(err)
	}
}

func TestEnvironment(t *testing.T) {
	if got := os.Getenv("TEXT"); got != `it's "$HOME" *` {
		t.Errorf("TEXT is %q", got)
	}
}

func TestSkips(t *testing.T) {
	fmt.Print("--- PASS: TestOfAChildProcess (0.00s)\nno newline")
	t.Skip("on purpose")
}

func TestFails(t *testing.T) { t.Error("on purpose") }

func TestLeftOut(t *testing.T) { t.Error("-test.skip did not arrive") }
