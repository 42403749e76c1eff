package shm_test

import (
	"os"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/shm"
)

func TestOpenTakesOnlyASealedMemfd(t *testing.T) {
	first, err := shm.Create("first", 1234)
	child.Must(t, err)
	second, err := shm.Open(first.Fd())
	child.Must(t, err)
	defer second.Close()
	child.Must(t, first.Close())
	if size, err := second.Size(); size != 1234 {
		t.Errorf("the size is %d, %v", size, err)
	}
	file, err := os.Open(os.Args[0])
	child.Must(t, err)
	defer file.Close()
	_, err = shm.Open(int(file.Fd()))
	child.WantError(t, err, shm.ErrNotSegment, "sealed")
}
