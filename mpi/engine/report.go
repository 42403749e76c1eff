//go:build cgo

package main

// #include "engine.h"
import "C"

import (
	"encoding/json"

	"github.com/shmrma/shmrma/internal/tally"
)

//export shmrma_report
func shmrma_report(record **C.char) {
	text, _ := json.Marshal(tally.Counted()) // It holds only numbers and strings.
	*record = C.CString(string(text))
}
