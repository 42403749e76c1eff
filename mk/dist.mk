# Archives for machines with neither Go nor a compiler.

# The MPI libraries are built against the C library of RHEL 8, so they load there and on anything later.
OLDEST_GLIBC := 2.28
DIST ?= dist
DEBIAN_PACKAGES += gcc gcc-aarch64-linux-gnu
# The tests try the installed completions in these.
DEBIAN_PACKAGES += bash-completion fish zsh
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
# The libraries link no MPI, and the headers of the MPI in $(1) are the same for amd64 and arm64.
for_abi = $(FOR_MPI) BUILD=$(PORTABLE) ARCH=$* CC='$(PORTABLE_CC)' MPICC='$(PORTABLE_CC) -idirafter $(1)/include $(2)' \
	MPI_LIBS=-lc HEADER_ONLY=yes

ARCHIVE = shmrma-$(or $(VERSION),devel)-linux-$*
STAGE = $(DIST)/$(ARCHIVE)
# The files as they are now, since the libraries were built from those.
LIST_SOURCE = git ls-files -z --error-unmatch . 2>&- || \
	find . \( -name .git -o -path ./$(BUILD) -o -path ./$(DIST) \) -prune -o -type f -print0

.PHONY: dist sysroot

dist: dist-amd64 dist-arm64

# The source comes along for Open MPI's component, and for an MPI that no ready-made build fits.
# With the generated header, it needs no Go.
dist-%: portable-%
	rm -rf $(STAGE)
	mkdir -p $(STAGE)/src
	{ $(LIST_SOURCE); } | tar --null -T - -c | tar -x -C $(STAGE)/src
	echo '$(VERSION)' >$(STAGE)/src/internal/version/archive.txt
	cp -R $(PORTABLE)/bin $(PORTABLE)/share $(STAGE)/src/README.md $(STAGE)/src/docs $(STAGE)
ifneq ($(MICROMAMBA),)
	cp -R $(PORTABLE)/lib $(STAGE)
	install -D -m 644 $(PORTABLE)/mpi/generated.h $(STAGE)/src/generated.h
endif
	tar -C $(DIST) --owner=0 --group=0 --remove-files -czf $(STAGE).tar.gz $(ARCHIVE)

portable-%: sysroot-% newer-mpis
	GOARCH=$* $(MAKE) --no-print-directory completions BUILD=$(PORTABLE)
ifneq ($(MICROMAMBA),)
	+@$(call for_abi,$(MPICH5),-DMPI_ABI)
	+@$(call for_abi,$(MPICH5)) NAME=mpich-abi
	+@$(call for_abi,$(OPENMPI5),-include mpi/site/any_open_mpi.h) NAME=openmpi-abi
else
	@echo "warning: without micromamba, $(PORTABLE) gets the commands and no MPI libraries" >&2
endif

sysroot: sysroot-$(if $(filter $(cpu_arm64),$(shell uname -m)),arm64,amd64)

sysroot-%:
	$(call conda_install,$(SYSROOTS)-$*,$(sysroot_package_$*)=$(OLDEST_GLIBC))
