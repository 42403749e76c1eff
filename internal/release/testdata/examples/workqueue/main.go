// Workqueue counts primes. Ranks draw chunks of uneven cost by fetch-and-add on a
// counter of rank 0's, which works too and never has to serve them.
//
//	go run ./examples/workqueue
package main

import (
	"fmt"
	"log"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/osc"
)

const (
	limit = 100_000
	chunk = 500
)

// The elements of rank 0's window.
const (
	nextNumber = iota
	primesFound
)

func main() {
	if err := comm.Run(4, work); err != nil {
		log.Fatal(err)
	}
}

func work(world *comm.Comm) error {
	var board []int
	if world.Rank() == 0 {
		board = []int{nextNumber: 0, primesFound: 0}
	}
	win, err := osc.CreateOf(world, board)
	if err != nil {
		return err
	}
	defer win.Close()
	if err := win.LockAll(); err != nil {
		return err
	}
	for {
		first, err := win.FetchAndOp(chunk, 0, nextNumber, osc.Sum)
		if err != nil {
			return err
		}
		if first >= limit {
			break
		}
		found := countPrimes(first, min(first+chunk, limit))
		if err := win.Accumulate([]int{found}, 0, primesFound, osc.Sum); err != nil {
			return err
		}
	}
	if err := win.UnlockAll(); err != nil {
		return err
	}
	err = win.Free() // waits for all ranks
	if err == nil && world.Rank() == 0 {
		fmt.Println(board[primesFound], "primes below", limit)
	}
	return err
}

func countPrimes(from, to int) (count int) {
	for n := max(from, 2); n < to; n++ {
		divisor := 2
		for divisor*divisor <= n && n%divisor != 0 {
			divisor++
		}
		if divisor*divisor > n {
			count++
		}
	}
	return count
}
