#include "textflag.h"

#define SYS_clone 220
#define SYS_exit 93

// pid = clone(flags, stack, nil, 0, nil)
// if pid != 0 { return pid }
// helperMain()
// quit()
//
// The helper has its own copy of the registers, so its call leaves our link register alone.
TEXT ·clone(SB), NOSPLIT|NOFRAME, $0-24
	MOVD flags+0(FP), R0
	MOVD stack+8(FP), R1
	MOVD ZR, R2
	MOVD ZR, R3
	MOVD ZR, R4
	MOVD $SYS_clone, R8
	SVC
	CBZ  R0, helper
	MOVD R0, ret+16(FP)
	RET

helper:
	MOVD $·helperMain(SB), R0
	BL   (R0)
	B    quit<>(SB)

// return quit
TEXT ·quitAddress(SB), NOSPLIT, $0-8
	MOVD $quit<>(SB), R0
	MOVD R0, ret+0(FP)
	RET

// exit(0)
TEXT quit<>(SB), NOSPLIT|NOFRAME, $0-0
	MOVD ZR, R0
	MOVD $SYS_exit, R8
	SVC
	UNDEF

// do { old = *address } while !cas(address, old, old&^mask | bits&mask)
TEXT ·storeMasked(SB), NOSPLIT, $0-24
	MOVD address+0(FP), R0
	MOVD bits+8(FP), R1
	MOVD mask+16(FP), R2
	AND  R2, R1

retry:
	LDAXR (R0), R3
	BIC   R2, R3
	ORR   R1, R3
	STLXR R3, (R0), R4
	CBNZ  R4, retry
	RET
