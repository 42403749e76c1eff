package shm_test

import (
	"fmt"
	"log"
	"net"
	"os"

	"github.com/shmrma/shmrma/shm"
)

func check[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// The two ends of the connection would be in different processes.
func Example() {
	address := &net.UnixAddr{Net: "unix", Name: fmt.Sprint("@shm-example-", os.Getpid())}
	listener := check(net.ListenUnix("unix", address))
	defer listener.Close()
	sender, receiver := check(net.DialUnix("unix", nil, address)), check(listener.AcceptUnix())
	defer sender.Close()
	defer receiver.Close()

	segment := check(shm.Create("greeting", 5))
	defer segment.Close()
	if err := shm.Send(sender, segment); err != nil {
		log.Fatal(err)
	}
	received := check(shm.Receive(receiver))[0]
	defer received.Close()

	here, there := check(segment.Map(0, 5)), check(received.Map(0, 5))
	copy(here, "hello")
	fmt.Println(string(there))
	fmt.Println(shm.Unmap(here), shm.Unmap(there))
	// Output:
	// hello
	// <nil> <nil>
}
