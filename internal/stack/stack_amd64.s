#include "funcdata.h"

// Each has only a frame. Its prologue doubles the stack until that fits.

TEXT ·ReserveForSignal(SB), 0, $32768-0
	NO_LOCAL_POINTERS
	RET

TEXT ·ReserveForProgram(SB), 0, $4194304-0
	NO_LOCAL_POINTERS
	RET
