package test

import "testing"

func (h host) testDeclined(t *testing.T) {
	driver := "GPU_DRIVER=" + h.compile(t, "gcc", "libcuda.so.1", "-shared", "-x", "c", "-")
	const cases = "declined_windows_keep_their_pages declined_windows_put_off_a_release declined_windows_lose_no_put " +
		"declined_for_memory_without_access declined_beside_a_gpu_driver"
	h.run(t, cRun{"default", 2, driver, cases})
	sendersWrite := "UCX_RNDV_SCHEME=put_zcopy"
	if h.component {
		h.run(t, cRun{"preloaded", 2, driver, cases}, "--preload")
		sendersWrite = "OMPI_MCA_btl_vader_flags=send,put"
	}
	if h.name != "given" { // which may use neither
		h.run(t, cRun{
			"set", 2, driver + " SHMRMA_GPU_BUFFERS=0 " + sendersWrite,
			"nothing_is_swapped_under_senders_that_write declined_beside_a_gpu_driver",
		})
	}
}
