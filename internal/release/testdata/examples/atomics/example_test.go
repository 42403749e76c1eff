package atomics_test

import (
	"errors"
	"fmt"

	"github.com/shmrma/shmrma/atomics"
)

func ExampleFetchAndOp() {
	peak := float32(2.5)
	old, err := atomics.FetchAndOp(atomics.Max, &peak, 4)
	fmt.Println(old, peak, err)

	_, err = atomics.FetchAndOp(atomics.BitOr, &peak, 1)
	fmt.Println(errors.Is(err, atomics.ErrOp), err)
	// Output:
	// 2.5 4 <nil>
	// true atomics: operation not defined: bit or on float32
}

func ExampleCompareAndSwap() {
	owner := int16(-1)
	fmt.Println(atomics.CompareAndSwap(&owner, -1, 3))
	fmt.Println(atomics.CompareAndSwap(&owner, -1, 5))
	// Output:
	// -1
	// 3
}

func ExampleReduce() {
	total := []float64{1, 2, 3}
	err := atomics.Reduce(atomics.Sum, total, []float64{10, 20, 30})
	fmt.Println(total, err)

	fmt.Println(atomics.Reduce(atomics.Sum, total, []float64{10}))
	fmt.Println(atomics.Reduce(atomics.Sum, total[1:], total[:2]))
	// Output:
	// [11 22 33] <nil>
	// atomics: unsuitable operands: dst has 3 elements and src has 1
	// atomics: unsuitable operands: dst and src overlap, 8 bytes apart
}
