//go:build !noasm

#include "textflag.h"

// YIELD does nothing on most cores and is slow on A64FX. ISB is a short delay on all.
TEXT ·pause(SB), NOSPLIT|NOFRAME, $0-0
	ISB $15
	RET

TEXT ·fence(SB), NOSPLIT|NOFRAME, $0-0
	DMB $0xb // ISH
	RET

TEXT ·fenceLoads(SB), NOSPLIT|NOFRAME, $0-0
	DMB $0x9 // ISHLD
	RET

// The exclusive load arms the monitor, and a store to its line then ends the WFE.
//
//	if *word == old { sleep until an event }
TEXT ·awaitEvent(SB), NOSPLIT|NOFRAME, $0-12
	MOVD  word+0(FP), R0
	MOVWU old+8(FP), R1
	SEVL
	WFE                // consumes any stale event
	LDXRW (R0), R2
	CMPW  R1, R2
	BNE   changed
	WFE

changed:
	RET
