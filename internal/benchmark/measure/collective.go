package measure

import (
	"encoding/json"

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

// broadcast gives all ranks the exported fields of the root's value.
func broadcast[T any](c *comm.Comm, value *T, root int) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	size := len(text)
	if err := c.Bcast(wire.Bytes(&size), root); err != nil {
		return err
	}
	if c.Rank() != root {
		text = make([]byte, size)
	}
	if err := c.Bcast(text, root); err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}
