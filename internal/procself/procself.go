// Package procself reads what /proc says of this process. It asks about the calling
// thread, because /proc/self is empty once a C program's main thread has ended.
package procself

import (
	"os"
	"runtime"
)

// Read returns a file such as "status".
func Read(name string) ([]byte, error) {
	// Otherwise the thread may pass to a goroutine that ends it before the file is read.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return os.ReadFile("/proc/thread-self/" + name)
}
