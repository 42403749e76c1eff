PREFIX ?= /usr/local
BUILD ?= build
# The source in an archive has no repository, and may lie within another project's.
VERSION ?= $(or $(shell cat internal/version/archive.txt),$(if $(wildcard .git),$(shell git describe --tags --always --dirty)))
COMMANDS := shmbench shmrma

# Each topic adds to these.
DEBIAN_PACKAGES :=
DEPS_TARGETS :=
LINT_TARGETS :=
TEST_PACKAGES := ./...

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/shmrma
MICROMAMBA := $(shell command -v micromamba)

# Installs the packages $(2) in the folder $(1), one folder at a time, since they share a cache of packages.
# A folder without the mark is left from an interrupted attempt.
conda_install = $(if $(MICROMAMBA),@mkdir -p $(CACHE) && flock $(CACHE)/conda.lock sh -c 'test -e $(1)/.complete || \
	{ rm -rf $(1) && micromamba create -y -q -p $(1) -c conda-forge $(2) && touch $(1)/.complete; }',\
	@echo "$(2) needs micromamba; what depends on it will be skipped")

GOLANGCI_VERSION := v2.15.0
GOLANGCI_LINT = $(CACHE)/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint

.PHONY: all test lint lint-go deps debian-packages install clean

all:
	CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags '-X github.com/shmrma/shmrma/internal/version.fromMake=$(VERSION)' \
		-o $(BUILD)/bin/ $(COMMANDS:%=./cmd/%)

include mk/*.mk

test:
	go test -timeout 22m $(TEST_PACKAGES)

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

clean:
	rm -rf $(BUILD) $(DIST)
