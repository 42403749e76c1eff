package arena

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/shared"
	"github.com/shmrma/shmrma/internal/wait"
)

// A client announces itself behind slow stores, and then stays. Only membarrier keeps
// the owner from shutting the stripe over its head. The fault shows while both run at once.
func TestLitmusShuttingSeesEveryAnnouncement(t *testing.T) {
	needBarriers(t)
	const begun, shut = 0, 1 // cells that count trials
	s, owner, client := withClient(t, func(s *site, g *Client, _ child.Conn) {
		slow := shared.NewSlowStores()
		for trial := uint64(1); !s.stop.Load(); trial++ {
			g.Arena.Stripes[index].Shuttings = 0
			open(t, g, 2*FirstRunToOpen)
			arch.StoreRelease64(&s.cells[begun], trial)
			slow.Issue(int(trial % 200))
			if slot := g.Announce(address); slot != nil {
				overrun := false
				for range 5000 {
					overrun = overrun || atomic.LoadUint64(&s.cells[shut]) == trial
				}
				if slot.Withdraw(); overrun {
					t.Errorf("in trial %d the stripe was shut under an announcement", trial)
				}
			}
			for atomic.LoadUint64(&s.cells[shut]) < trial && !s.stop.Load() {
				runtime.Gosched()
			}
		}
	})
	end := time.Now().Add(2 * time.Second)
	for trial := uint64(1); trial < uint64(shared.Rounds(20000)) && (trial == 1 || time.Now().Before(end)); trial++ {
		for atomic.LoadUint64(&s.cells[begun]) < trial {
			arch.Pause()
		}
		child.Must(t, owner.Lock(stripe, wait.Watch{}))
		owner.Unlock(stripe)
		atomic.StoreUint64(&s.cells[shut], trial)
	}
	s.stop.Store(true)
	client.Wait()
}
