package procself

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"strings"
)

// EachMapping visits the lines of /proc/self/maps with their page sizes, until visit
// returns false. The kernel walks the page tables of each, so it is slow.
func EachMapping(visit func(line string, pageSize uintptr) bool) error {
	runtime.LockOSThread() // as in Read
	defer runtime.UnlockOSThread()
	smaps, err := os.Open("/proc/thread-self/smaps")
	if err != nil {
		return err
	}
	defer smaps.Close()
	var heading string
	lines := bufio.NewScanner(smaps)
	for lines.Scan() {
		name, value, _ := strings.Cut(lines.Text(), " ")
		if !strings.HasSuffix(name, ":") {
			heading = lines.Text()
		} else if name == "KernelPageSize:" {
			var kiB uintptr
			if _, err := fmt.Sscan(value, &kiB); err != nil {
				return fmt.Errorf("/proc/self/smaps: %q: %w", heading, err)
			}
			if !visit(heading, kiB<<10) {
				break
			}
		}
	}
	return lines.Err()
}
