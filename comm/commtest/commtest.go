// Package commtest runs a test as several ranks, each a real process.
//
//	func TestRing(t *testing.T) {
//		commtest.Run(t, 4, func(t *testing.T, world *comm.Comm) {
//			if err := world.Barrier(); err != nil {
//				t.Fatal(err)
//			}
//		})
//	}
package commtest

import (
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/ranks"
)

// Run runs body on n ranks, which are the test binary started again for just the
// calling test or subtest. It ends the test as failed, with the ranks' output,
// if one of them fails or they hang for two minutes, and as skipped if one skips.
//
// Every rank also executes the code of the test that comes before the call.
func Run(t *testing.T, n int, body func(t *testing.T, world *comm.Comm)) {
	t.Helper()
	ranks.Run(t, n, body)
}
