// Package test tries the commands as `make install` leaves them.
package test
