//go:build !noasm

#include "textflag.h"

// The kernel returns straight to the caller.
TEXT ·call(SB), NOSPLIT|NOFRAME, $0-48
	MOVQ k+0(FP), AX
	MOVQ dst+8(FP), DI
	MOVQ src+16(FP), SI
	MOVQ n+24(FP), DX
	MOVQ dstStride+32(FP), CX
	MOVQ srcStride+40(FP), R8
	JMP  AX

TEXT ·exchange(SB), NOSPLIT, $8-40
	MOVQ k+0(FP), AX
	MOVQ p+8(FP), DI
	MOVQ a+16(FP), SI
	MOVQ b+24(FP), DX
	CALL AX
	MOVQ AX, ret+32(FP)
	RET
