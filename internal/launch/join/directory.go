package join

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/shmrma/shmrma/internal/pmi"
)

const (
	patience      = 5 * time.Minute // for the slowest rank to start
	longestPoll   = 100 * time.Millisecond
	largestNotice = 64 << 10
)

// A directoryBoard has one file for each rank and round, which holds a notice.
type directoryBoard struct {
	directory, job string
	rank, round    int
	patience       time.Duration
}

// A notice is believed only once it repeats the reader's own nonce. So a file
// left by an earlier job, even one of the same name, is never taken for fresh.
type notice struct {
	Nonce string
	Value []byte
	Seen  map[int]string // the nonces in the neighbours' files
}

func throughDirectory(directory string) (Member, error) {
	m, err := readPlace(openMPIRank, openMPISize)
	if err != nil {
		return m, err
	}
	if os.Getenv(openMPILocalSize) == os.Getenv(openMPISize) {
		directory = cmp.Or(directory, os.Getenv(pmixDirectory)) // mpirun makes it for this job, and removes it
	}
	if directory == "" {
		return m, fmt.Errorf("%w: mpirun has put %s of the %d ranks on this node; set SHMRMA_RENDEZVOUS to a directory that all nodes share, and pass it on with -x",
			pmi.ErrLauncher, os.Getenv(openMPILocalSize), m.Size)
	}
	// Open MPI 4 names jobs by 16 bits, but also draws a random string for each.
	m.Board = newDirectoryBoard(directory, os.Getenv(pmixJob)+os.Getenv("OMPI_MCA_orte_precondition_transports"), m.Rank)
	return m, nil
}

func newDirectoryBoard(directory, job string, rank int) *directoryBoard {
	sum := sha256.Sum256([]byte(job))
	return &directoryBoard{directory, fmt.Sprintf("shmrma-%d-%x", os.Geteuid(), sum[:8]), rank, 0, patience}
}

func (b *directoryBoard) name(rank int) string { return fmt.Sprintf("%s.%d.%d", b.job, b.round, rank) }

func (b *directoryBoard) Exchange(value []byte, neighbours []int) ([][]byte, error) {
	b.round++
	own := notice{rand.Text(), value, map[int]string{}}
	values := make([][]byte, len(neighbours))
	deadline := time.Now().Add(b.patience)
	for poll, changed := time.Millisecond, true; ; poll, changed = min(2*poll, longestPoll), false {
		var missing []int
		for i, rank := range neighbours {
			theirs, err := b.read(rank)
			if err != nil {
				return nil, fmt.Errorf("%w: rendezvous: %w", pmi.ErrLauncher, err)
			}
			if theirs.Nonce != "" && own.Seen[rank] != theirs.Nonce {
				own.Seen[rank], changed = theirs.Nonce, true
			}
			if theirs.Seen[b.rank] == own.Nonce {
				values[i] = theirs.Value
			} else if values[i] == nil {
				missing = append(missing, rank)
			}
		}
		if changed {
			if err := b.write(own); err != nil {
				return nil, fmt.Errorf("%w: rendezvous: %w", pmi.ErrLauncher, err)
			}
		}
		if missing == nil {
			return values, nil
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("%w: ranks %v did not appear in %s within %v; do all nodes share it?", pmi.ErrLauncher, missing, b.directory, b.patience)
		}
		time.Sleep(poll)
	}
}

// read returns an empty notice if the rank has not written a whole one.
func (b *directoryBoard) read(rank int) (notice, error) {
	// Opening the directory makes an NFS client forget that the file was absent.
	root, err := os.OpenRoot(b.directory)
	if err != nil {
		return notice{}, err
	}
	defer root.Close()
	file, err := root.OpenFile(b.name(rank), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE) {
		return notice{}, nil
	} else if err != nil {
		return notice{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return notice{}, nil // replaced under us, on NFS
	}
	if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Geteuid() {
		return notice{}, fmt.Errorf("%s belongs to user %d, who would be let into the job", file.Name(), owner)
	}
	var n notice
	if json.NewDecoder(io.LimitReader(file, largestNotice)).Decode(&n) != nil {
		return notice{}, nil
	}
	return n, nil
}

func (b *directoryBoard) write(n notice) error {
	file, err := os.CreateTemp(b.directory, b.name(b.rank)+"-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(json.NewEncoder(file).Encode(n), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), filepath.Join(b.directory, b.name(b.rank)))
}

func (b *directoryBoard) Close() (err error) {
	for ; b.round > 0; b.round-- {
		err = errors.Join(err, os.Remove(filepath.Join(b.directory, b.name(b.rank))))
	}
	return err
}
