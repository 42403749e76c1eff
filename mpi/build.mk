# Builds what fits one MPI. mk/mpi.mk runs it from the top folder, with MPICC and BUILD set.
# If MPICC is a bare cross-compiler, MPI_LIBS stands in for the MPI's wrapper.
# OPENMPI_HEADERS lists folders with Open MPI's internal headers, if its wrapper knows of none.

ARCH ?= $(shell go env GOARCH)
CFLAGS ?= -O2 -g
MPI_FLAGS = $(if $(MPI_LIBS),$(MPICC) $(MPI_LIBS),$(shell $(MPICC) -show))

hash := \#
ask_mpi = $(shell printf '$(hash)include <mpi.h>\n$(1)\n' | $(MPICC) -E -P -x c - | tail -n 1)
VERSIONS := $(call ask_mpi,OMPI_MAJOR_VERSION OMPI_MINOR_VERSION MPICH_VERSION MPI_ABI_VERSION)
ifeq ($(VERSIONS),)
$(error $(MPICC) cannot read mpi.h; name your MPI's C compiler, as in make mpi MPICC=/usr/bin/mpicc.mpich)
else ifneq ($(lastword $(VERSIONS)),MPI_ABI_VERSION)
NAME := mpi-abi
else ifneq ($(word 1,$(VERSIONS)),OMPI_MAJOR_VERSION)
NAME := openmpi-$(word 1,$(VERSIONS)).$(word 2,$(VERSIONS))
else ifneq ($(word 3,$(VERSIONS)),MPICH_VERSION)
NAME := mpich-$(shell echo $(word 3,$(VERSIONS)) | grep -oE '^[0-9]+\.[0-9]+')
else
$(error $(MPICC) is for neither Open MPI, MPICH, an MPI derived from them, nor the standard ABI)
endif

LIB := $(BUILD)/lib/shmrma
OUT := $(LIB)/$(NAME)
SHARED := $(BUILD)/mpi
WORK := $(SHARED)/$(NAME)

LIBRARIES := $(LIB)/libshmrma-mpi.so $(OUT)/libshmrma-mpi.so $(OUT)/libshmrma-glue.so $(OUT)/shmrma-probe
# The names of the libraries in this MPI's family.
SONAMES := $(if $(filter mpich-%,$(NAME)),libmpi.so.12 libmpich.so.12,$(if $(filter openmpi-%,$(NAME)),libmpi.so.40,libmpi_abi.so.1))
LIBRARIES += $(SONAMES:%=$(OUT)/glue-with-%)
# The component needs Open MPI's internal headers, which from version 5 on include PMIx's.
ifneq ($(filter openmpi-4.% openmpi-5.% openmpi-6.%,$(NAME)),)
INTERNALS := $(addprefix -isystem,$(OPENMPI_HEADERS)) $(patsubst -I%,-idirafter%,$(shell pkg-config --cflags-only-I pmix 2>&-))
ifeq ($(shell $(MPICC) $(INTERNALS) -M -x c mpi/component/internals.h 2>&1 | grep -c '^internals.o:'),1)
LIBRARIES += $(OUT)/mca_osc_shmrma.so $(OUT)/libshmrma-shortcut.so
FRONTS := component
else ifneq ($(OPENMPI_HEADERS),)
$(warning no component is built, as the headers do not suffice; see $(MPICC) $(INTERNALS) -fsyntax-only mpi/component/internals.h)
endif
endif

sources = $(wildcard $(1:%=mpi/%/*.c))
objects = $(patsubst mpi/%.c,$(WORK)/%.o,$(call sources,$(1)))
# These folders include no mpi.h, so one build serves every MPI.
common = $(patsubst mpi/%.c,$(SHARED)/common/%.o,$(call sources,$(1)))
# What both fronts stand on.
GLUE := $(call common,core fork presence) $(call objects,glue host observe vote declined loader span)
GO_SOURCES := go.mod $(shell find arch cma internal shm xpmem mpi/engine mpi/genheader \
	\( -name testing -o -name testdata \) -prune -o \( -name '*.go' -o -name '*.s' \) ! -name '*_test.go' -print)

INTERFACES := $(SHARED)/generated.h mpi/engine/engine.h mpi/engine/faults.h mpi/fork/fork.h mpi/pool/pool.h mpi/preload/signals.h mpi/calls/calls.h
ABI = $(shell cat $(INTERFACES) | sha256sum | cut -c 1-16)
LANGUAGE = -std=gnu11 -D_GNU_SOURCE -I$(SHARED) $(INTERNALS) -DABI='"$(ABI)"' -Wall -Wextra
OBJECT = $(LANGUAGE) -fPIC -fvisibility=hidden $(CFLAGS) -c -o $@ $<
COMPILE = $(MPICC) $(OBJECT)
# Threads and signal handlers outlive a dlclose.
LINK = -shared -pthread -Wl,-z,nodelete -Wl,--as-needed $(LDFLAGS) -o $@ $^ -ldl

.PHONY: all libraries tidy always
.DELETE_ON_ERROR:

all: $(LIB)/libshmrma-engine.so libraries $(BUILD)/share/modulefiles/shmrma $(LIB)/shmrma-agent
	@:

libraries: $(LIBRARIES)
	@:

$(SHARED)/generated.h: $(GO_SOURCES)
	@mkdir -p $(@D)
	GOARCH= go run ./mpi/genheader -arch $(ARCH) >$@

# Go must send no signals, and keep the stacks on which the program's handlers run.
GO_SETTINGS := asyncpreemptoff=1,gcshrinkstackoff=1

# The section that is removed names a script in Go's sources, about which gdb warns at length.
$(LIB)/libshmrma-engine.so: $(INTERFACES) $(wildcard mpi/engine/*.[ch] mpi/maskable/*.go)
	CC='$(CC)' CGO_ENABLED=1 GOARCH=$(ARCH) go build -trimpath -buildvcs=false -buildmode=c-shared \
		-ldflags '-X main.abi=$(ABI) -X runtime.godebugDefault=$(GO_SETTINGS)' -o $(SHARED)/$(@F) ./mpi/engine
	$$($(CC) -print-prog-name=objcopy) --remove-section=.debug_gdb_scripts $(SHARED)/$(@F) $(SHARED)/maskable.so
	GOARCH= go run ./mpi/maskable $(SHARED)/maskable.so
	install -D $(SHARED)/maskable.so $@

# Another installation of the same version takes over the folder.
$(WORK)/compiler: always
	@mkdir -p $(@D) $(OUT)
	@echo '$(subst ',,$(MPI_FLAGS) $(INTERNALS) $(CFLAGS) $(LDFLAGS))' >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else rm -f $(OUT)/*; mv $@.new $@; fi

$(SHARED)/common/compiler: always
	@mkdir -p $(@D)
	@echo '$(subst ',,$(CC) $(CFLAGS))' | cmp -s - $@ || echo '$(subst ',,$(CC) $(CFLAGS))' >$@

$(SHARED)/common/%.o: mpi/%.c $(wildcard mpi/*/*.h) $(SHARED)/generated.h $(SHARED)/common/compiler mpi/build.mk
	@mkdir -p $(@D)
	$(CC) $(OBJECT)

$(WORK)/%.o: mpi/%.c $(wildcard mpi/*/*.h) $(SHARED)/generated.h $(WORK)/compiler mpi/build.mk
	@mkdir -p $(@D)
	$(COMPILE)

# Linked without the MPI, so that it serves any with the same binary interface. That MPI's compiler may add a library of its own.
$(OUT)/libshmrma-glue.so: $(call objects,pmpi) $(GLUE)
	$(if $(MPI_LIBS),$(CC),$(or $(firstword $(MPI_FLAGS)),$(CC))) $(LINK)

# Has no code, and only names the glue and a host; see path_of_glue in preload/builds.c.
$(OUT)/glue-with-%: $(OUT)/libshmrma-glue.so
	$(CC) -shared -nostdlib -Wl,-soname,$* -o $(WORK)/$* -x c - </dev/null
	$(CC) -shared -nostdlib -Wl,--no-as-needed,--disable-new-dtags,-rpath,'$$ORIGIN' -o $@ -L$(OUT) -l:$(<F) $(WORK)/$*

# In the process from its start, before any MPI or Go.
$(LIB)/libshmrma-mpi.so: $(call common,preload pool fork presence report)
	@mkdir -p $(@D)
	$(CC) $(LINK) -Wl,--version-script=mpi/preload/versions.map

# A copy knows by its place and name which build and front it leads to.
$(OUT)/libshmrma-mpi.so $(OUT)/libshmrma-shortcut.so: $(LIB)/libshmrma-mpi.so $(WORK)/compiler
	install $< $@

$(BUILD)/share/modulefiles/shmrma: mpi/site/modulefile
	install -D -m 644 $< $@

$(LIB)/shmrma-agent: $(call common,site)
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $^ -ldl

$(OUT)/mca_osc_shmrma.so: $(call objects,component) $(GLUE) $(call common,report)
	$(MPICC) $(LINK) $(MPI_LIBS)

# A library of empty calls and handles, with the name $(1), stands in for the MPI's while $(2) is linked.
link_probe = readelf -sW $< | sed -n 's/.* UND \(\(MPI\|ompi\)_.*\)/void \1(void) {}/p' | \
	$(CC) -shared -nostdlib -Wl,-soname,$(1) -o $(WORK)/probe/host.so -x c - && \
	$(CC) $(LDFLAGS) -o $(2) $< $(WORK)/probe/host.so

# For shmrma doctor. LD_LIBRARY_PATH can lead it to another MPI of the family.
$(OUT)/shmrma-probe: $(WORK)/probe/probe.o
ifdef HEADER_ONLY
	$(call link_probe,$(firstword $(SONAMES)),$@)
	$(if $(filter libmpich.so.12,$(SONAMES)),$(call link_probe,libmpich.so.12,$@-libmpich))
else
	$(MPICC) $(LDFLAGS) -o $@ $< $(MPI_LIBS) -Wl,--allow-shlib-undefined,--enable-new-dtags $(patsubst -L%,-Xlinker -rpath=%,$(filter -L%,$(MPI_FLAGS)))
endif

# The MPI's own headers are not ours to lint.
tidy: $(SHARED)/generated.h
	clang-tidy --quiet $(or $(ONLY),$(filter-out mpi/component/%,$(call sources,*)) $(call sources,$(FRONTS))) -- $(LANGUAGE) \
		$(patsubst -I%,-isystem%,$(filter -I%,$(MPI_FLAGS)))
