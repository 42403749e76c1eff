package guest

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

//go:embed init.sh
var initScript []byte

// buildImage fills the folder root, packs it into initramfs, and returns the packages in it.
func (c Config) buildImage(ctx context.Context, busybox, root, initramfs string) ([]string, error) {
	const withTests = "{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}} {{.Dir}}{{end}}"
	list, err := c.goCommand(ctx, append([]string{"list", "-f", withTests, "--"}, c.Packages...)...)
	if err != nil {
		return nil, err
	}
	var packages []string
	var plan bytes.Buffer
	for line := range strings.Lines(list) {
		name, source, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if err := c.addPackage(ctx, name, source, filepath.Join(root, "tests", name)); err != nil {
			return nil, err
		}
		packages = append(packages, name)
		fmt.Fprintln(&plan, shellCommand(slices.Concat(
			[]string{"run", name, "env"}, c.Env,
			[]string{"/tests/" + name + "/" + binaryName, "-test.v=test2json", "-test.paniconexit0", "-test.timeout=" + c.Timeout.String()},
			c.Flags)))
	}
	if len(packages) == 0 {
		return nil, fmt.Errorf("%w: no test files for %s in %s", ErrConfig, c.Arch, strings.Join(c.Packages, " "))
	}

	files := map[string][]byte{"init": initScript, "plan": plan.Bytes()}
	if files["bin/busybox"], err = os.ReadFile(busybox); err != nil {
		return nil, err
	}
	if c.Module != "" {
		if files["module.ko"], err = os.ReadFile(c.Module); err != nil {
			return nil, err
		}
	}
	if err := os.Mkdir(filepath.Join(root, "bin"), 0o755); err != nil {
		return nil, err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(root, name), content, 0o755); err != nil {
			return nil, err
		}
	}
	return packages, pack(ctx, root, initramfs)
}

const binaryName = "package.test"

// addPackage puts a package's test binary and testdata into dir.
func (c Config) addPackage(ctx context.Context, name, source, dir string) error {
	if _, err := c.goCommand(ctx, "test", "-c", "-vet=off", "-ldflags=-w", "-o", filepath.Join(dir, binaryName), name); err != nil {
		return err
	}
	testdata := filepath.Join(source, "testdata")
	if _, err := os.Stat(testdata); os.IsNotExist(err) {
		return nil
	}
	return os.CopyFS(filepath.Join(dir, "testdata"), os.DirFS(testdata))
}

// goCommand runs the go command for the guest's architecture.
func (c Config) goCommand(ctx context.Context, arguments ...string) (string, error) {
	command := exec.CommandContext(ctx, "go", arguments...)
	command.Env = append(os.Environ(), "GOOS=linux", "GOARCH="+c.Arch, "CGO_ENABLED=0")
	return output(command)
}

func pack(ctx context.Context, root, archive string) error {
	var names bytes.Buffer
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, _ fs.DirEntry, err error) error {
		names.WriteString(name + "\x00")
		return err
	})
	if err != nil {
		return err
	}
	cpio := exec.CommandContext(ctx, "cpio", "--create", "--null", "--format=newc", "--owner=+0:+0", "--directory", root, "--file", archive)
	cpio.Stdin = &names
	_, err = output(cpio)
	return err
}

func output(command *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", command.Args[0], command.Args[1], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(stdout), nil
}

// shellCommand quotes words so that the guest's shell passes them on unchanged.
func shellCommand(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
