# What the last release promised: its API, as declarations without code, and its examples.
# `make lint` compares the first with today's, and `make test` runs the second.
RECORD := internal/release/testdata
MODULE := github.com/shmrma/shmrma
APIDIFF_VERSION := v0.0.0-20260824195058-e88cd73687aa
APIDIFF = $(CACHE)/apidiff-$(APIDIFF_VERSION)/apidiff

LINT_TARGETS += lint-api
TEST_PACKAGES += ./$(RECORD)/examples/...

.PHONY: lint-api release-record

deps: $(APIDIFF)

$(APIDIFF):
	GOBIN=$(@D) go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)

# Of the internal packages, the record holds only the types that public ones mention.
# apidiff succeeds whatever it finds, so its output decides.
lint-api: export CGO_ENABLED = 0
lint-api: $(APIDIFF)
	mkdir -p $(BUILD)
	cd $(RECORD)/api && $(APIDIFF) -m -allow-internal -w $(abspath $(BUILD))/released.api $(MODULE)
	$(APIDIFF) -m -allow-internal -incompatible $(BUILD)/released.api $(MODULE) >$(BUILD)/api-changes
	@! grep . $(BUILD)/api-changes

# Run at a release, and commit the result. The old record stays until the new one is whole.
release-record:
	rm -rf $(BUILD)/record
	CGO_ENABLED=0 go run ./internal/release/stub $(BUILD)/record/api
	mkdir $(BUILD)/record/examples
	cp -r examples/*/ $(BUILD)/record/examples
	cp --parents */example_test.go $(BUILD)/record/examples
	rm -rf $(RECORD)
	mv $(BUILD)/record $(RECORD)
