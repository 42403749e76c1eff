# Kernels and busybox for the emulated machines of internal/testing/guest.
# They are unpacked into the user's cache folder, never installed.

DEBIAN_PACKAGES += qemu-system-arm cpio
DEPS_TARGETS += guest-arm64

GUEST_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/shmrma/guest

# Private package lists, so that the host needs no foreign architecture.
GUEST_APT = -oAPT::Architecture=$* -oAPT::Architectures=$* -oAPT::Sandbox::User=$$(id -un) \
	-oDir::State::Lists="$$PWD/lists" -oDir::State::Status="$$PWD/status" -oDir::Cache="$$PWD/cache"

.PHONY: guest-arm64 guest-amd64
guest-arm64 guest-amd64: guest-%: $(GUEST_CACHE)/%/vmlinuz

# The kernel arrives last, so an interrupted download starts again.
$(GUEST_CACHE)/%/vmlinuz:
	rm -rf $(@D)/download
	mkdir -p $(@D)/download/lists/partial $(@D)/download/cache
	set -e; cd $(@D)/download; touch status; \
	apt-get $(GUEST_APT) -qq --error-on=any update; \
	image=$$(apt-cache $(GUEST_APT) depends linux-image-cloud-$* | grep -om1 'linux-image-[0-9][^ ]*'); \
	apt-get $(GUEST_APT) -qq download busybox-static $$image; \
	for package in *.deb; do dpkg-deb -x $$package root; done; \
	mv $$(find root -type f -path '*/bin/busybox') ../busybox; \
	mv root/boot/vmlinuz-* ../vmlinuz
	rm -rf $(@D)/download
