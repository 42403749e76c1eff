# The engine inside an MPI. docs/contributing.md lists the libraries, and mpi/build.mk builds them.

MPICC ?= mpicc

DEBIAN_PACKAGES += gcc gcc-aarch64-linux-gnu libc6-dev-arm64-cross clang-tidy libopenmpi-dev openmpi-bin libmpich-dev mpich
DEPS_TARGETS += mpis-for-arm64 newer-mpis
LINT_TARGETS += lint-mpi mpi-arm64

FOR_MPI = $(MAKE) --no-print-directory -f mpi/build.mk
STRICT := CFLAGS='-O2 -Werror'

MPICH5 := $(CACHE)/mpich-5
OPENMPI5 := $(CACHE)/openmpi-5
ARM64_MPIS := $(CACHE)/mpis-arm64
ARM64_LIB := /usr/lib/aarch64-linux-gnu
ARM64_INCLUDE := $(addprefix -isystem$(ARM64_MPIS)/usr/,include include/aarch64-linux-gnu)
FOR_ARM64 = $(FOR_MPI) BUILD=$(BUILD)/arm64 ARCH=arm64 CC=aarch64-linux-gnu-gcc $(STRICT)

.PHONY: mpi mpi-arm64 mpis-for-arm64 newer-mpis mpich-5 openmpi-5 install-mpi lint-mpi

ifeq ($(FROM_ARCHIVE),)
mpi:
	+@$(FOR_MPI) BUILD='$(BUILD)' MPICC='$(MPICC)'
else
mpi: all
	+@$(FOR_MPI) BUILD='$(BUILD)' MPICC='$(MPICC)' --assume-old='$(BUILD)/mpi/generated.h' libraries
endif

# Debian's arm64 wrappers cannot run here, so their flags are spelt out.
mpi-arm64: $(ARM64_MPIS)
	GOARCH=arm64 $(MAKE) --no-print-directory all BUILD=$(BUILD)/arm64
	+@$(FOR_ARM64) MPICC='aarch64-linux-gnu-gcc -I$(ARM64_MPIS)/usr/include/aarch64-linux-gnu/mpich' \
		MPI_LIBS='-L$(ARM64_MPIS)$(ARM64_LIB) -lmpich'
	+@$(FOR_ARM64) MPICC='aarch64-linux-gnu-gcc $(addprefix -I$(ARM64_MPIS)$(ARM64_LIB)/openmpi/,include include/openmpi) $(ARM64_INCLUDE)' \
		MPI_LIBS='-L$(ARM64_MPIS)$(ARM64_LIB)/openmpi/lib -lmpi'

mpis-for-arm64: $(ARM64_MPIS)

# Unpacked, never installed, and with private package lists, so that the host needs no foreign architecture.
$(ARM64_MPIS):
	rm -rf $@.new
	mkdir -p $@.new/lists/partial $@.new/cache
	set -e; cd $@.new; touch status; \
	apt() { apt-get -qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64 -oAPT::Sandbox::User=$$(id -un) \
		-oDir::State::Lists="$$PWD/lists" -oDir::State::Status="$$PWD/status" -oDir::Cache="$$PWD/cache" "$$@"; }; \
	apt --error-on=any update; \
	apt download libopenmpi-dev libopenmpi3 libhwloc-dev libevent-dev libmpich-dev libmpich12; \
	for package in *.deb; do dpkg-deb -x $$package root; done
	mv $@.new/root $@
	rm -rf $@.new

# Debian 12 has neither Open MPI 5 nor the standard ABI.
newer-mpis: mpich-5 openmpi-5

mpich-5:
	$(call conda_install,$(MPICH5),mpich=5.0)

openmpi-5:
	$(call conda_install,$(OPENMPI5),openmpi=5.0)

# If both are asked for, as in `make -j mpi install`, the build comes first.
install-mpi: all $(filter mpi,$(MAKECMDGOALS))
	if [ -d $(BUILD)/lib/shmrma ]; then \
		mkdir -p "$(DESTDIR)$(PREFIX)/lib" && cp -R --remove-destination $(BUILD)/lib/shmrma "$(DESTDIR)$(PREFIX)/lib"; \
	fi

lint-mpi:
	+@$(FOR_MPI) BUILD=$(BUILD)/lint MPICC=mpicc.openmpi $(STRICT) libraries tidy
	+@$(FOR_MPI) BUILD=$(BUILD)/lint MPICC=mpicc.mpich $(STRICT) libraries tidy ONLY='mpi/glue/datatype.c mpi/preload/preload.c'
