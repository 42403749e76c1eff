package join

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shmrma/shmrma/internal/pmi"
	"github.com/shmrma/shmrma/internal/testing/need"
)

// ring runs one exchange among four ranks that start one after another, and leaves its files.
func ring(t *testing.T, directory, generation string) (boards []Board) {
	var ranks sync.WaitGroup
	for rank := range 4 {
		board := &directoryBoard{directory: directory, job: "job", rank: rank, patience: time.Minute}
		boards = append(boards, board)
		ranks.Go(func() {
			neighbours := []int{(rank + 1) % 4, (rank + 3) % 4}
			values, err := board.Exchange(fmt.Append(nil, generation, rank), neighbours)
			if got, want := fmt.Sprintf("%s", values), fmt.Sprintf("[%s%d %[1]s%[3]d]", generation, neighbours[0], neighbours[1]); got != want || err != nil {
				t.Errorf("rank %d got %s, %v; want %s", rank, got, err, want)
			}
		})
		time.Sleep(20 * time.Millisecond)
	}
	ranks.Wait()
	return boards
}

func TestFilesOfAKilledJobOfTheSameNameAreHarmless(t *testing.T) {
	directory := t.TempDir()
	ring(t, directory, "stale")
	if err := os.WriteFile(filepath.Join(directory, "job.1.3"), []byte(`{"Nonce":`), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, board := range ring(t, directory, "fresh") {
		if err := board.Close(); err != nil {
			t.Error(err)
		}
	}
	if left, err := os.ReadDir(directory); len(left) != 0 || err != nil {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func wantFailure(t *testing.T, directory, part string) {
	t.Helper()
	board := &directoryBoard{directory: directory, job: "job", patience: 10 * time.Millisecond}
	if _, err := board.Exchange([]byte{1}, []int{1}); !errors.Is(err, pmi.ErrLauncher) || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want %q", err, part)
	}
}

func TestRendezvousFailures(t *testing.T) {
	wantFailure(t, t.TempDir(), "ranks [1] did not appear")
	wantFailure(t, filepath.Join(t.TempDir(), "absent"), "absent: no such file")
}

func TestAnotherUsersFileIsRefused(t *testing.T) {
	need.Root(t, "give a file away")
	directory := t.TempDir()
	name := filepath.Join(directory, "job.1.1")
	if err := errors.Join(os.WriteFile(name, nil, 0o600), os.Chown(name, 65534, 65534)); err != nil {
		t.Fatal(err)
	}
	wantFailure(t, directory, "belongs to user 65534")
}
