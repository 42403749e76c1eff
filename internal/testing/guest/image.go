package guest

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

//go:embed init.sh
var initScript []byte

//go:embed rdma.sh
var rdmaScript []byte

// buildImage fills the folder root, packs it into initramfs, and returns the packages in it.
func (c Config) buildImage(ctx context.Context, kernel, busybox, root, initramfs string) ([]string, error) {
	list, err := c.listPackages(ctx)
	if err != nil {
		return nil, err
	}
	var packages []string
	var plan bytes.Buffer
	if c.RDMA {
		if err := os.CopyFS(filepath.Join(root, "modules"), os.DirFS(filepath.Join(filepath.Dir(kernel), "modules"))); err != nil {
			return nil, fmt.Errorf("%w: the modules beside %s: %w", ErrConfig, kernel, err)
		}
		plan.Write(rdmaScript)
	}
	for _, command := range c.Commands {
		limit := strconv.Itoa(int(math.Ceil(c.Timeout.Seconds())))
		fmt.Fprintln(&plan, shellCommand(slices.Concat([]string{"run_command", command.Name, limit, "env"}, c.Env, command.Words)))
	}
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
	if len(packages) == 0 && len(c.Packages) > 0 {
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
	for _, folder := range []string{"bin", "tests"} {
		if err := os.MkdirAll(filepath.Join(root, folder), 0o755); err != nil {
			return nil, err
		}
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(root, name), content, 0o755); err != nil {
			return nil, err
		}
	}
	return packages, pack(ctx, root, initramfs)
}

// listPackages returns a line with the name and folder of each package that has tests.
func (c Config) listPackages(ctx context.Context) (string, error) {
	if len(c.Packages) == 0 {
		return "", nil
	}
	const withTests = "{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}} {{.Dir}}{{end}}"
	return c.goCommand(ctx, append([]string{"list", "-f", withTests, "--"}, c.Packages...)...)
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
