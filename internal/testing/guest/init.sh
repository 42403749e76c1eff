#!/bin/busybox sh
# The guest's first process. If it exits, the kernel panics and the run fails.
set -e
[ $$ = 1 ]
/bin/busybox --install -s /bin
export PATH=/bin HOME=/tmp
# Some tests drop root, and the host's umask may be strict.
chmod a+rx / /bin /bin/busybox
chmod -R a+rX /tests
mkdir /proc /sys
mkdir -p /dev /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/shm /dev/pts
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /tmp
exec </dev/null >/dev/console 2>&1
ip link set lo up
# It ignores the peer of a veth, so tests must not take it for the real one.
rm /bin/ip
hostname localhost

if [ -e /module.ko ]; then
	insmod /module.ko || { dmesg | tail -n 5; exit 1; }
	# What the module's udev rule would do.
	[ ! -e /dev/xpmem ] || chmod a+rw /dev/xpmem
fi

# mark prints a line for the host, framed like those of -test.v=test2json.
mark() { printf '\026=== GUEST %s\n' "$*"; }

# run PACKAGE COMMAND...
run() {
	mark start "$1"
	cd "/tests/$1"
	shift
	status=0
	"$@" || status=$?
	[ $status = 0 ] || dmesg | tail -n 5
	mark exit $status
}

. /plan
mark done
# The host ends the machine once it has read that.
sleep 60
