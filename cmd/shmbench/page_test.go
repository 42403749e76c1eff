package main

import (
	"bufio"
	"html"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
)

const formerPage, secret = "the former page", "no-business-of-the-page"

// pageShells are the command alone, and as the ranks of a launcher.
func pageShells(t *testing.T, test func(t *testing.T, s shell, folder string)) {
	env := []string{"SHMRMA_INTERFACE=lo", "SOME_TOKEN=" + secret}
	t.Run("alone", func(t *testing.T) { test(t, shell{t: t, env: env}, t.TempDir()) })
	t.Run("launched", func(t *testing.T) {
		test(t, shell{t: t, env: env, launcher: []string{need.Program(t, "mpiexec.mpich"), "-n", "3"}}, t.TempDir())
	})
}

// endedWith allows for a launcher that reports the status of a rank which it has killed.
func (s shell) endedWith(status, want int) bool {
	return status == want || s.launcher != nil && status != 0
}

func smallPage(path string, more ...string) []string {
	return append([]string{"report", "-n", "3", "--flavor", "create", "--cell", "put_8B", "-o", path}, more...)
}

func readPage(t *testing.T, path string) string {
	t.Helper()
	page, err := os.ReadFile(path)
	child.Must(t, err)
	return html.UnescapeString(string(page))
}

func wantInPage(t *testing.T, page string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?s)" + pattern).MatchString(page) {
			t.Errorf("no match for %q in:\n%s", pattern, regexp.MustCompile(`(?s)<svg.*?</svg>`).ReplaceAllString(page, ""))
		}
	}
}

func wantFiles(t *testing.T, folder string, count int) {
	t.Helper()
	if files, _ := os.ReadDir(folder); len(files) != count {
		t.Errorf("the folder has %v, want %d files", files, count)
	}
}

func TestPageReplacesTheFormerOne(t *testing.T) {
	pageShells(t, func(t *testing.T, s shell, folder string) {
		path := filepath.Join(folder, "a <page>.html")
		child.Must(t, os.WriteFile(path, []byte(formerPage), 0o600))
		if _, stderr, status := s.try(smallPage(path)...); status != 0 || strings.Count(stderr, "wrote ") != 1 {
			t.Fatalf("status %d\n%s", status, stderr)
		}
		page := readPage(t, path)
		wantInPage(t, page, `<dt>version`, `--cell put_8B`, `SHMRMA_INTERFACE=lo`, `<dt>socket</dt><dd><b class="works">`,
			`on create windows \(\w`, `"from":1,[^\n]*"to":2`, `a fence on 3 ranks`, `(<svg.*){4}`)
		if strings.Contains(page, secret) || strings.Contains(page, "ncomplete") {
			t.Error("the page has a foreign variable, or calls itself incomplete")
		}
		if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
			t.Errorf("the file is no longer private: %v", err)
		}
		wantFiles(t, folder, 1)
	})
}

// No route to a create window is left, while allocate windows work.
func TestPageOutlivesAFailedPart(t *testing.T) {
	pageShells(t, func(t *testing.T, s shell, folder string) {
		path := filepath.Join(folder, "page.html")
		s.env = append(s.env, "SHMRMA_ADOPT=never")
		if _, stderr, status := s.try(smallPage(path, "--route", "shm")...); !s.endedWith(status, failed) {
			t.Errorf("status %d\n%s", status, stderr)
		}
		page := readPage(t, path)
		wantInPage(t, page, `class="works"`, `id="cells".*Incomplete:</b> [^\n]*create window.*id="matrix"`)
		if s.launcher == nil {
			wantInPage(t, page, `From rank to rank takes`, `a fence on 3 ranks`)
		} else { // the target is left waiting for the origin
			wantInPage(t, page, `(not run: [^\n]* after cells.*){2}`)
		}
		wantFiles(t, folder, 1)
	})
}

func TestInterruptedPageKeepsTheFormerOne(t *testing.T) {
	pageShells(t, func(t *testing.T, s shell, folder string) {
		path := filepath.Join(folder, "page.html")
		child.Must(t, os.WriteFile(path, []byte(formerPage), 0o600))
		cmd := s.command(smallPage(path, "--batch", "1m")...)
		stderr, err := cmd.StderrPipe()
		child.Must(t, err)
		child.Must(t, cmd.Start())
		for lines := bufio.NewScanner(stderr); lines.Scan() && lines.Text() != "2 of 4: cells"; {
		}
		child.Must(t, cmd.Process.Signal(syscall.SIGTERM)) // a background job ignores SIGINT
		rest, _ := io.ReadAll(stderr)
		if err := cmd.Wait(); s.launcher == nil && cmd.ProcessState.ExitCode() != 128+int(syscall.SIGTERM) {
			t.Errorf("%v\n%s", err, rest)
		}
		reason := "not run: interrupted by SIGTERM"
		if s.launcher != nil { // which may kill the ranks before they have written
			reason = "(not run|was killed)"
		}
		wantInPage(t, readPage(t, path), formerPage)
		wantInPage(t, readPage(t, filepath.Join(folder, "page.incomplete.html")), `page is incomplete`, `class="works"`, `id="scale".*`+reason)
	})
}

func TestPageBoundsEachPart(t *testing.T) {
	stdout, stderr, status := shell{t: t}.try(smallPage("-", "--time-limit", "1ns")...)
	if status != failed {
		t.Errorf("status %d\n%s", status, stderr)
	}
	wantInPage(t, stdout, `(stopped after 1ns.*){4}`)
}

func TestPageRefusesBeforeItMeasures(t *testing.T) {
	pageShells(t, func(t *testing.T, s shell, folder string) {
		for path, reason := range map[string]string{folder: "no regular file", filepath.Join(folder, "none", "page.html"): "no such file"} {
			if _, stderr, status := s.try(smallPage(path)...); !s.endedWith(status, misused) || strings.Count(stderr, reason) != 1 || strings.Contains(stderr, "of 4") {
				t.Errorf("-o %s: status %d\n%s", path, status, stderr)
			}
		}
		s.refuses(smallPage(filepath.Join(folder, "page.html"), "-f", "csv"), "--format")
		wantFiles(t, folder, 0)
	})
}

func TestMatrixOfALargeJobIsSampledEvenly(t *testing.T) {
	for _, size := range []int{2, 48, 64, 65, 100, 256} {
		count, last := 0, 0
		for rank := range size {
			if sampled(rank, size, mostInMatrix) {
				count, last = count+1, rank
			}
		}
		if !sampled(0, size, mostInMatrix) || count != min(size, mostInMatrix) || size-last > size/mostInMatrix+1 {
			t.Errorf("of %d ranks, %d are chosen, up to rank %d", size, count, last)
		}
	}
}
