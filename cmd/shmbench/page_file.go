package main

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/benchmark/report"
)

const standardOutput = "-"

// A pageFile is saved after each part, so that even a run that is killed leaves a page.
type pageFile struct {
	command string
	parts   []report.Part
	path    string
	draft   string      // the path while the page is incomplete
	mode    fs.FileMode // of the file that it replaces
}

// open finds out before any measuring whether the page can be written.
func (f *pageFile) open(path string) error {
	if path == "" {
		host, _ := os.Hostname()
		host, _, _ = strings.Cut(filepath.Base(host), ".")
		path = "shmbench-" + cmp.Or(host, "report") + ".html"
	}
	if f.path, f.draft, f.mode = path, path, 0o666; path == standardOutput {
		return nil
	}
	existing, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	case err != nil:
	case !existing.Mode().IsRegular():
		err = errors.New("it is no regular file; -o - writes to standard output")
	default:
		f.draft, f.mode = strings.TrimSuffix(path, ".html")+".incomplete.html", existing.Mode().Perm()
		if f.path, err = filepath.EvalSymlinks(path); err == nil {
			err = cmp.Or(unix.Access(f.path, unix.W_OK), unix.Access(filepath.Dir(f.path), unix.W_OK))
		}
	}
	if err != nil {
		return unwritable(path, err)
	}
	return f.saveDraft()
}

func unwritable(path string, err error) error {
	if detailed, ok := errors.AsType[*fs.PathError](err); ok { // it may name the temporary file
		err = detailed.Err
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}

func (f *pageFile) saveDraft() error {
	if f.path == standardOutput {
		return nil
	}
	return f.save(f.draft)
}

func (f *pageFile) finish(complete bool) error {
	if f.path == standardOutput {
		return f.write(os.Stdout)
	}
	path, kind := f.draft, "an incomplete page to "
	if complete {
		path, kind = f.path, ""
	}
	if err := f.save(path); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "wrote %s%s\n", kind, path)
	if path != f.draft {
		return os.Remove(f.draft)
	}
	return nil
}

func (f *pageFile) write(w io.Writer) error {
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	return report.WritePage(w, host, append(report.Machine(), report.Fact{Key: "command", Value: f.command}), f.parts)
}

// save replaces the file in one step, so that a full disk or a kill leaves the former one.
func (f *pageFile) save(path string) error {
	var page bytes.Buffer
	if err := f.write(&page); err != nil {
		return err
	}
	temporary := filepath.Join(filepath.Dir(path), ".shmbench-"+rand.Text())
	err := os.WriteFile(temporary, page.Bytes(), f.mode)
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		os.Remove(temporary)
		return unwritable(path, err)
	}
	return nil
}
