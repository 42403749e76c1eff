package jobreport

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// mpi/report/gather.c gives these names.
const recordSuffix = ".record"

var jobFolder = regexp.MustCompile(`^\.shmrma-report-[0-9a-f]{16}`)

// Deliver gives the report on the ranks' files in a folder, and removes them and it.
// What goes wrong on the way is a line in the text.
func Deliver(folder string, text io.Writer) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	var sum Sum
	var unread error
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), recordSuffix) {
			if err := sum.take(filepath.Join(folder, entry.Name())); err != nil && unread == nil {
				unread = fmt.Errorf("%s: %w", entry.Name(), err)
			}
		}
	}
	if len(sum.processes) == 0 {
		return errors.Join(fmt.Errorf("no rank has left a record in %s", folder), unread)
	}
	_ = os.Remove(folder) // It stays if it holds anything else.
	sweep(filepath.Dir(folder))
	job, lines := sum.Job(), ""
	if job.Output.Text {
		lines = job.Text()
	}
	if unread != nil {
		lines += fmt.Sprintf("shmrma: the report lacks some counts: %v\n", unread)
	}
	if job.Output.JSON != "" {
		if err := job.save(); err != nil {
			lines += "shmrma: " + strings.Map(printable, "cannot write SHMRMA_REPORT_JSON: "+err.Error()) + "\n"
		}
	}
	_, err = io.WriteString(text, lines)
	return err
}

// sweep removes the folders of jobs that were killed long ago.
func sweep(place string) {
	const longestJob = 30 * 24 * time.Hour
	entries, _ := os.ReadDir(place)
	for _, entry := range entries {
		var info unix.Stat_t
		path := filepath.Join(place, entry.Name())
		if jobFolder.MatchString(entry.Name()) && unix.Lstat(path, &info) == nil &&
			int(info.Uid) == os.Geteuid() && time.Since(time.Unix(info.Mtim.Unix())) > longestJob {
			_ = os.RemoveAll(path) // The next report tries again.
		}
	}
}

func (s *Sum) take(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(s.Add(file), file.Close(), os.Remove(path))
}

// save gives the file a name of its own where several reports could meet.
func (j *Job) save() error {
	path := j.Output.JSON
	if !filepath.IsAbs(path) {
		path = j.Output.Folder + "/" + path
	}
	node, _ := os.Hostname()
	unique := fmt.Sprintf("%s-%s-%d", time.Now().UTC().Format("20060102T150405Z"), node, os.Getpid())
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir():
		path = filepath.Join(path, "shmrma-"+unique+".json")
	case j.Spawned && (err != nil || info.Mode().IsRegular()):
		path = strings.TrimSuffix(path, ".json") + ".spawned-" + unique + ".json"
	}
	// A pipe that nobody reads must not keep the job from ending.
	flags := os.O_WRONLY | os.O_CREATE | os.O_TRUNC | unix.O_NONBLOCK
	file, err := os.OpenFile(path, flags, 0o666)
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(file)
	encoder.SetIndent("", "  ")
	return errors.Join(encoder.Encode(j), file.Close())
}
