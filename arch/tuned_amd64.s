//go:build !noasm

#include "textflag.h"

TEXT ·pause(SB), NOSPLIT|NOFRAME, $0-0
	PAUSE
	RET
