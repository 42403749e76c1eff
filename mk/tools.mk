# mpi/test runs programs under these. The sanitizers come with gcc.
DEBIAN_PACKAGES += gdb valgrind linux-perf strace
