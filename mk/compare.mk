# The comparison with MPI libraries. docs/contributing.md explains it.

DEBIAN_PACKAGES += gcc libmpich-dev libopenmpi-dev mpich openmpi-bin
LINT_TARGETS += lint-peer

# The plain name comes last: on Debian, mpiexec may belong to another library than mpicc.
MPICCS ?= $(shell for name in mpicc.openmpi mpicc.mpich mpicc; do command -v $$name; done)
COMPARE ?=

.PHONY: compare compare-nodes lint-peer

compare: all
	for compiler in $(MPICCS); do $(MAKE) mpi MPICC="$$compiler" || exit; done
	go run ./bench/compare --bin $(BUILD)/bin $(COMPARE) $(MPICCS)

# Windows that span two nodes; see docs/performance.md.
compare-nodes: all
	for compiler in $(MPICCS); do $(MAKE) mpi MPICC="$$compiler" && SHMRMA=$(BUILD)/bin/shmrma bench/nodes/compare "$$compiler" || exit; done

lint-peer:
	$(firstword $(MPICCS) mpicc) -O2 -Wall -Wextra -Werror -fsyntax-only internal/benchmark/comparison/peer/*.c bench/nodes/*.c
