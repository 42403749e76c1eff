// Package holders decides whether pages may be swapped.
package holders

import "errors"

// ErrBusy marks a refusal that may pass, such as for a transfer under way. All others last.
var ErrBusy = errors.New("the pages are busy")
