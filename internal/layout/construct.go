package layout

import (
	"fmt"
	"math"
)

// Contiguous returns count consecutive instances of old.
func Contiguous(count int, old *Type) (*Type, error) {
	if err := checkCount("contiguous", "count", count, old); err != nil {
		return nil, err
	}
	var c checked
	return c.finish(c.block(old, count, 0), func() string {
		return fmt.Sprintf("contiguous: %d instances of size %d and extent %d", count, old.size, old.extent)
	})
}

// A unit says how a constructor counts strides and displacements.
type unit bool

const (
	inExtents unit = false
	inBytes   unit = true
)

func (c *checked) bytes(n int, u unit, old *Type) int {
	if u == inBytes {
		return n
	}
	return c.mul(n, old.extent)
}

// Vector returns count blocks of length instances, stride extents of old apart.
func Vector(count, length, stride int, old *Type) (*Type, error) {
	return vector("vector", count, length, stride, inExtents, old)
}

// HVector is Vector with the stride in bytes.
func HVector(count, length, stride int, old *Type) (*Type, error) {
	return vector("hvector", count, length, stride, inBytes, old)
}

func vector(name string, count, length, stride int, u unit, old *Type) (*Type, error) {
	if count < 0 {
		return nil, invalid(name, "count %d is negative", count)
	}
	if err := checkCount(name, "block length", length, old); err != nil {
		return nil, err
	}
	var c checked
	return c.finish(c.repeat(c.block(old, length, 0), count, c.bytes(stride, u, old)), func() string {
		return fmt.Sprintf("%s: count %d, block length %d and stride %d, of size %d and extent %d",
			name, count, length, stride, old.size, old.extent)
	})
}

// Indexed returns blocks of lengths[i] instances at displacements[i] extents of old.
func Indexed(lengths, displacements []int, old *Type) (*Type, error) {
	return indexed("indexed", lengths, displacements, inExtents, old)
}

// HIndexed is Indexed with the displacements in bytes.
func HIndexed(lengths, displacements []int, old *Type) (*Type, error) {
	return indexed("hindexed", lengths, displacements, inBytes, old)
}

func indexed(name string, lengths, displacements []int, u unit, old *Type) (*Type, error) {
	if err := checkType(name, old); err != nil {
		return nil, err
	}
	if len(lengths) != len(displacements) {
		return nil, invalid(name, "%d block lengths but %d displacements", len(lengths), len(displacements))
	}
	for i, length := range lengths {
		if length < 0 {
			return nil, invalid(name, "length %d of block %d is negative", length, i)
		}
	}
	return scatter(name, displacements, u, old, func(i int) int { return lengths[i] })
}

// IndexedBlock is Indexed with one length for all blocks.
func IndexedBlock(length int, displacements []int, old *Type) (*Type, error) {
	return indexedBlock("indexed block", length, displacements, inExtents, old)
}

// HIndexedBlock is IndexedBlock with the displacements in bytes.
func HIndexedBlock(length int, displacements []int, old *Type) (*Type, error) {
	return indexedBlock("hindexed block", length, displacements, inBytes, old)
}

func indexedBlock(name string, length int, displacements []int, u unit, old *Type) (*Type, error) {
	if err := checkCount(name, "block length", length, old); err != nil {
		return nil, err
	}
	return scatter(name, displacements, u, old, func(int) int { return length })
}

// scatter puts length(i) instances of old at displacements[i]. It is join for members of one
// type, and several times as fast, as it works out the bounds once for all.
func scatter(name string, displacements []int, u unit, old *Type, length func(i int) int) (*Type, error) {
	var c checked
	parts, instances := make([]loop, 0, len(displacements)), 0
	origins := interval{math.MaxInt, math.MinInt} // of the instances, both ends included
	var enclosed loop
	for i, displacement := range displacements {
		offset, count := c.bytes(displacement, u, old), length(i)
		if count == 0 {
			continue
		}
		last := c.add(offset, c.mul(count-1, old.extent))
		origins, instances = origins.union(interval{min(offset, last), max(offset, last)}), c.add(instances, count)
		parts = append(parts, old.root)
		part := &parts[len(parts)-1]
		if !part.absorb(count, old.extent) {
			if enclosed.body == nil {
				enclosed = enclose(old.root)
			}
			*part = enclosed
			part.absorb(count, old.extent)
		}
		part.Offset += offset
	}
	m := typeMap{kind: old.kind}
	if instances > 0 && old.marked {
		m.marked, m.markers = true, c.spread(old.markers, origins)
	}
	if instances > 0 && old.size > 0 {
		m.root, m.size, m.data, m.align = sequence(parts), c.mul(instances, old.size), c.spread(old.data, origins), old.align
	}
	return c.finish(m, func() string {
		return fmt.Sprintf("%s: %d blocks of a type of size %d and extent %d", name, len(displacements), old.size, old.extent)
	})
}

// A Field is Count consecutive instances of Type, Offset bytes into a struct.
type Field struct {
	Offset, Count int
	Type          *Type
}

// Struct returns the fields in the order given.
func Struct(fields ...Field) (*Type, error) {
	for i, field := range fields {
		if field.Count < 0 || field.Type.usable() != nil {
			return nil, checkCount(fmt.Sprint("struct field ", i), "count", field.Count, field.Type)
		}
	}
	var c checked
	m := c.join(len(fields), func(i int) typeMap { return c.block(fields[i].Type, fields[i].Count, fields[i].Offset) })
	return c.finish(m, func() string {
		return fmt.Sprintf("struct of %d fields", len(fields))
	})
}

// Resized returns old's data with new bounds. The extent may be zero or negative.
func Resized(lowerBound, extent int, old *Type) (*Type, error) {
	if err := checkType("resized", old); err != nil {
		return nil, err
	}
	var c checked
	return c.finish(c.resize(old.typeMap, lowerBound, extent), func() string {
		return fmt.Sprintf("resized: lower bound %d and extent %d", lowerBound, extent)
	})
}

// Dup returns a type equal to old that is freed on its own.
func Dup(old *Type) (*Type, error) {
	if err := checkType("dup", old); err != nil {
		return nil, err
	}
	return newType(old.typeMap, old.extent), nil
}

func checkType(constructor string, old *Type) error {
	if err := old.usable(); err != nil {
		return fmt.Errorf("%s: %w", constructor, err)
	}
	return nil
}

func checkCount(constructor, what string, count int, old *Type) error {
	if count < 0 {
		return invalid(constructor, "%s %d is negative", what, count)
	}
	return checkType(constructor, old)
}

func invalid(constructor, format string, args ...any) error {
	return fmt.Errorf("%s: %w: %s", constructor, ErrInvalid, fmt.Sprintf(format, args...))
}
