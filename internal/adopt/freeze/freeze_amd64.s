#include "textflag.h"

#define SYS_clone 56
#define SYS_exit 60

// pid = clone(flags, stack, nil, nil, 0)
// if pid != 0 { return pid }
// helperMain()
// quit()
//
// The helper keeps our thread pointer, from which Go code reloads g.
TEXT ·clone(SB), NOSPLIT|NOFRAME, $0-24
	MOVQ flags+0(FP), DI
	MOVQ stack+8(FP), SI
	XORL DX, DX
	XORL R10, R10
	XORL R8, R8
	MOVL $SYS_clone, AX
	SYSCALL
	TESTQ AX, AX
	JEQ  helper
	MOVQ AX, ret+16(FP)
	RET

helper:
	LEAQ ·helperMain(SB), AX
	CALL AX
	JMP  quit<>(SB)

// return quit
TEXT ·quitAddress(SB), NOSPLIT, $0-8
	LEAQ quit<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET

// exit(0)
TEXT quit<>(SB), NOSPLIT|NOFRAME, $0-0
	XORL DI, DI
	MOVL $SYS_exit, AX
	SYSCALL
	INT  $3

// do { old = *address } while !cas(address, old, old ^ (old^bits)&mask)
TEXT ·storeMasked(SB), NOSPLIT, $0-24
	MOVQ address+0(FP), DI
	MOVQ (DI), AX

retry:
	MOVQ bits+8(FP), CX
	XORQ AX, CX
	ANDQ mask+16(FP), CX
	XORQ AX, CX
	LOCK
	CMPXCHGQ CX, (DI)
	JNE  retry
	RET
