//go:build !race

package arena

const raceDetector = false

func raceAcquire() {}
func raceRelease() {}
