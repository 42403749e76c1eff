# Starts the plan of a guest with RDMA: the host's files under /host, and a Soft-RoCE device.
for module in /modules/*; do
	insmod "$module" || { dmesg | tail -n 5; exit 1; }
done
mkdir /host
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
for folder in proc sys dev; do
	mount -o rbind /$folder /host/$folder
done
ulimit -l unlimited

on_host() { chroot /host /usr/bin/env PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/dev/shm TMPDIR=/dev/shm "$@"; }

# The address is reserved for documentation, and the device leads nowhere.
on_host sh -ec '
	ip link add roce0 type dummy
	ip address add 192.0.2.1/24 dev roce0
	ip link set roce0 up
	rdma link add rxe0 type rxe netdev roce0'
# Counters are read afresh each time.
echo 0 >/sys/class/infiniband/rxe0/ports/1/hw_counters/lifespan

# run_command NAME SECONDS COMMAND...
run_command() {
	name=$1
	shift
	mark start "$name"
	status=0 verdict=PASS
	on_host timeout --foreground -k 10 "$@" || status=$? verdict=FAIL
	printf '\026--- %s: %s\n' $verdict "$name"
	mark exit $status
}

