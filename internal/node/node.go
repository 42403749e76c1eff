// Package node is this process as its peers see it: its identity, its shared heap
// and arena, the agent that serves requests, and who is still alive. The agent
// hands each request to the Object that is open under its ID.
//
// Processes meet in three steps, which the caller separates by collectives:
//
//  1. Each publishes its Endpoint, which holds no secret.
//  2. Each calls Admit for the others. If a Peer is not Local, both also call
//     Listen, exchange the Address, and pass it to Peer.Locate.
//  3. Either may now call Peer.Connect. The agent drops any connection whose other
//     end cannot prove that it holds the private key of an admitted Endpoint.
//
// A node-mate's Link maps its heap. A process is lost when a connection with it
// ends, after the agent has served all that it sent.
//
// Processes of different jobs are admitted by Meet instead, and are forgotten after their end.
package node

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"math/bits"
	"net"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/adopt"
	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/regcache"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/tally"
	"github.com/shmrma/shmrma/internal/topology"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
	"github.com/shmrma/shmrma/xpmem"
)

// Endpoint describes a process to the others. Its wire form is wire.Bytes.
type Endpoint struct {
	Version wire.Digests
	NUMA    int16 // -1 if unbound, or if the machine has one node
	Rank    int32 // in the job's world, for messages
	Key     wire.Key
	Host    Host
	CPUs    cpuSet
}

// Host is equal for processes that can reach each other's Unix sockets.
type Host [16]byte

// cpuSet folds CPU numbers modulo 512.
type cpuSet [8]uint64

// Node is the one instance in a process. Its exported fields never change.
type Node struct {
	Settings settings.Settings
	Endpoint Endpoint
	Heap     *heap.Heap
	Self     *Peer

	Caches     regcache.Caches // nil outside an MPI
	Space      *adopt.Space    // nil if NoAdoption says why
	NoAdoption error
	NoXPMEM    error // nil if peers may attach this process's memory

	identity wire.Identity
	client   arena.Client
	exposed  xpmem.ID
	probe    [16]byte // read back by CMA, to tell this process from another with its PID
	sockets  socketSet
	reserve  reservedFD
	offers   offers
	vacant   vacancies
	objects  objects

	mu      sync.Mutex
	peers   map[wire.Key]*Peer
	mates   int            // of this job
	cpus    cpuSet         // of those
	inUse   map[*Peer]bool // processes of other jobs that something holds
	serials int            // given to peers so far
	address *Address

	listensWidely bool // address is for other machines too
	matesWithRoom int  // what mates was when CheckRoomForMates last passed
}

var (
	starting sync.Mutex
	started  *Node
)

// Start returns the process's Node, making it on the first successful call.
// worldRank names the process in its peers' errors.
func Start(worldRank int) (*Node, error) { return StartHosted(worldRank, nil) }

// StartHosted is Start inside an MPI.
func StartHosted(worldRank int, caches regcache.Caches) (*Node, error) {
	starting.Lock()
	defer starting.Unlock()
	if started != nil {
		started.takeRank(worldRank)
		return started, nil
	}
	load := settings.Load
	if caches != nil {
		load = settings.LoadHosted
	}
	config, err := load()
	if err != nil {
		return nil, err
	}
	if config.Report || config.ReportJSON != "" {
		tally.Start()
	}
	n := &Node{Settings: config, Caches: caches}
	if err := n.start(worldRank); err != nil {
		return nil, rmaerr.New(rmaerr.ErrResources, "starting the engine: %w", err)
	}
	started = n
	return n, nil
}

// Running returns the process's Node, or nil before Start.
func Running() *Node {
	starting.Lock()
	defer starting.Unlock()
	return started
}

func (n *Node) start(worldRank int) (err error) {
	n.peers, n.objects.byID = map[wire.Key]*Peer{}, map[uint64]Object{}
	if n.identity, err = wire.NewIdentity(); err != nil {
		return err
	}
	rand.Read(n.probe[:])
	if err := n.describe(worldRank); err != nil {
		return err
	}
	if err := n.reserve.keep(); err != nil {
		return err
	}
	listener, err := net.ListenUnix("unix", socketName(n.Endpoint.Key))
	if err != nil {
		return err
	}
	if err := n.openArena(); err != nil {
		listener.Close()
		return err
	}
	n.openRoutes()
	n.Self = n.Admit(n.Endpoint)
	n.Self.link.Store(&Link{Heap: n.Heap.Mapper, Client: n.client, peer: n.Self})
	if n.Settings.StreamCutoff != 0 {
		arch.SetStreamCutoff(n.Settings.StreamCutoff)
	}
	// With one P, as on a bound rank, the agent would wait for a busy goroutine's preemption.
	if runtime.GOMAXPROCS(0) < 2 {
		runtime.GOMAXPROCS(2)
	}
	go n.Self.reopenOnJoining(n.Self.link.Load())
	n.listen(listener)
	return nil
}

