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
		win, err := osc.CreateOf(world, squares)
		if err != nil {
			return err
		}
		defer win.Close()
		rank := world.Rank()
		err = errors.Join(win.Fence(), win.Put([]int{rank * rank}, 0, rank), win.Fence())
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

// Each rank updates two fields of a struct of rank 0's, atomically.
func ExampleFieldOf() {
	type account struct {
		Deposits int32
		Balance  float64
	}
	err := comm.Run(3, func(world *comm.Comm) error {
		win, err := osc.AllocateOf[account](world, 2)
		if err != nil {
			return err
		}
		defer win.Close()
		deposits, err := osc.FieldOf(win, func(a *account) *int32 { return &a.Deposits })
		if err != nil {
			return err
		}
		balance, err := osc.FieldOf(win, func(a *account) *float64 { return &a.Balance })
		if err != nil {
			return err
		}
		err = errors.Join(win.Fence(),
			deposits.Accumulate([]int32{1}, 0, 1, osc.Sum),
			balance.Accumulate([]float64{2.5}, 0, 1, osc.Sum),
			win.Fence())
		if world.Rank() == 0 {
			fmt.Printf("%+v\n", win.Local())
		}
		return errors.Join(err, win.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [{Deposits:0 Balance:0} {Deposits:3 Balance:7.5}]
}

// Rank 1 stores straight into a slice that rank 0 has from make.
func ExampleWindowOf_SharedQuery() {
	err := comm.Run(2, func(world *comm.Comm) error {
		values := make([]float32, 5)
		win, err := osc.CreateOf(world, values)
		if err != nil {
			return err
		}
		defer win.Close()
		if world.Rank() == 1 {
			theirs, err := win.SharedQuery(0)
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
		win, err := osc.CreateOf(world, own)
		if err != nil {
			return err
		}
		defer win.Close()
		value := make([]int, 1)
		if err := errors.Join(win.Lock(osc.Exclusive, 0), win.Get(value, 0, 0), win.Flush(0)); err != nil {
			return err
		}
		value[0] = 10*value[0] + 7
		err = errors.Join(win.Put(value, 0, 0), win.Unlock(0), win.Free())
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
		win, err := osc.AllocateOf[byte](world, 5)
		if err != nil {
			return err
		}
		defer win.Close()
		switch world.Rank() {
		case 0:
			err = errors.Join(win.Start([]int{2}), win.Put([]byte("hello"), 2, 0), win.Complete())
		case 2:
			err = errors.Join(win.Post([]int{0}), win.Wait(context.Background()))
			fmt.Println(string(win.Local()))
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
		win, err := osc.AllocateOf[float64](world, rows*columns)
		if err != nil {
			return err
		}
		defer win.Close()
		values := []float64{float64(rank), float64(rank) + 0.5}
		err = errors.Join(win.Fence(), win.Window.Put(osc.Slice(values), osc.At(0, rank, 1, column)), win.Fence())
		if matrix := win.Local(); rank == 0 {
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
		defer win.Close()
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
func ExampleWindowOf_PutNotify() {
	err := comm.Run(2, func(world *comm.Comm) error {
		win, err := osc.AllocateOf[int](world, 3)
		if err != nil {
			return err
		}
		defer win.Close()
		const arrived = 0 // one of the receiver's counters
		if world.Rank() == 0 {
			err = errors.Join(win.LockAll(), win.PutNotify([]int{1, 2, 3}, 1, 0, arrived), win.UnlockAll())
		} else {
			err = win.WaitNotify(context.Background(), arrived, 1)
			fmt.Println(win.Local())
		}
		return errors.Join(err, win.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [1 2 3]
}
