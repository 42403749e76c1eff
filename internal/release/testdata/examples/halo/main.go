// Halo solves Poisson's equation on the unit square by conjugate gradients. Each rank
// has a strip of the grid's rows. In every step it puts its edge rows into its
// neighbours' windows, and all ranks together compute two dot products.
//
//	go run ./examples/halo
package main

import (
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/osc"
)

const (
	side      = 31 // inner points each way; the solution is zero on the boundary
	spacing   = 1.0 / (side + 1)
	tolerance = 1e-10 // of the residual, relative to the first
)

type row [side]float64

// The elements of a rank's window: the rows next to its strip.
const (
	rowBefore = iota
	rowAfter
	haloRows
)

func main() {
	err := comm.Run(4, func(world *comm.Comm) error {
		grid, err := solve(world)
		if err == nil && world.Rank() == 0 {
			fmt.Printf("%d rows, and %.6f in the middle\n", len(grid), grid[side/2][side/2])
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
}

// source is the right-hand side whose solution is x(1-x)y(1-y).
func source(x, y float64) float64 { return 2*x*(1-x) + 2*y*(1-y) }

// solve returns the whole solution on rank 0.
func solve(world *comm.Comm) ([]row, error) {
	if world.Size() > side {
		return nil, fmt.Errorf("%d ranks cannot share %d rows", world.Size(), side)
	}
	halo, err := osc.AllocateOf[row](world, haloRows)
	if err != nil {
		return nil, err
	}
	defer halo.Close()

	first, end := side*world.Rank()/world.Size(), side*(world.Rank()+1)/world.Size()
	strip := make([]row, end-first)
	for i := range strip {
		for j := range side {
			strip[i][j] = source(float64(first+i+1)*spacing, float64(j+1)*spacing)
		}
	}
	if strip, err = (solver{world, halo}).conjugateGradients(strip); err != nil {
		return nil, err
	}
	strips, err := comm.Gather(world, strip, nil, 0)
	if err != nil {
		return nil, err
	}
	return slices.Concat(strips...), halo.Free()
}

type solver struct {
	world *comm.Comm
	halo  *osc.WindowOf[row]
}

// conjugateGradients returns this rank's strip of the x for which Ax = b.
func (s solver) conjugateGradients(b []row) ([]row, error) {
	x, product := make([]row, len(b)), make([]row, len(b))
	residual, direction := slices.Clone(b), slices.Clone(b)
	square, err := s.dot(residual, residual)
	if err != nil {
		return nil, err
	}
	goal := square * tolerance * tolerance
	for range side * side {
		// Allreduce gives every rank the same bits, so all stop in the same step.
		if square <= goal {
			return x, nil
		}
		if err := s.multiply(product, direction); err != nil {
			return nil, err
		}
		curvature, err := s.dot(direction, product)
		if err != nil {
			return nil, err
		}
		addScaled(x, x, square/curvature, direction)
		addScaled(residual, residual, -square/curvature, product)
		previous := square
		if square, err = s.dot(residual, residual); err != nil {
			return nil, err
		}
		addScaled(direction, residual, square/previous, direction)
	}
	return nil, errors.New("the iteration does not converge")
}

// multiply sets product to Av, where A is the five-point stencil of minus the Laplacian.
func (s solver) multiply(product, v []row) error {
	if err := s.exchangeEdges(v); err != nil {
		return err
	}
	halo := s.halo.Local()
	for i := range v {
		before, after := &halo[rowBefore], &halo[rowAfter]
		if i > 0 {
			before = &v[i-1]
		}
		if i < len(v)-1 {
			after = &v[i+1]
		}
		for j := range side {
			around := before[j] + after[j]
			if j > 0 {
				around += v[i][j-1]
			}
			if j < side-1 {
				around += v[i][j+1]
			}
			product[i][j] = (4*v[i][j] - around) / (spacing * spacing)
		}
	}
	return nil
}

// exchangeEdges fills the halos. Those on the boundary keep their zeros.
func (s solver) exchangeEdges(v []row) error {
	if err := s.halo.Fence(); err != nil { // the neighbours have read their old halos
		return err
	}
	rank := s.world.Rank()
	if rank > 0 {
		if err := s.halo.Put(v[:1], rank-1, rowAfter); err != nil {
			return err
		}
	}
	if rank < s.world.Size()-1 {
		if err := s.halo.Put(v[len(v)-1:], rank+1, rowBefore); err != nil {
			return err
		}
	}
	return s.halo.Fence()
}

// dot returns the dot product over all ranks' strips.
func (s solver) dot(a, b []row) (float64, error) {
	sum := []float64{0}
	for i := range a {
		for j := range side {
			sum[0] += a[i][j] * b[i][j]
		}
	}
	err := comm.Allreduce(s.world, sum, atomics.Sum)
	return sum[0], err
}

// addScaled sets sum to a + factor*b.
func addScaled(sum, a []row, factor float64, b []row) {
	for i := range sum {
		for j := range side {
			sum[i][j] = a[i][j] + factor*b[i][j]
		}
	}
}
