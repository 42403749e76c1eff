// Package manual tests the README and docs/ against the tree. It has only tests.
package manual
