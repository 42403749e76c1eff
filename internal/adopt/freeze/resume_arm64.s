#include "go_asm.h"
#include "textflag.h"

// return continueCall
TEXT ·continueAddress(SB), NOSPLIT, $0-8
	MOVD $continueCall<>(SB), R0
	MOVD R0, ret+0(FP)
	RET

// c = R16
// result = syscall()
// if c.done > 0 { result = c.done + max(result, 0) }
// restore the registers; c.thread = 0; goto c.pc
//
// It uses no stack and keeps the flags. R16 and R17 are lost, as in any call
// through the linker's veneers: a jump to an address needs a register.
TEXT continueCall<>(SB), NOSPLIT|NOFRAME, $0-0
	SVC
	MOVD continuation_done(R16), R17
	CBZ  R17, restore
	BIC  R0->63, R0, R0
	ADD  R17, R0

restore:
	LDP  (continuation_args+8)(R16), (R1, R2)
	LDP  (continuation_args+24)(R16), (R3, R4)
	MOVD (continuation_args+40)(R16), R5
	MOVD continuation_pc(R16), R17
	STLR ZR, (R16)
	WORD $0xd65f0220 // RET (R17), which unlike a branch needs no BTI landing pad
