package comparison

import (
	"cmp"
	"regexp"
	"slices"
	"testing"
)

func TestCellsAreTheSameInGoInCAndInTheTargets(t *testing.T) {
	for _, s := range suites {
		var inC []string
		for _, match := range regexp.MustCompile(`(?m)^ +(?:(?:if .* )?cell\("(\w+)"|busy_target\(\);)`).FindAllSubmatch(s.source, -1) {
			inC = append(inC, cmp.Or(string(match[1]), "fetch_add_busy_target"))
		}
		if !slices.Equal(inC, s.cells) {
			t.Errorf("C has %v, and Go has %v", inC, s.cells)
		}
	}
	for _, cell := range allCells {
		if ratio := targets[cell].ratio; ratio[goAPI] <= 0 || ratio[insideMPI] <= 0 || len(targets) != len(allCells) {
			t.Errorf("%s has the targets %v, of %d", cell, ratio, len(targets))
		}
	}
}
