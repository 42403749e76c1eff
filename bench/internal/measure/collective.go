package measure

import (
	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/wire"
)

// reduce combines one value of each rank.
func reduce[T comm.Number](c *comm.Comm, value T, op atomics.Op) (T, error) {
	values := []T{value}
	err := comm.Allreduce(c, values, op)
	return values[0], err
}

// gather returns every rank's value, which holds no pointer.
func gather[T any](c *comm.Comm, own T) ([]T, error) {
	all := make([]T, c.Size())
	return all, c.Allgather(wire.Bytes(&own), wire.SliceBytes(all))
}

// broadcastName returns the root's name of a route.
func broadcastName(c *comm.Comm, name string, root int) (string, error) {
	var text [16]byte
	copy(text[:], name)
	err := c.Bcast(text[:], root)
	return unix.ByteSliceToString(text[:]), err
}
