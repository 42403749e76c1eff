//go:build !noasm

#include "textflag.h"

// The kernel returns straight to the caller.
TEXT ·call(SB), NOSPLIT|NOFRAME, $0-48
	MOVD k+0(FP), R16
	MOVD dst+8(FP), R0
	MOVD src+16(FP), R1
	MOVD n+24(FP), R2
	MOVD dstStride+32(FP), R3
	MOVD srcStride+40(FP), R4
	JMP  (R16)

TEXT ·exchange(SB), NOSPLIT, $8-40
	MOVD k+0(FP), R16
	MOVD p+8(FP), R0
	MOVD a+16(FP), R1
	MOVD b+24(FP), R2
	CALL (R16)
	MOVD R0, ret+32(FP)
	RET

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
