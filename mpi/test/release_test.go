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
	if h.component {
		// A verbs device's name and a pin that counts in VmPin make the release sweep the host's caches.
		need.Root(t, "make devices")
		need.Program(t, "mount")
		const withVerbs = `mount -t tmpfs none /dev; mknod /dev/null c 1 3; mknod /dev/zero c 1 5; mknod /dev/urandom c 1 9
			mkdir /dev/shm /dev/infiniband; : >/dev/infiniband/uverbs0; exec "$@"`
		h.run(t, cRun{"swept_with_component_and_preload", 1, "", "release_waits_for_a_holder"},
			need.Program(t, "unshare"), "--mount", "sh", "-ec", withVerbs, "sh",
			need.Program(t, "setpriv"), "--bounding-set", "-ipc_lock", "env", "-u", "LD_PRELOAD", h.shmrma, "wrap", "--preload")
	}
}
