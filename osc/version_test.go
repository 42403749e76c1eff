package osc_test

import (
	"os"
	"strconv"
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/wire"
	"github.com/shmrma/shmrma/osc"
)

func TestRanksOfDifferentLayoutsRefuseEachOther(t *testing.T) {
	for name, declare := range map[string]func(wire.Layer, ...any){"sent": wire.DeclareSent, "mapped": wire.DeclareMapped} {
		t.Run(name, func(t *testing.T) {
			ranks.Start(t, 2, func(*testing.T) {
				rank := must(strconv.Atoi(os.Getenv("PMI_RANK")))
				if rank == 1 {
					declare(wire.Windows, (*struct{ Novel uint64 })(nil))
				}
				refused(errorOf(comm.Init()), osc.ErrProtocol, "windows", "one build")
				refused(errorOf(osc.CreateDynamic(newPiped(os.Getenv("PIPES"), rank))), osc.ErrProtocol, "windows", "one build")
			}, ranks.Env("PIPES="+t.TempDir()))
		})
	}
}
