package settings

import (
	"os"
	"strings"
	"testing"
)

func TestManualListsEverySettingWithItsDefault(t *testing.T) {
	manual, err := os.ReadFile("../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, v := range Table {
		row := strings.Replace("| `"+v.Name+"` | `"+v.Default+"` |", " `` ", " ", 1)
		if !strings.Contains(string(manual), row) {
			t.Errorf("no row starts with %s", row)
		}
	}
}
