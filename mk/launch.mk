# The tests of comm start ranks with both MPI launchers, and across network namespaces.
DEBIAN_PACKAGES += mpich openmpi-bin iproute2 util-linux
