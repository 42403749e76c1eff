//go:build !race

package route

import "github.com/shmrma/shmrma/arch"

const raceDetector = false

var copyForPeer = arch.CopyStrided
