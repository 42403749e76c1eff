package manual

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

const root = "../../../"

func read(t *testing.T, name string) string {
	text, err := os.ReadFile(root + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// The examples' own tests compile and run what the pages quote.
func TestPagesQuoteExamplesExactly(t *testing.T) {
	for page, example := range map[string]string{"README.md": "first", "docs/tutorial.md": "tutorial"} {
		source := read(t, "examples/"+example+"/main.go") + read(t, "examples/"+example+"/main_test.go")
		blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read(t, page), -1)
		if len(blocks) == 0 {
			t.Errorf("%s has no Go code", page)
		}
		for _, block := range blocks {
			if !strings.Contains(source, block[1]) {
				t.Errorf("%s has code that examples/%s lacks:\n%s", page, example, block[1])
			}
		}
	}
}
