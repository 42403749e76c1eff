package jobreport

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shmrma/shmrma/internal/region"
)

// Unadopted is what a window that spans nodes has lost because nobody asked for adoption.
// Ranks tell their windows apart only by the order in which they made them.
type Unadopted struct {
	Window   int  `json:"window"`    // counts from 1
	AndLater bool `json:"and_later"` // the entry sums up all from that one on

	// The buffers and attachments that asking would have had adopted.
	Ranges int64 `json:"ranges"`
	Size   int64 `json:"size"`

	// The puts and gets to node-mates that went to the host instead, with their flushes.
	Operations int64         `json:"operations"`
	Bytes      int64         `json:"bytes"`
	Time       time.Duration `json:"time_ns"`

	// Estimates, summed over the ranks.
	Saving time.Duration `json:"saving_ns"`
	Cost   time.Duration `json:"cost_ns"`
}

// These err against adoption, so that advice holds on a slow machine too.
const (
	mappedOperation = 50 * time.Nanosecond
	mappedKiB       = 250 * time.Nanosecond
	engineStart     = 10 * time.Millisecond // on each rank
)

func (u Unadopted) plus(v Unadopted) Unadopted {
	return Unadopted{
		v.Window, v.AndLater, u.Ranges + v.Ranges, u.Size + v.Size,
		u.Operations + v.Operations, u.Bytes + v.Bytes, u.Time + v.Time, u.Saving + v.Saving, u.Cost + v.Cost,
	}
}

// weigh lists the windows that have unadopted memory, with their estimates.
func weigh(windows map[int]Unadopted, costPerMiB time.Duration) []Unadopted {
	list := []Unadopted{}
	for _, number := range slices.Sorted(maps.Keys(windows)) {
		if u := windows[number]; u.Ranges > 0 {
			u.Saving = max(0, u.Time-time.Duration(u.Operations)*mappedOperation-time.Duration(u.Bytes>>10)*mappedKiB)
			u.Cost = time.Duration(u.Ranges) * region.AdoptionCost(costPerMiB, int(u.Size/u.Ranges))
			list = append(list, u)
		}
	}
	return list
}

// adviseAsking names the setting if the windows that would lose by it take little of the gain, and else the info key.
func adviseAsking(j *Job) string {
	var all, paying Unadopted
	var names []string
	for _, u := range j.Unadopted {
		if all = all.plus(u); u.Saving > u.Cost {
			paying = paying.plus(u)
			names = append(names, strconv.Itoa(u.Window))
		}
	}
	if paying.AndLater {
		names[len(names)-1] += " and later"
	}
	start := time.Duration(j.Reporting) * engineStart
	gain := func(u Unadopted) time.Duration { return u.Saving - u.Cost - start }
	best, remedy := all, "set SHMRMA_ADOPT=always"
	if gain(all) < gain(paying)*9/10 || !j.notable(gain(all)) {
		best, remedy = paying, "set the info key shmrma_adopt=always on number "+strings.Join(names, ", ")+
			" of the create and dynamic windows that span nodes"
	}
	if !j.notable(gain(best)) {
		return ""
	}
	return fmt.Sprintf("%s to node-mates took %s in the host, %s of the run, and adoption would have cost about %s; %s, or use MPI_Alloc_mem",
		count(best.Operations, "transfer"), duration(best.Time), percent(j.share(best.Time)), duration(best.Cost+start), remedy)
}
