// Package meetings tests programs that are started separately, and meet at a name. It has only tests.
package meetings
