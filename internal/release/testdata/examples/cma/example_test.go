package cma_test

import (
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"reflect"

	"github.com/shmrma/shmrma/cma"
)

// The owner's memory. It must not be on a goroutine's stack, which moves.
var (
	token   = []byte(rand.Text())
	message = []byte("cross memory attach")
)

// Here a process reaches itself. Another would be sent the PID, the token and the addresses.
func Example() {
	pid, tokenAt, messageAt := os.Getpid(), reflect.ValueOf(token).Pointer(), reflect.ValueOf(message).Pointer()

	owner, err := cma.Probe(pid, tokenAt, token)
	if err != nil {
		log.Fatal(err)
	}
	initials := []cma.Span{{Address: messageAt, Length: 1}, {Address: messageAt + 6, Length: 1}, {Address: messageAt + 13, Length: 1}}
	if err := owner.Scatter([]byte("CMA"), initials); err != nil {
		log.Fatal(err)
	}
	text := make([]byte, 19)
	if err := owner.Read(text, messageAt); err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(text))
	// Output: Cross Memory Attach
}
