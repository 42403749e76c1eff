package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var (
	firstColumn = regexp.MustCompile("(?m)^\\| (`[^|]*)\\|")
	quoted      = regexp.MustCompile("`([^`]*)`")
	goImport    = regexp.MustCompile(`(?m)^(?:import |\t)(?:\w+ )?"github.com/shmrma/shmrma/(.*)"$`)
	cInclude    = regexp.MustCompile(`#include "\.\./(\w+)/`)
)

// rowsOf numbers the folders that the tables in a part of the page name.
func rowsOf(t *testing.T, tables string) map[string]int {
	rows := map[string]int{}
	for row, cell := range firstColumn.FindAllStringSubmatch(tables, -1) {
		for _, name := range quoted.FindAllStringSubmatch(cell[1], -1) {
			if _, err := os.Stat(root + name[1]); err != nil {
				t.Errorf("the map has %s, which does not exist", name[1])
			}
			rows[name[1]] = row
		}
	}
	return rows
}

func dependenciesOf(source string) (folders []string) {
	for _, match := range goImport.FindAllStringSubmatch(source, -1) {
		folders = append(folders, match[1])
	}
	for _, match := range cInclude.FindAllStringSubmatch(source, -1) {
		folders = append(folders, "mpi/"+match[1])
	}
	return folders
}

func TestTheMapHasEveryPackageInOrder(t *testing.T) {
	_, packages, _ := strings.Cut(read(t, "docs/architecture.md"), "\n## Packages\n")
	packages, _, _ = strings.Cut(packages, "\n## ")
	productTables, toolTable, _ := strings.Cut(packages, "| Tools and tests |")
	product, tools := rowsOf(t, productTables), rowsOf(t, toolTable)

	compared := 0
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if _, tool := tools[name]; tool || name == "build" || name == "dist" || entry.IsDir() && (entry.Name() == "testdata" || name == ".git") {
			return fs.SkipDir
		}
		if matched, _ := regexp.MatchString(`/.*\.(go|c|h)$`, name); !matched || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		own, listed := product[path.Dir(name)]
		if !listed {
			t.Errorf("the map lacks %s", path.Dir(name))
			return fs.SkipDir
		}
		for _, folder := range dependenciesOf(read(t, name)) {
			compared++
			if row, listed := product[folder]; !listed || row < own {
				t.Errorf("%s uses %s, which is not below it in the map", name, folder)
			}
		}
		return nil
	})
	if err != nil || compared == 0 {
		t.Fatalf("compared %d imports: %v", compared, err)
	}
}
