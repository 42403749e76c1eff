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
