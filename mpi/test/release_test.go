package test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/adopt/holders"
	"github.com/shmrma/shmrma/internal/testing/need"
)

func (h host) jemalloc(t *testing.T) string {
	jemalloc := strings.TrimSpace(succeed(t, nil, h.mpicc, "-print-file-name=libjemalloc.so.2"))
	if !filepath.IsAbs(jemalloc) {
		need.Missing(t, "libjemalloc2 is not installed; run `make deps`")
	}
	return jemalloc
}

func (h host) testRelease(t *testing.T) {
	h.run(t, cRun{"jemalloc", 2, "LD_PRELOAD=" + h.jemalloc(t) + " MALLOC_CONF=dirty_decay_ms:0", "release_after_free_under_jemalloc"})
	if err := holders.TryPageTest(); err != nil {
		need.Hardware(t, "this kernel cannot migrate pages: "+err.Error())
	}
	h.run(t, cRun{"held", 2, "", "release_then_realloc_with_a_page_pinned release_waits_for_a_holder release_leaves_other_madvise_alone"})
}
