#include "textflag.h"

// return stopper
TEXT ·stopperAddress(SB), NOSPLIT, $0-8
	LEAQ stopper<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET

// save the registers that C expects back
// stopperMain(C's first argument)
// restore them
TEXT stopper<>(SB), NOSPLIT|NOFRAME, $0-0
	ADJSP $56
	MOVQ  DI, 0(SP)
	MOVQ  BX, 8(SP)
	MOVQ  BP, 16(SP)
	MOVQ  R12, 24(SP)
	MOVQ  R13, 32(SP)
	MOVQ  R14, 40(SP)
	MOVQ  R15, 48(SP)
	LEAQ  ·stopperMain(SB), AX
	CALL  AX
	MOVQ  8(SP), BX
	MOVQ  16(SP), BP
	MOVQ  24(SP), R12
	MOVQ  32(SP), R13
	MOVQ  40(SP), R14
	MOVQ  48(SP), R15
	ADJSP $-56
	RET
