# The engine inside an MPI. docs/mpi.md describes the libraries, and mpi/build.mk builds them.

MPICC ?= mpicc

DEBIAN_PACKAGES += gcc gcc-aarch64-linux-gnu libc6-dev-arm64-cross clang-tidy libopenmpi-dev openmpi-bin libmpich-dev mpich
LINT_TARGETS += lint-mpi

FOR_MPI = $(MAKE) --no-print-directory -f mpi/build.mk
STRICT := CFLAGS='-O2 -Werror'

.PHONY: mpi mpi-arm64 install-mpi lint-mpi

mpi:
	+@$(FOR_MPI) BUILD='$(BUILD)' MPICC='$(MPICC)'

install-mpi:
	if [ -d $(BUILD)/lib/shmrma ]; then \
		mkdir -p "$(DESTDIR)$(PREFIX)/lib" && cp -R --remove-destination $(BUILD)/lib/shmrma "$(DESTDIR)$(PREFIX)/lib"; \
	fi

lint-mpi:
	+@$(FOR_MPI) BUILD=$(BUILD)/lint MPICC=mpicc.openmpi $(STRICT) libraries tidy
	+@$(FOR_MPI) BUILD=$(BUILD)/lint MPICC=mpicc.mpich $(STRICT) libraries tidy ONLY='mpi/glue/datatype.c mpi/preload/preload.c'
