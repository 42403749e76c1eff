DEBIAN_PACKAGES += binutils-aarch64-linux-gnu gcc llvm-19 qemu-user-static
LINT_TARGETS += lint-noasm

.PHONY: generate lint-noasm

generate:
	go generate ./arch/...

lint-noasm:
	GOARCH=amd64 go vet -tags noasm ./arch/... ./atomics/... ./internal/element/... ./internal/kernel
	GOARCH=arm64 go vet -tags noasm ./arch/... ./atomics/... ./internal/element/... ./internal/kernel
