// Package choice reads lists of names, sizes and counts as people type them.
package choice

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/shmrma/shmrma/internal/settings"
)

// All stands for every name of a list.
const All = "all"

func words(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
}

// fold makes "Flush-Local", "flush_local" and "flushlocal" equal.
func fold(name string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name))
}

// One returns the known name that text spells. What names the list in an error.
func One[T ~string](what, text string, known []T) (T, error) {
	for _, name := range known {
		if fold(string(name)) == fold(strings.TrimSpace(text)) {
			return name, nil
		}
	}
	return "", fmt.Errorf("unknown %s %q; expected %s", what, text, Join(known))
}

// Names returns the known names that text lists, in its order and each once.
func Names[T ~string](what, text string, known []T) ([]T, error) {
	return pick(what, text, known, All+", or a list of ", func(word string) []T { return spelt(word, known) })
}

// Prefixes is like [Names], but a word that is no whole name, or that ends in *,
// stands for all names that start with it.
func Prefixes[T ~string](what, text string, known []T) ([]T, error) {
	return pick(what, text, known, All+", or whole names or beginnings of ", func(word string) []T {
		if whole := spelt(word, known); whole != nil {
			return whole
		}
		return slices.DeleteFunc(slices.Clone(known), func(name T) bool {
			return !strings.HasPrefix(fold(string(name)), fold(strings.TrimSuffix(word, "*")))
		})
	})
}

func spelt[T ~string](word string, known []T) []T {
	if fold(word) == All {
		return known
	}
	if name, err := One("", word, known); err == nil {
		return []T{name}
	}
	return nil
}

func pick[T ~string](what, text string, known []T, forms string, match func(word string) []T) ([]T, error) {
	list := words(text)
	if len(list) == 0 {
		return nil, fmt.Errorf("no %s in %q; expected %s%s", what, text, forms, Join(known))
	}
	var chosen []T
	for _, word := range list {
		names := match(word)
		if len(names) == 0 {
			return nil, fmt.Errorf("unknown %s %q; expected %s%s", what, word, forms, Join(known))
		}
		for _, name := range names {
			if !slices.Contains(chosen, name) {
				chosen = append(chosen, name)
			}
		}
	}
	return chosen, nil
}

// Join lists names for a message.
func Join[T ~string](names []T) string {
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = string(name)
	}
	return strings.Join(texts, ", ")
}

var (
	rangeMark    = regexp.MustCompile(`\s*(:|\.\.)\s*|\b\s*-\s*\b`)
	detachedUnit = regexp.MustCompile(`(\d)\s+(\pL)`)
)

// Sizes reads a list of sizes in bytes, from 1 to limit. The result ascends.
// A range, such as 8:4k, 8-4k or 8..4k, stands for its ends and the doublings between them.
func Sizes(text string, limit int) ([]int, error) {
	forms := fmt.Sprintf("sizes from 1 to %s, such as 4096, 4k or 4KiB, in a list (8,64,4k) or a range (8:4M)", Bytes(limit))
	return numbers("size", forms, detachedUnit.ReplaceAllString(text, "$1$2"), limit, settings.ParseSize)
}

// Counts is like [Sizes] for numbers without a unit.
func Counts(text string, limit int) ([]int, error) {
	forms := fmt.Sprintf("numbers from 1 to %d, in a list (2,12,48) or a range (2:48)", limit)
	return numbers("count", forms, text, limit, strconv.Atoi)
}

func numbers(what, forms, text string, limit int, parse func(string) (int, error)) ([]int, error) {
	list := words(rangeMark.ReplaceAllString(text, ":"))
	if len(list) == 0 {
		return nil, fmt.Errorf("no %s in %q; expected %s", what, text, forms)
	}
	var all []int
	for _, word := range list {
		from, to, isRange := strings.Cut(word, ":")
		if !isRange {
			to = from
		}
		first, badFirst := parse(from)
		last, badLast := parse(to)
		if badFirst != nil || badLast != nil || first < 1 || first > last || last > limit {
			return nil, fmt.Errorf("invalid %s %q; expected %s", what, word, forms)
		}
		all = append(all, Doublings(first, last)...)
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}

// Doublings returns first, its doublings below last, and last.
func Doublings(first, last int) []int {
	var all []int
	for n := first; n < last; n *= 2 {
		all = append(all, n)
	}
	return append(all, last)
}

// Bytes writes a size exactly, in the largest unit that divides it.
func Bytes(size int) string {
	unit := "B"
	for _, larger := range []string{"KiB", "MiB", "GiB"} {
		if size == 0 || size%1024 != 0 {
			break
		}
		size, unit = size/1024, larger
	}
	return strconv.Itoa(size) + unit
}
