package jobreport

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func rankRecord(rank, ranks int, more string) string {
	return fmt.Sprintf(`{"process":{"node":"n%d","pid":7,"program":"a.out","rank":%d,"ranks":%d,"elapsed_ns":10000000000,"text":true%s}}`, rank, rank, ranks, more)
}

func deliver(t *testing.T, records ...string) string {
	t.Helper()
	folder := t.TempDir()
	for i, record := range records {
		if err := os.WriteFile(filepath.Join(folder, fmt.Sprint(i, recordSuffix)), []byte(record), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var text strings.Builder
	if err := Deliver(folder, &text); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(folder); err == nil {
		t.Error("the records stay")
	}
	return text.String()
}

func TestText(t *testing.T) {
	const both = `{"traffic":{"route":0,"operations":1000000,"bytes":1073741824,"time_ns":123456789}}
		{"traffic":{"route":3,"operations":10,"bytes":1073741824,"time_ns":1000000000}}
		{"adoption":{"ranges":1,"bytes":4096,"freezes":2,"frozen_ns":300000000,"longest_freeze_ns":200000000},
		"refusals":[{"of":"cma","reason":"access\ndenied","count":1}]}`
	windows := func(led int) string {
		return fmt.Sprintf(`{"windows":{"call":"MPI_Win_create","served":true,"joined":3,"led":%d}}
			{"windows":{"call":"MPI_Win_allocate","reason":"nodes","words":"two nodes","joined":1,"led":%d}}`, 2+led, led)
	}
	got := deliver(t, rankRecord(0, 2, "")+windows(1)+both, rankRecord(1, 2, "")+windows(0)+both, rankRecord(1, 2, ""))
	const want = `shmrma: report on a.out: 2 ranks on 2 nodes, 10s
shmrma: windows: 5 served (5 create), 1 left to the host MPI
shmrma:   1 left (allocate): two nodes
shmrma: >99.9% of the operations and 50.0% of the bytes went straight to shared memory
shmrma:   route        operations      bytes  time (sampled)  of the run
shmrma:   shm           2,000,000    2.0 GiB           247ms        1.2%
shmrma:   socket               20    2.0 GiB              2s       10.0%
shmrma: adopted 8.0 KiB in 2 ranges; frozen 4 times, for 600ms in all and at most 200ms
shmrma: cma refused 2 times: access?denied; remedy: set kernel.yama.ptrace_scope=0, or give the container SYS_PTRACE
shmrma: advice: copy routes took 10.0% of the run; take the memory from MPI_Win_allocate or MPI_Alloc_mem
shmrma: advice: freezes took 3.0% of the run; take the memory from MPI_Win_allocate or MPI_Alloc_mem, or keep windows longer
`
	if got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestTroubleIsALine(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := unix.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	for want, records := range map[string][]string{
		"1 of 4 ranks": {rankRecord(2, 4, "")},
		"1 rank left everything to the host MPI: off": {rankRecord(0, 1, `,"bypassed":"off"`)},
		"lacks some counts: 1.record":                 {rankRecord(0, 2, ""), rankRecord(1, 2, "") + `{"traffic":{"rou`},
		"no route 99":                                 {rankRecord(0, 1, "") + `{"traffic":{"route":99}}`},
		"cannot write SHMRMA_REPORT_JSON":             {rankRecord(0, 1, fmt.Sprintf(`,"json":%q`, pipe))},
		"and 6 rarer ones": {rankRecord(0, 1, "") + `{"refusals":[{"of":"a"},{"of":"b"},{"of":"c"},{"of":"d"},{"of":"e"},
			{"of":"f"},{"of":"g"},{"of":"h"},{"of":"i"}]}`},
	} {
		if got := deliver(t, records...); !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func TestJSONAloneIntoAFolder(t *testing.T) {
	folder := t.TempDir()
	text := deliver(t, rankRecord(0, 1, fmt.Sprintf(`,"text":false,"json":".","folder":%q,"program":"a\u0022\u000ab"`, folder)))
	files, _ := filepath.Glob(folder + "/shmrma-*.json")
	if text != "" || len(files) != 1 {
		t.Fatalf("printed %q, and wrote %v", text, files)
	}
	data, _ := os.ReadFile(files[0])
	var job Job
	if err := json.Unmarshal(data, &job); err != nil || job.Version != Version || job.Program != "a\"\nb" || strings.Contains(string(data), "null") {
		t.Errorf("%v in:\n%s", err, data)
	}
}

func TestOnlyOldJobsAreSwept(t *testing.T) {
	place := t.TempDir()
	for name, days := range map[string]int{".shmrma-report-0000000000000001": 31, ".shmrma-report-0000000000000002": 29, "thesis": 31} {
		then, path := time.Now().AddDate(0, 0, -days), filepath.Join(place, name)
		if err := errors.Join(os.MkdirAll(path+"/running", 0o700), os.Chtimes(path, then, then)); err != nil {
			t.Fatal(err)
		}
	}
	sweep(place)
	if left, _ := os.ReadDir(place); len(left) != 2 || !strings.HasSuffix(left[0].Name(), "2") {
		t.Errorf("left %v", left)
	}
}