func (n *Node) describe(worldRank int) error {
	cpus, err := topology.AllowedCPUs()
	if err != nil {
		return err
	}
	e := Endpoint{Version: wire.Version, NUMA: int16(topology.HomeNode()), Rank: int32(worldRank), Key: n.identity.Key()}
	for _, cpu := range cpus {
		e.CPUs[cpu/64%len(e.CPUs)] |= 1 << (cpu % 64)
	}
	if e.Host, err = thisHost(); err != nil {
		return err
	}
	if n.Settings.Routes == 1<<settings.TCP {
		e.Host.setApart()
	}
	n.Endpoint = e
	return nil
}

// Abstract Unix sockets are seen by one network namespace of one running kernel.
func thisHost() (Host, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return Host{}, err
	}
	namespace, err := os.Readlink("/proc/thread-self/ns/net")
	if err != nil && !os.IsNotExist(err) { // a kernel without namespaces has just one
		return Host{}, err
	}
	sum := sha256.Sum256(append(boot, namespace...))
	return Host(sum[:len(Host{})]), nil
}

func socketName(key wire.Key) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@shmrma-%x", key[:16])}
}

func (n *Node) openArena() (err error) {
	if n.Heap, err = heap.New(int(n.Endpoint.NUMA)); err != nil {
		return err
	}
	block, err := n.Heap.Alloc(int(unsafe.Sizeof(arena.Arena{})))
	if err != nil {
		n.Heap.Segment().Close()
		return err
	}
	own := (*arena.Arena)(block.Pointer)
	own.Init()
	id, err := own.Admit()
	if err == nil {
		n.client, err = own.Client(id)
	}
	if err == nil {
		err = n.client.KeepShut(id)
	}
	return err
}

// openRoutes prepares what peers need to map this process's own memory. Either
// means may be missing; the reason is kept for whoever asks.
func (n *Node) openRoutes() {
	if n.NoXPMEM = n.Permit(settings.XPMEM); n.NoXPMEM == nil {
		n.exposed, n.NoXPMEM = xpmem.Expose()
	}
	if n.NoXPMEM == nil {
		n.NoAdoption = fmt.Errorf("pages that XPMEM exposes are never adopted")
	} else if n.NoAdoption = n.Permit(settings.Shm); n.NoAdoption == nil {
		n.Space, n.NoAdoption = adopt.NewSpace(n.client.Arena.Gate(), n.Settings.SafeDeviceList()...)
	}
	if n.Space != nil {
		n.Space.Caches, n.Space.AskPeersToDrop = n.Caches, n.askToDrop
	}
}

// Arena returns this process's own.
func (n *Node) Arena() *arena.Arena { return n.client.Arena }

// Permit returns nil if the settings allow a route, and otherwise says so.
func (n *Node) Permit(route settings.Route) error {
	if n.Settings.Routes.Has(route) {
		return nil
	}
	return fmt.Errorf("SHMRMA_ROUTES leaves out %v", route)
}

// Admit lets the process with this Endpoint connect, and returns its Peer.
func (n *Node) Admit(e Endpoint) *Peer {
	n.mu.Lock()
	defer n.mu.Unlock()
	if known := n.peers[e.Key]; known != nil {
		return known
	}
	p := n.addPeer(e, nil)
	if p.Local() {
		n.mates++
		n.cpus.add(e.CPUs)
		n.chooseSpin()
	}
	return p
}

func (n *Node) addPeer(e Endpoint, met *otherJob) *Peer {
	p := &Peer{Endpoint: e, node: n, met: met, serial: n.serials, whenLost: make(chan struct{})}
	n.peers[e.Key] = p
	n.serials++
	return p
}

func (s *cpuSet) add(other cpuSet) {
	for i := range s {
		s[i] |= other[i]
	}
}

// chooseSpin turns spinning off while node-mates outnumber the cores that they may use.
func (n *Node) chooseSpin() {
	cpus, cores := n.cpus, 0
	for p := range n.inUse {
		cpus.add(p.CPUs)
	}
	for _, word := range cpus {
		cores += bits.OnesCount64(word)
	}
	if n.mates+len(n.inUse) > cores {
		wait.SetSpin(0)
	} else {
		wait.SetSpin(n.Settings.Spin)
	}
}

func (n *Node) peer(key wire.Key) *Peer {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.peers[key]
}

// Logf writes a diagnostic line under SHMRMA_VERBOSE.
func (n *Node) Logf(format string, values ...any) {
	if n.Settings.Verbose {
		fmt.Fprintf(os.Stderr, "shmrma: rank %d: %s\n", n.Endpoint.Rank, fmt.Sprintf(format, values...))
	}
}
