package comparison

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
)

var assignment = regexp.MustCompile(`^\w+=`)

// splitCommand reads a command as a shell does, and finds its program, whose path may have unquoted spaces.
func splitCommand(text string) ([]string, error) {
	if program, err := findProgram(strings.TrimSpace(text)); err == nil {
		return []string{program}, nil
	}
	words, err := shellquote.Split(text)
	switch {
	case err != nil:
		return nil, err
	case len(words) == 0:
		return nil, errors.New("it names no program")
	case assignment.MatchString(words[0]):
		words = slices.Insert(words, 0, "env")
	}
	for n := 1; n <= len(words); n++ {
		if program, err := findProgram(strings.Join(words[:n], " ")); err == nil {
			return append([]string{program}, words[n:]...), nil
		}
	}
	_, err = findProgram(words[0])
	return nil, err
}

func findProgram(name string) (string, error) {
	if rest, found := strings.CutPrefix(name, "~/"); found {
		name = filepath.Join(os.Getenv("HOME"), rest)
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%q: %w", name, errors.Unwrap(err))
	}
	return filepath.Abs(path)
}

var (
	knownLauncher = regexp.MustCompile(`(^|/)(mpiexec|mpirun|orterun|prterun|srun|aprun|jsrun)(\.[\w.]+)?$`)
	rankCount     = regexp.MustCompile(` (?:--?np?|--ntasks|--nrs)[ =]?(\d+) `)
	nodeCount     = regexp.MustCompile(` (-N|--nodes)`)
)

// withTwoRanks asks a known launcher for two ranks, unless it has a count. Any other is taken as it is.
func withTwoRanks(launcher []string) ([]string, error) {
	at := slices.IndexFunc(launcher, knownLauncher.MatchString)
	if at < 0 {
		return launcher, nil
	}
	options := " " + strings.Join(launcher[at+1:], " ") + " "
	switch count := rankCount.FindStringSubmatch(options); {
	case count != nil && count[1] != "2":
		return nil, fmt.Errorf("the comparison needs exactly 2 ranks, not %s", count[1])
	case count != nil:
		return launcher, nil
	case filepath.Base(launcher[at]) == "srun" && !nodeCount.MatchString(options):
		return slices.Insert(launcher, at+1, "-N", "1", "-n", "2"), nil
	}
	return slices.Insert(launcher, at+1, "-n", "2"), nil
}
