// Package pmi speaks version 1 of the Process Management Interface, by which a
// launcher tells ranks who they are and lets them exchange short strings.
// MPICH's mpiexec and Slurm's pmi2 plug-in serve it, as does [Server].
//
// A message is one line of name=value fields, of which the first is cmd.
package pmi

import (
	"bufio"
	"errors"
	"io"
	"strings"
)

// The variables by which a launcher reaches a rank.
const (
	SocketVariable = "PMI_FD"
	RankVariable   = "PMI_RANK"
	SizeVariable   = "PMI_SIZE"
)

// Limits in bytes. maxValue is the one that both MPICH and Slurm allow.
const (
	maxValue = 1023
	maxLine  = 4096
)

// ErrLauncher is wrapped by errors that come from the launcher or its absence.
var ErrLauncher = errors.New("launcher")

type message map[string]string

func newScanner(r io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	return lines
}

func parse(line string) message {
	m := message{}
	for field := range strings.FieldsSeq(line) {
		name, value, _ := strings.Cut(field, "=")
		m[name] = value
	}
	return m
}
