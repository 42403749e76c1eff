PREFIX ?= /usr/local
BUILD ?= build
VERSION ?= $(shell git describe --tags --always --dirty)
COMMANDS := shmbench shmrma

# Each topic adds to these.
DEBIAN_PACKAGES :=
DEPS_TARGETS :=
LINT_TARGETS :=

GOLANGCI_VERSION := v2.15.0
GOLANGCI_LINT = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/shmrma/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint

.PHONY: all test lint lint-go deps debian-packages install dist clean

all:
	CGO_ENABLED=0 go build -trimpath -o $(BUILD)/bin/ $(COMMANDS:%=./cmd/%)

include mk/*.mk

test:
	go test -timeout 22m ./...

lint: lint-go $(LINT_TARGETS)

lint-go: $(GOLANGCI_LINT)
	$(GOLANGCI_LINT) run ./...
	GOARCH=amd64 go vet ./...
	GOARCH=arm64 go vet ./...

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

# On Debian, as root.
deps: debian-packages $(GOLANGCI_LINT) $(DEPS_TARGETS)

$(DEPS_TARGETS): | debian-packages

debian-packages:
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(sort $(DEBIAN_PACKAGES))

install: all install-mpi
	install -D -t "$(DESTDIR)$(PREFIX)/bin" $(COMMANDS:%=$(BUILD)/bin/%)

dist: dist-amd64 dist-arm64

# The source comes along, because `make mpi` must run against the site's own MPI.
dist-%:
	rm -rf dist/shmrma-$(VERSION)-linux-$*
	mkdir -p dist/shmrma-$(VERSION)-linux-$*/src
	GOARCH=$* $(MAKE) all BUILD=dist/shmrma-$(VERSION)-linux-$*
	git archive HEAD | tar -x -C dist/shmrma-$(VERSION)-linux-$*/src
	git archive HEAD README.md docs | tar -x -C dist/shmrma-$(VERSION)-linux-$*
	tar -C dist --remove-files -czf dist/shmrma-$(VERSION)-linux-$*.tar.gz shmrma-$(VERSION)-linux-$*

clean:
	rm -rf $(BUILD) dist
