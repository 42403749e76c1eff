//go:build !noasm

#include "textflag.h"

// In these three, the kernel returns straight to the caller.
TEXT ·call(SB), NOSPLIT|NOFRAME, $0-32
	MOVQ k+0(FP), AX
	MOVQ dst+8(FP), DI
	MOVQ src+16(FP), SI
	MOVQ bytes+24(FP), DX
	JMP  AX

TEXT ·callRows(SB), NOSPLIT|NOFRAME, $0-56
	MOVQ k+0(FP), AX
	MOVQ dst+8(FP), DI
	MOVQ src+16(FP), SI
	MOVQ bytes+24(FP), DX
	MOVQ count+32(FP), CX
	MOVQ dstStride+40(FP), R8
	MOVQ srcStride+48(FP), R9
	JMP  AX

TEXT ·callList(SB), NOSPLIT|NOFRAME, $0-56
	MOVQ k+0(FP), AX
	MOVQ dst+8(FP), DI
	MOVQ src+16(FP), SI
	MOVQ bytes+24(FP), DX
	MOVQ count+32(FP), CX
	MOVQ offsets+40(FP), R8
	MOVQ lengths+48(FP), R9
	JMP  AX

TEXT ·exchange(SB), NOSPLIT, $8-40
	MOVQ k+0(FP), AX
	MOVQ p+8(FP), DI
	MOVQ a+16(FP), SI
	MOVQ b+24(FP), DX
	CALL AX
	MOVQ AX, ret+32(FP)
	RET
