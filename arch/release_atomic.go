//go:build !amd64 || race

package arch

import "sync/atomic"

// These compile to STLR on arm64, and the race detector understands them.

func storeRelease32(p *uint32, v uint32) { atomic.StoreUint32(p, v) }
func storeRelease64(p *uint64, v uint64) { atomic.StoreUint64(p, v) }
