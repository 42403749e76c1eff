package xpmem_test

import (
	"fmt"
	"log"
	"reflect"
	"runtime"

	"github.com/shmrma/shmrma/xpmem"
)

// One process plays both parts here. Between two, the owner sends its peer the
// ID, the address and the size.
func Example() {
	// The owner.
	message := []byte("hello")
	var pinner runtime.Pinner
	pinner.Pin(&message[0])
	defer pinner.Unpin()
	address, size := reflect.ValueOf(message).Pointer(), len(message)
	id, err := xpmem.Expose()
	if err != nil {
		log.Fatal(err)
	}

	// The peer.
	owner, err := xpmem.Open(id)
	if err != nil {
		log.Fatal(err)
	}
	defer owner.Close()
	attachment, err := owner.Attach(address, size)
	if err != nil {
		log.Fatal(err)
	}
	defer attachment.Release()
	attachment.Bytes(address, size)[0] = 'j'

	fmt.Println(string(message)) // jello
}
