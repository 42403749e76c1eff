# The Go packages under the race detector, which needs a C compiler. Packages whose tests
# only drive other programs are left out.
DEBIAN_PACKAGES += gcc

.PHONY: test-race

test-race:
	go test -race -short -timeout 15m $$(go list ./... | grep -vE '/(mpi|models|cmd|bench/compare|internal/testing/guest)(/|$$)')
