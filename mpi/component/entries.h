/* The entries of an OSC module that have the parameters of their MPI calls, and so are generated from calls/calls.h. */
#pragma once

#include "internals.h"

#include "../calls/calls.h"

#define OSC_CALLS(X) TRANSFER_CALLS(X, , osc_count) ELEMENT_CALLS(X) EPOCH_CALLS(X)

/* The field of ompi_osc_base_module_t for each. */
#define OSC_Put osc_put
#define OSC_Rput osc_rput
#define OSC_Get osc_get
#define OSC_Rget osc_rget
#define OSC_Accumulate osc_accumulate
#define OSC_Raccumulate osc_raccumulate
#define OSC_Get_accumulate osc_get_accumulate
#define OSC_Rget_accumulate osc_rget_accumulate
#define OSC_Fetch_and_op osc_fetch_and_op
#define OSC_Compare_and_swap osc_compare_and_swap
#define OSC_Win_fence osc_fence
#define OSC_Win_post osc_post
#define OSC_Win_start osc_start
#define OSC_Win_complete osc_complete
#define OSC_Win_wait osc_wait
#define OSC_Win_test osc_test
#define OSC_Win_lock osc_lock
#define OSC_Win_unlock osc_unlock
#define OSC_Win_lock_all osc_lock_all
#define OSC_Win_unlock_all osc_unlock_all
#define OSC_Win_flush osc_flush
#define OSC_Win_flush_local osc_flush_local
#define OSC_Win_flush_all osc_flush_all
#define OSC_Win_flush_local_all osc_flush_local_all
#define OSC_Win_sync osc_sync
