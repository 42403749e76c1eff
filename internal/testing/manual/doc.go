// Package manual tests the README, docs/ and the public comments against the code. It has only tests.
package manual
