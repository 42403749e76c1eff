package node

import (
	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/wire"
)

func init() {
	wire.DeclareSent(wire.Nodes, (*Endpoint)(nil), (*Address)(nil), (*linkRequest)(nil), (*linkReply)(nil),
		HeapSegment, AdoptedSegment, firstOffered, dedicatedSegment)
	// Both collectives and windows send these. Package element imports no network, so it cannot declare them.
	wire.DeclareSent(wire.Nodes,
		element.Mixed, element.Int8, element.Int16, element.Int32, element.Int64, element.Uint8, element.Uint16, element.Uint32, element.Uint64,
		element.Float32, element.Float64, element.Complex64, element.Complex128, element.Bool, element.Int128, element.Float128,
		element.LongDouble, element.Complex256, element.ComplexLongDouble, element.Int16Int32, element.Int32Int32, element.Int64Int32,
		element.Float32Int32, element.Float64Int32, element.LongDoubleInt32, element.Float32Float32, element.Float64Float64, element.Int64Int64,
		element.Sum, element.Product, element.Min, element.Max, element.LogicalAnd, element.LogicalOr, element.LogicalXor,
		element.BitAnd, element.BitOr, element.BitXor, element.MinLoc, element.MaxLoc, element.Replace, element.NoOp)
}
