# Kernels and busybox for the emulated machines of internal/testing/guest.
# They are unpacked into the user's cache folder, never installed.

DEBIAN_PACKAGES += qemu-system-arm qemu-system-x86 cpio kmod ibverbs-providers iproute2
DEPS_TARGETS += guest-arm64 guest-rdma

GUEST_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/shmrma/guest

# Private package lists, so that the host needs no foreign architecture.
guest_apt = -oAPT::Architecture=$(1) -oAPT::Architectures=$(1) -oAPT::Sandbox::User=$$(id -un) \
	-oDir::State::Lists="$$PWD/lists" -oDir::State::Status="$$PWD/status" -oDir::Cache="$$PWD/cache"

# $(call guest_unpack,ARCHITECTURE,PACKAGE,FILES): busybox, and these files of the kernel that the package is or stands for.
define guest_unpack
	rm -rf $(@D)/download
	mkdir -p $(@D)/download/lists/partial $(@D)/download/cache $(@D)/download/root
	set -e; cd $(@D)/download; touch status; \
	apt-get $(call guest_apt,$(1)) -qq --error-on=any update; \
	image=$$(apt-cache $(call guest_apt,$(1)) depends $(2) | grep -om1 'linux-image-[0-9][^ ]*'); \
	apt-get $(call guest_apt,$(1)) -qq download busybox-static $$image; \
	dpkg-deb -x busybox-static*.deb root; \
	dpkg-deb --fsys-tarfile linux-image*.deb | tar -x -C root --wildcards './boot/*' $(3); \
	mv $$(find root -type f -path '*/bin/busybox') ../busybox
endef

# The kernel arrives last, so an interrupted download starts again.
define guest_finish
	mv $(@D)/download/root/boot/vmlinuz-* $@
	rm -rf $(@D)/download
endef

.PHONY: guest-arm64 guest-amd64 guest-rdma
guest-arm64 guest-amd64: guest-%: $(GUEST_CACHE)/%/vmlinuz

$(GUEST_CACHE)/%/vmlinuz:
	$(call guest_unpack,$*,linux-image-cloud-$*)
	$(guest_finish)

# The cloud kernel lacks Soft-RoCE and 9p. Another kernel goes into a folder of its own:
#   make guest-rdma RDMA_KERNEL=linux-image-VERSION-amd64 RDMA_GUEST=/tmp/other
RDMA_KERNEL := linux-image-amd64
RDMA_GUEST := $(GUEST_CACHE)/rdma
RDMA_MODULES := virtio_pci 9pnet_virtio 9p dummy crc32_generic ib_uverbs rdma_rxe rdma_ucm
RDMA_FILES := '*/modules.*' '*/kernel/drivers/virtio' '*/kernel/*/9p' '*/kernel/fs/*fs*' '*/infiniband/core' '*/infiniband/sw' \
	'*/dummy.ko*' '*udp_tunnel.ko*' '*/kernel/crypto'

guest-rdma: $(RDMA_GUEST)/vmlinuz

# The modules are numbered in the order in which they load.
$(RDMA_GUEST)/vmlinuz: | debian-packages
	$(call guest_unpack,amd64,$(RDMA_KERNEL),$(RDMA_FILES))
	rm -rf $(@D)/modules
	mkdir $(@D)/modules
	set -e; cd $(@D)/download; PATH=$$PATH:/sbin; version=$$(ls root/lib/modules); number=10; \
	depmod -b root $$version; \
	modprobe -C lists/partial -d root -S $$version --show-depends -a $(RDMA_MODULES) >order; \
	for module in $$(awk '$$1 == "insmod" && !seen[$$2]++ { print $$2 }' order); do \
		cp $$module ../modules/$$((number += 1))-$${module##*/}; \
	done
	$(guest_finish)
