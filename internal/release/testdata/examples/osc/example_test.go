package osc_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/osc"
)

// Each rank puts a number into rank 0's slice.
func Example() {
	err := comm.Run(4, func(world *comm.Comm) error {
		squares := make([]int, world.Size())
		win, err := osc.Create(world, squares)
		if err != nil {
			return err
		}
		rank := world.Rank()
		err = errors.Join(win.Fence(), osc.Put(win, []int{rank * rank}, 0, rank), win.Fence())
		if rank == 0 {
			fmt.Println(squares)
		}
		return errors.Join(err, win.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 1 4 9]
}

// Rank 1 stores straight into a slice that rank 0 has from make.
func ExampleSharedQuery() {
	err := comm.Run(2, func(world *comm.Comm) error {
		values := make([]float32, 5)
		win, err := osc.Create(world, values)
		if err != nil {
			return err
		}
		if world.Rank() == 1 {
			theirs, err := osc.SharedQuery[float32](win, 0)
			if err != nil {
				return err
			}
			theirs[3] = 123.9
		}
		err = win.Fence()
		if world.Rank() == 0 {
			fmt.Println(values)
		}
		return errors.Join(err, win.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 0 0 123.9 0]
}

// A get and a put under an exclusive lock make one update, of any kind.
func ExampleWindow_Lock() {
	err := comm.Run(3, func(world *comm.Comm) error {
		own := []int{1}
		win, err := osc.Create(world, own)
		if err != nil {
			return err
		}
		value := make([]int, 1)
		if err := errors.Join(win.Lock(osc.Exclusive, 0), osc.Get(win, value, 0, 0), win.Flush(0)); err != nil {
			return err
		}
		value[0] = 10*value[0] + 7
		err = errors.Join(osc.Put(win, value, 0, 0), win.Unlock(0), win.Free())
		if world.Rank() == 0 {
			fmt.Println(own[0])
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 1777
}

// Only the two ranks concerned synchronise.
func ExampleWindow_Post() {
	err := comm.Run(3, func(world *comm.Comm) error {
		win, inbox, err := osc.Allocate[byte](world, 5)
		if err != nil {
			return err
		}
		switch world.Rank() {
		case 0:
			err = errors.Join(win.Start([]int{2}), osc.Put(win, []byte("hello"), 2, 0), win.Complete())
		case 2:
			err = errors.Join(win.Post([]int{0}), win.Wait(context.Background()))
			fmt.Println(string(inbox))
		}
		return errors.Join(err, win.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: hello
}

// Each rank fills one column of rank 0's matrix.
func ExampleWindow_Put() {
	err := comm.Run(3, func(world *comm.Comm) error {
		const rows = 2
		rank, columns := world.Rank(), world.Size()
		column, err := datatype.Vector(rows, 1, columns, datatype.Float64)
		if err != nil {
			return err
		}
		win, matrix, err := osc.Allocate[float64](world, rows*columns)
		if err != nil {
			return err
		}
		values := []float64{float64(rank), float64(rank) + 0.5}
		err = errors.Join(win.Fence(), win.Put(osc.Slice(values), osc.At(0, rank, 1, column)), win.Fence())
		if rank == 0 {
			fmt.Println(matrix[:columns], matrix[columns:])
		}
		return errors.Join(err, win.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 1 2] [0.5 1.5 2.5]
}

// Rank 0 adds memory to a window that exists already, and tells rank 1 its address.
func ExampleAttach() {
	err := comm.Run(2, func(world *comm.Comm) error {
		win, err := osc.CreateDynamic(world)
		if err != nil {
			return err
		}
		address := make([]int, 1)
		if world.Rank() == 0 {
			if address[0], err = osc.Attach(win, []int32{10, 20, 30}); err != nil {
				return err
			}
		}
		if err = comm.Allreduce(world, address, atomics.Max); err == nil && world.Rank() == 1 {
			values := make([]int32, 2)
			const skip = 4 // displacements count bytes
			err = errors.Join(win.Lock(osc.Shared, 0), osc.Get(win, values, 0, address[0]+skip), win.Unlock(0))
			fmt.Println(values)
		}
		return errors.Join(err, win.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [20 30]
}

// The receiver learns that the data has arrived, with no flush and no second message.
func ExamplePutNotify() {
	err := comm.Run(2, func(world *comm.Comm) error {
		win, inbox, err := osc.Allocate[int](world, 3)
		if err != nil {
			return err
		}
		const arrived = 0 // one of the receiver's counters
		if world.Rank() == 0 {
			err = errors.Join(win.LockAll(), osc.PutNotify(win, []int{1, 2, 3}, 1, 0, arrived), win.UnlockAll())
		} else {
			err = win.WaitNotify(context.Background(), arrived, 1)
			fmt.Println(inbox)
		}
		return errors.Join(err, win.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [1 2 3]
}
