package guest

import (
	"fmt"
	"strconv"
)

type machine struct {
	emulator, debianPackage string
	board, cpu, console     string
}

var machines = map[string]machine{
	"arm64": {"qemu-system-aarch64", "qemu-system-arm", "virt,gic-version=3", "a64fx", "ttyAMA0"},
	"amd64": {"qemu-system-x86_64", "qemu-system-x86", "pc", "max", "ttyS0"},
}

// The kernel keeps out of the tests' output unless it breaks, and then the emulator exits.
const kernelOptions = "loglevel=1 oops=panic panic=-1 cryptomgr.notests no_timer_check"

func (c Config) emulatorArguments(kernel, initramfs string) []string {
	m := machines[c.Arch]
	if c.RDMA {
		m.cpu = "Nehalem" // has no AVX, which is slow to emulate
	}
	cores, memory := c.CPUs/c.Nodes, c.MemoryMiB/c.Nodes
	arguments := []string{
		"-machine", m.board, "-cpu", m.cpu, "-accel", "tcg,thread=multi",
		"-smp", fmt.Sprintf("%d,sockets=%d,cores=%d", c.CPUs, c.Nodes, cores),
		"-m", strconv.Itoa(memory * c.Nodes),
		"-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-kernel", kernel, "-initrd", initramfs, "-append", "console=" + m.console + " " + kernelOptions,
	}
	if c.RDMA {
		arguments = append(arguments, "-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap")
	}
	for node := range c.Nodes {
		arguments = append(arguments,
			"-object", fmt.Sprintf("memory-backend-ram,id=memory%d,size=%dM", node, memory),
			"-numa", fmt.Sprintf("node,memdev=memory%d,cpus=%d-%d", node, node*cores, (node+1)*cores-1))
	}
	return arguments
}
