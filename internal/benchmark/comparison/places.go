package comparison

import (
	"fmt"
	"math/big"
	"strings"
)

// A place is where a rank may run.
type place struct {
	Host string `json:"host"`
	CPUs string `json:"allowed_cpus"` // as the kernel lists them

	allowed, core big.Int // masks of those CPUs, and of the threads of the first one's core
}

func parsePlace(text string) *place {
	var p place
	var allowed, core string
	_, _ = fmt.Sscan(text, &p.Host, &p.CPUs, &allowed, &core) // what is missing stays empty
	for mask, hex := range map[*big.Int]string{&p.allowed: allowed, &p.core: core} {
		if _, ok := mask.SetString(strings.ReplaceAll(hex, ",", ""), 16); !ok {
			mask.SetInt64(0)
		}
	}
	return &p
}

func overlap(a, b *big.Int) bool { return new(big.Int).And(a, b).Sign() != 0 }

func (p *place) onOneCore() bool { return new(big.Int).AndNot(&p.allowed, &p.core).Sign() == 0 }

// describePair says where two ranks of one node run, and whether each has a core of its own.
func describePair(a, b *place) (text string, apart bool) {
	where := fmt.Sprintf("2 on %s; ", a.Host)
	switch {
	case a.allowed.Sign() == 0 || b.allowed.Sign() == 0:
		return where + "their binding is unknown", false
	case a.onOneCore() && b.onOneCore() && overlap(&a.core, &b.core):
		return where + fmt.Sprintf("they share a core (CPUs %s and %s)", a.CPUs, b.CPUs), false
	case overlap(&a.allowed, &b.allowed):
		return where + fmt.Sprintf("not bound to cores of their own (CPUs %s and %s)", a.CPUs, b.CPUs), false
	}
	return where + fmt.Sprintf("bound to CPUs %s and %s", a.CPUs, b.CPUs), true
}
