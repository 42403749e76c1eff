//go:build noasm

package arch

func defaultStreamCutoff() int { return 4 << 20 }
func pause()                   {}
func await(*uint32, uint32)    {}
