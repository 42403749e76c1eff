package measure

import "math"

func word(i int) uint64 { return uint64(i+1) * 0x9E3779B97F4A7C15 }

func addend(i int) float64 { return float64(i%7 + 1) }

func fillWords(memory []uint64) {
	for i := range memory {
		memory[i] = word(i)
	}
}

func makeAddends(count int) []float64 {
	addends := make([]float64, count)
	for i := range addends {
		addends[i] = addend(i)
	}
	return addends
}

// patterned reports whether, from the given index on, every stride-th word
// holds the pattern and the gaps hold zero.
func patterned(memory []uint64, from, stride int) bool {
	for i := from; i < len(memory); i++ {
		want := word(i)
		if stride > 1 && i%stride != 0 {
			want = 0
		}
		if memory[i] != want {
			return false
		}
	}
	return true
}

// summed reports whether the words, as floats, hold their addends the given number of times.
func summed(memory []uint64, times int) bool {
	for i, bits := range memory {
		if math.Float64frombits(bits) != float64(times)*addend(i) {
			return false
		}
	}
	return true
}
