package datatype_test

import (
	"errors"
	"fmt"
	"log"
	"reflect"

	"github.com/shmrma/shmrma/datatype"
)

// Columns of a matrix with 4 rows of 6. After resizing, consecutive instances
// are consecutive columns.
func Example() {
	column, err := datatype.Vector(4, 1, 6, datatype.Float64)
	if err != nil {
		log.Fatal(err)
	}
	columns, err := datatype.Resized(0, datatype.Float64.Extent(), column)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(column.Size(), column.Extent())
	fmt.Println(columns.Size(), columns.Extent())
	// Output:
	// 32 152
	// 32 8
}

// One face of a 64×64×64 grid that has a layer of ghost cells around it.
func ExampleSubarray() {
	face, err := datatype.Subarray([]int{66, 66, 66}, []int{64, 64, 1}, []int{1, 1, 1}, datatype.RowMajor, datatype.Float32)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(face.Size()/4, "of", face.Extent()/4, "cells")
	// Output: 4096 of 287496 cells
}

// A 100×100 matrix, dealt out in 16×16 tiles to a 2×2 grid of processes.
func ExampleDarray() {
	side := datatype.Dimension{Size: 100, Processes: 2, Distribution: datatype.Cyclic, BlockLength: 16}
	for rank := range 4 {
		share, err := datatype.Darray(rank, []datatype.Dimension{side, side}, datatype.ColumnMajor, datatype.Float64)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("rank", rank, "owns", share.Size()/8)
	}
	// Output:
	// rank 0 owns 2704
	// rank 1 owns 2496
	// rank 2 owns 2496
	// rank 3 owns 2304
}

// The position and the tag of a particle, without its velocity.
func ExampleStruct() {
	type particle struct {
		Position, Velocity [3]float64
		Tag                int32
	}
	tag, _ := reflect.TypeFor[particle]().FieldByName("Tag")
	t, err := datatype.Struct(
		datatype.Field{Offset: 0, Count: 3, Type: datatype.Float64},
		datatype.Field{Offset: int(tag.Offset), Count: 1, Type: datatype.Int32},
	)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(t.Size(), t.Extent(), reflect.TypeFor[particle]().Size())
	// Output: 28 56 56
}

func ExampleOf() {
	type kelvin float32
	fmt.Println(datatype.Of[kelvin]() == datatype.Float32)

	pair := datatype.Of[datatype.Pair[float64]]()
	fmt.Println(pair.Size(), pair.Extent())
	// Output:
	// true
	// 12 16
}

func ExampleType_Free() {
	row, err := datatype.Contiguous(8, datatype.Int32)
	if err != nil {
		log.Fatal(err)
	}
	rows, err := datatype.IndexedBlock(1, []int{5, 0, 2}, row)
	if err != nil {
		log.Fatal(err)
	}
	if err := row.Free(); err != nil {
		log.Fatal(err)
	}
	_, err = row.Dup()
	fmt.Println(errors.Is(err, datatype.ErrFreed))
	fmt.Println(rows.TrueBounds())
	// Output:
	// true
	// 0 192
}
