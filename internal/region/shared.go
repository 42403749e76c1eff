package region

import "github.com/shmrma/shmrma/internal/wire"

func init() {
	wire.DeclareMapped(wire.Nodes, (*Table)(nil), (*record)(nil), firstChunk, PartShift, maxPartsLog2,
		Private, Postponed, Refused, Adopted, BornShared)
	wire.DeclareSent(wire.Windows, AdoptAll, ExplainRefusal, AdoptHot, AdoptHotRead)
}
