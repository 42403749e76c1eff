//go:build !noasm

#include "textflag.h"

// In these three, the kernel returns straight to the caller.
TEXT ·call(SB), NOSPLIT|NOFRAME, $0-32
	MOVD k+0(FP), R16
	MOVD dst+8(FP), R0
	MOVD src+16(FP), R1
	MOVD bytes+24(FP), R2
	JMP  (R16)

TEXT ·callRows(SB), NOSPLIT|NOFRAME, $0-56
	MOVD k+0(FP), R16
	MOVD dst+8(FP), R0
	MOVD src+16(FP), R1
	MOVD bytes+24(FP), R2
	MOVD count+32(FP), R3
	MOVD dstStride+40(FP), R4
	MOVD srcStride+48(FP), R5
	JMP  (R16)

TEXT ·callList(SB), NOSPLIT|NOFRAME, $0-56
	MOVD k+0(FP), R16
	MOVD dst+8(FP), R0
	MOVD src+16(FP), R1
	MOVD bytes+24(FP), R2
	MOVD count+32(FP), R3
	MOVD offsets+40(FP), R4
	MOVD lengths+48(FP), R5
	JMP  (R16)

TEXT ·exchange(SB), NOSPLIT, $8-40
	MOVD k+0(FP), R16
	MOVD p+8(FP), R0
	MOVD a+16(FP), R1
	MOVD b+24(FP), R2
	CALL (R16)
	MOVD R0, ret+32(FP)
	RET
