// Command shmbench times one-sided operations on this machine.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/shmrma/shmrma/internal/doctor"
	"github.com/shmrma/shmrma/internal/launch"
	"github.com/shmrma/shmrma/internal/launch/join"
)

// The exit statuses.
const (
	failed    = 1
	misused   = 2
	signalled = 128 // plus the signal's number
)

func main() {
	doctor.ServeTrial()
	request, invalid := parse(os.Args[1:])
	switch {
	case request == nil && invalid == nil: // help was printed
	case invalid == nil && request.page != nil:
		os.Exit(request.page.run())
	case join.Launched():
		os.Exit(runAsRank(request, invalid))
	case invalid != nil:
		complain(invalid)
		os.Exit(misused)
	case request.comparison != nil:
		os.Exit(runComparison(request))
	default:
		os.Exit(startRanks(request))
	}
}

func complain(err error) {
	for line := range strings.Lines(err.Error() + "\n") {
		fmt.Fprint(os.Stderr, "shmbench: "+line)
	}
}

// startRanks runs this same command line as a job.
func startRanks(r *request) (status int) {
	program, err := os.Executable()
	var job *launch.Job
	if err == nil {
		job, err = launch.NewJob(r.ranks, append([]string{program}, os.Args[1:]...))
	}
	if err == nil {
		job.Placement, job.Grace, job.Ranks[0].Input = r.placement, writingTime, nil
		err = job.RunInForeground()
	}
	if err == nil {
		return 0
	}
	exit, ended := errors.AsType[launch.Exit](err)
	if !ended {
		complain(err)
		return failed
	}
	if exit.Status.Signaled() { // otherwise the rank has spoken for itself
		complain(err)
	}
	return exit.Code()
}
