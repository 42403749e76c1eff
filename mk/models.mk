DEBIAN_PACKAGES += gcc spin
