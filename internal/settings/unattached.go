package settings

import (
	"slices"
	"strings"
)

// Unattached says what an MPI program's operation does outside a dynamic window's attachments.
type Unattached uint8

// The policies for such operations.
const (
	UnattachedAuto Unattached = iota // as the host does
	UnattachedCopy
	UnattachedError
)

func parseUnattached(text string) (Unattached, bool) {
	index := slices.Index([]string{"auto", "copy", "error"}, strings.ToLower(text))
	return Unattached(max(index, 0)), index >= 0
}

// Allows reports whether such operations are carried out, given whether the host would.
func (u Unattached) Allows(onHost bool) bool {
	return u == UnattachedCopy || u == UnattachedAuto && onHost
}
