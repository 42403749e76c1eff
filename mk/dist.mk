# Archives for machines with neither Go nor a compiler.

# The MPI libraries are built against the C library of RHEL 8, so they load there and on anything later.
OLDEST_GLIBC := 2.28
DIST ?= dist
DEBIAN_PACKAGES += gcc gcc-aarch64-linux-gnu
DEPS_TARGETS += sysroot

cpu_amd64 := x86_64
cpu_arm64 := aarch64
sysroot_package_amd64 := sysroot_linux-64
sysroot_package_arm64 := sysroot_linux-aarch64

SYSROOTS = $(CACHE)/glibc-$(OLDEST_GLIBC)
SYSROOT = $(SYSROOTS)-$*/$(cpu_$*)-conda-linux-gnu/sysroot
TARGET_GCC = $(cpu_$*)-linux-gnu-gcc
# Debian's cross-compiler searches its own C library first, in spite of --sysroot.
PORTABLE_CC = $(TARGET_GCC) --sysroot=$(SYSROOT) -nostdinc -isystem$(shell $(TARGET_GCC) -print-file-name=include) \
	-isystem$(SYSROOT)/usr/include -B$(SYSROOT)/usr/lib64 -L$(SYSROOT)/usr/lib64 -L$(SYSROOT)/lib64 \
	-ffile-prefix-map=$(CURDIR)=. -ffile-prefix-map=$(CACHE)=cache -ffile-prefix-map=$(PORTABLE)=build
PORTABLE = $(BUILD)/portable-$*
# The libraries link no MPI, and both headers are the same for amd64 and arm64.
for_abi = $(FOR_MPI) BUILD=$(PORTABLE) ARCH=$* CC='$(PORTABLE_CC)' MPICC='$(PORTABLE_CC) -idirafter $(MPICH5)/include $(1)' \
	MPI_LIBS=-lc HEADER_ONLY=yes

ARCHIVE = shmrma-$(VERSION)-linux-$*

.PHONY: dist sysroot

dist: dist-amd64 dist-arm64

# The source comes along, because Open MPI needs `make mpi` against the site's own installation.
dist-%: portable-%
	rm -rf $(DIST)/$(ARCHIVE)
	mkdir -p $(DIST)/$(ARCHIVE)/src
	tar -C $(PORTABLE) --exclude=./mpi -c . | tar -x -C $(DIST)/$(ARCHIVE)
	git archive HEAD | tar -x -C $(DIST)/$(ARCHIVE)/src
	git archive HEAD README.md docs | tar -x -C $(DIST)/$(ARCHIVE)
	tar -C $(DIST) --owner=0 --group=0 --remove-files -czf $(DIST)/$(ARCHIVE).tar.gz $(ARCHIVE)

portable-%: sysroot-% mpich-5
	GOARCH=$* $(MAKE) --no-print-directory all BUILD=$(PORTABLE)
ifneq ($(MICROMAMBA),)
	+@$(call for_abi,-DMPI_ABI)
	+@$(call for_abi) NAME=mpich-abi
else
	@echo "warning: without micromamba, $(PORTABLE) gets the commands and no MPI libraries" >&2
endif

sysroot: sysroot-$(shell go env GOARCH)

sysroot-%:
	$(call conda_install,$(SYSROOTS)-$*,$(sysroot_package_$*)=$(OLDEST_GLIBC))
