package adopt

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/shmrma/shmrma/internal/adopt/vma"
)

// A mappingBudget leaves the last quarter of vm.max_map_count to the program, to
// the runtime's threads and to releases. The kernel tells how many mappings there
// are only by listing them, so a count serves for a while.
type mappingBudget struct {
	limit, counted int
	adoptions      int // since the count
	expires        time.Time
}

const (
	adoptionsPerCount = 16 // Each adds up to three mappings.
	countLifetime     = 50 // times what it took, so that counting costs little
	longestCount      = 5 * time.Second
)

// spend says why there is no room for another adoption, if there is none.
func (b *mappingBudget) spend(maps *vma.Maps) error {
	if now := time.Now(); b.adoptions >= adoptionsPerCount || now.After(b.expires) {
		counted, err := maps.Count()
		if err != nil {
			return err
		}
		*b = mappingBudget{limit: mappingLimit(), counted: counted, expires: now.Add(min(countLifetime*time.Since(now), longestCount))}
	}
	if b.counted > b.limit/4*3 {
		return fmt.Errorf("the process has %d mappings, over three quarters of vm.max_map_count (%d)", b.counted, b.limit)
	}
	b.adoptions++
	return nil
}

// mappingLimit returns vm.max_map_count, or the kernel's default if that is hidden.
func mappingLimit() int {
	text, _ := os.ReadFile("/proc/sys/vm/max_map_count")
	if limit, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		return limit
	}
	return 65530
}
