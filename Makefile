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

.PHONY: all completions test lint lint-go deps debian-packages install clean

# Without Go, the source in an archive starts from the archive's own commands and engine.
FROM_ARCHIVE ?= $(if $(shell command -v go),,$(wildcard generated.h))

ifeq ($(FROM_ARCHIVE),)
GO_FLAGS = -trimpath -buildvcs=false -ldflags '-X github.com/shmrma/shmrma/internal/version.fromMake=$(VERSION)'

all:
	CGO_ENABLED=0 go build $(GO_FLAGS) -o $(BUILD)/bin/ $(COMMANDS:%=./cmd/%)

# The commands print them, so they must be built for this machine, whatever the target.
completions: all
	mkdir -p $(addprefix $(BUILD)/share/,bash-completion/completions zsh/site-functions fish/vendor_completions.d)
	set -e; bin=$(BUILD)/bin; \
	if [ $$(go env GOARCH) != $$(go env GOHOSTARCH) ]; then \
		bin=$(BUILD)/host; GOARCH=$$(go env GOHOSTARCH) CGO_ENABLED=0 go build $(GO_FLAGS) -o $$bin/ $(COMMANDS:%=./cmd/%); \
	fi; \
	for name in $(COMMANDS); do \
		$$bin/$$name completion bash >$(BUILD)/share/bash-completion/completions/$$name; \
		$$bin/$$name completion zsh >$(BUILD)/share/zsh/site-functions/_$$name; \
		$$bin/$$name completion fish >$(BUILD)/share/fish/vendor_completions.d/$$name.fish; \
	done
else
all completions: $(BUILD)/bin/shmrma

$(BUILD)/bin/shmrma:
	mkdir -p $(BUILD)/mpi
	cp generated.h $(BUILD)/mpi
	cp -R ../lib ../share ../bin $(BUILD)
endif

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

install: completions install-mpi
	install -D -t "$(DESTDIR)$(PREFIX)/bin" $(COMMANDS:%=$(BUILD)/bin/%)
	find $(BUILD)/share -type f -printf '%P\n' | xargs -I{} install -D -m 644 $(BUILD)/share/{} "$(DESTDIR)$(PREFIX)/share/{}"

clean:
	rm -rf $(BUILD) $(DIST)
