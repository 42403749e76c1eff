package test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/need"
)

func (h host) testRelease(t *testing.T) {
	h.run(t, cRun{"held", 2, "", "release_then_realloc_with_a_page_pinned release_leaves_other_madvise_alone"})
	jemalloc := strings.TrimSpace(succeed(t, nil, h.mpicc, "-print-file-name=libjemalloc.so.2"))
	if !filepath.IsAbs(jemalloc) {
		need.Missing(t, "libjemalloc2 is not installed; run `make deps`")
	}
	h.run(t, cRun{"jemalloc", 2, "LD_PRELOAD=" + jemalloc + " MALLOC_CONF=dirty_decay_ms:0", "release_after_free_under_jemalloc"})
}
