package measure

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/topology"
)

// A Place is where a rank runs.
type Place struct {
	Rank int    `json:"rank"`
	Host string `json:"host"`
	CPU  int    `json:"cpu"`  // the first that it may use
	CPUs int    `json:"cpus"` // how many it may use
	NUMA int    `json:"numa"` // -1 if it may use several nodes, or there is only one
}

// Places returns the place of every rank of the world.
func (s *Session) Places() ([]Place, error) {
	cpus, err := topology.AllowedCPUs()
	if err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	own := struct {
		Host            [64]byte
		CPU, CPUs, NUMA int
	}{CPU: cpus[0], CPUs: len(cpus), NUMA: topology.HomeNode()}
	copy(own.Host[:], host)
	all, err := gather(s.World, own)
	places := make([]Place, len(all))
	for rank, p := range all {
		places[rank] = Place{rank, unix.ByteSliceToString(p.Host[:]), p.CPU, p.CPUs, p.NUMA}
	}
	return places, err
}
