package vma

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// Count returns how many mappings the process has, in time proportional to that.
func (m *Maps) Count() (count int, err error) {
	for at := int64(0); ; {
		n, err := m.file.ReadAt(m.name[:], at)
		at, count = at+int64(n), count+bytes.Count(m.name[:n], []byte{'\n'})
		if errors.Is(err, io.EOF) {
			return count, nil
		}
		if err != nil {
			return 0, fmt.Errorf("count the mappings: %w", err)
		}
	}
}
