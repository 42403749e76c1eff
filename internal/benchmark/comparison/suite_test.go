package comparison

import (
	"cmp"
	"regexp"
	"slices"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/child"
)

func TestCellsAreTheSameInGoInCAndInTheTargets(t *testing.T) {
	for _, s := range suites {
		source, err := sources.ReadFile("peer/" + s.program + ".c")
		child.Must(t, err)
		var inC []string
		for _, match := range regexp.MustCompile(`(?m)^ +(?:(?:if .* )?cell\("(\w+)"|busy_target\(\);)`).FindAllSubmatch(source, -1) {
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
