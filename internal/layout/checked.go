package layout

import "math/bits"

// checked does 64-bit arithmetic and remembers whether any of it overflowed,
// so that a long calculation needs one test at its end.
type checked struct{ overflow bool }

func (c *checked) add(a, b int) int {
	sum := a + b
	if (a^sum)&(b^sum) < 0 {
		c.overflow = true
	}
	return sum
}

func (c *checked) sub(a, b int) int {
	difference := a - b
	if (a^b)&(a^difference) < 0 {
		c.overflow = true
	}
	return difference
}

func (c *checked) mul(a, b int) int {
	high, low := bits.Mul64(uint64(a), uint64(b))
	// Corrected for the signs, the high word must only extend the low one's.
	if int(high)-(a>>63)&b-(b>>63)&a != int(low)>>63 {
		c.overflow = true
	}
	return int(low)
}

// An interval is the byte range [low, high).
type interval struct{ low, high int }

func (v interval) union(w interval) interval {
	return interval{min(v.low, w.low), max(v.high, w.high)}
}

func (c *checked) move(v interval, distance int) interval {
	return interval{c.add(v.low, distance), c.add(v.high, distance)}
}

// sweep returns all that v covers as it moves by distance.
func (c *checked) sweep(v interval, distance int) interval {
	if distance < 0 {
		return interval{c.add(v.low, distance), v.high}
	}
	return interval{v.low, c.add(v.high, distance)}
}

// spread returns all that v covers as it moves by any distance from by.low to by.high.
func (c *checked) spread(v, by interval) interval {
	return interval{c.add(v.low, by.low), c.add(v.high, by.high)}
}
