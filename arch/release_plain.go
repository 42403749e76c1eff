//go:build amd64 && !race

package arch

// Every x86 store is a release, and Go's compiler keeps stores in order.

func storeRelease32(p *uint32, v uint32) { *p = v }
func storeRelease64(p *uint64, v uint64) { *p = v }
