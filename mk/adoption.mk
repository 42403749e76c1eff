# The adoption tests run a traced process and build a C program.
DEBIAN_PACKAGES += strace gcc libc6-dev
