#include "go_asm.h"
#include "textflag.h"

// return continueCall
TEXT ·continueAddress(SB), NOSPLIT, $0-8
	LEAQ continueCall<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET

// c = BX
// result = syscall()
// if c.done > 0 { result = c.done + max(result, 0) }
// restore the registers; c.thread = 0; goto c.pc
//
// It uses no stack. CX and R11 do not survive a system call anyway.
TEXT continueCall<>(SB), NOSPLIT|NOFRAME, $0-0
	SYSCALL
	MOVQ  continuation_done(BX), CX
	TESTQ CX, CX
	JEQ   restore
	TESTQ AX, AX
	JGE   add
	XORL  AX, AX

add:
	ADDQ CX, AX

restore:
	MOVQ BX, R11
	MOVQ (continuation_args+0)(R11), DI
	MOVQ (continuation_args+8)(R11), SI
	MOVQ (continuation_args+16)(R11), DX
	MOVQ (continuation_args+24)(R11), R10
	MOVQ (continuation_args+32)(R11), R8
	MOVQ (continuation_args+40)(R11), R9
	MOVQ continuation_register(R11), BX
	MOVQ continuation_pc(R11), CX
	MOVQ $0, continuation_thread(R11)
	JMP  CX
