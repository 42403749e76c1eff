package arch_test

import (
	"fmt"
	"unsafe"

	"github.com/shmrma/shmrma/arch"
)

func ExampleCopyStrided() {
	matrix := [3][3]float64{{1, 2, 3}, {4, 5, 6}, {7, 8, 9}}
	var column [3]float64
	arch.CopyStrided(unsafe.Pointer(&column), 8, unsafe.Pointer(&matrix[0][1]), 24, 8, 3)
	fmt.Println(column)
	// Output: [2 5 8]
}
