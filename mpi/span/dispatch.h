/*
 * What each transfer and epoch call of calls/calls.h does on the span s, for both fronts. pass is the host's call.
 * The front defines request_done, which returns a completed request.
 */
#pragma once

#include "span.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): each is a whole expression */
#define SPAN_PUT(pass) span_put(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, s) ? MPI_SUCCESS : SPAN_PASS_ORIGIN(pass)
#define SPAN_GET(pass) span_get(RESULT_ARGUMENTS, TARGET_ARGUMENTS, s) ? MPI_SUCCESS : SPAN_PASS_TARGET(pass)
#define SPAN_RPUT(pass) \
    request != NULL && span_put(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, s) ? request_done(s, win, request) : SPAN_PASS_ORIGIN(pass)
#define SPAN_RGET(pass) \
    request != NULL && span_get(RESULT_ARGUMENTS, TARGET_ARGUMENTS, s) ? request_done(s, win, request) : SPAN_PASS_TARGET(pass)
#define SPAN_PASS_ORIGIN(pass) span_passed(s, rank, origin_count, origin_type, pass)
#define SPAN_PASS_TARGET(pass) span_passed(s, rank, target_count, target_type, pass)
#define SPAN_PASS_ELEMENT(pass) span_passed(s, rank, 1, type, pass)

#define ON_Put SPAN_PUT
#define ON_Put_c SPAN_PUT
#define ON_Get SPAN_GET
#define ON_Get_c SPAN_GET
#define ON_Rput SPAN_RPUT
#define ON_Rput_c SPAN_RPUT
#define ON_Rget SPAN_RGET
#define ON_Rget_c SPAN_RGET
#define ON_Accumulate SPAN_PASS_ORIGIN
#define ON_Accumulate_c SPAN_PASS_ORIGIN
#define ON_Raccumulate SPAN_PASS_ORIGIN
#define ON_Raccumulate_c SPAN_PASS_ORIGIN
#define ON_Get_accumulate SPAN_PASS_TARGET
#define ON_Get_accumulate_c SPAN_PASS_TARGET
#define ON_Rget_accumulate SPAN_PASS_TARGET
#define ON_Rget_accumulate_c SPAN_PASS_TARGET
#define ON_Fetch_and_op SPAN_PASS_ELEMENT
#define ON_Compare_and_swap SPAN_PASS_ELEMENT
#define ON_Win_fence(pass) span_fence(s, assertions)
#define ON_Win_post(pass) span_post(s, group, assertions)
#define ON_Win_start(pass) span_start(s, group, assertions)
#define ON_Win_complete(pass) span_complete(s)
#define ON_Win_wait(pass) span_wait(s)
#define ON_Win_test(pass) span_test(s, done)
#define ON_Win_lock(pass) span_lock(s, type, rank, assertions)
#define ON_Win_unlock(pass) span_unlock(s, rank)
#define ON_Win_lock_all(pass) span_lock_all(s, assertions)
#define ON_Win_unlock_all(pass) span_unlock_all(s)
#define ON_Win_flush(pass) span_flush(s, rank)
#define ON_Win_flush_local(pass) span_flush_local(s, rank)
#define ON_Win_flush_all(pass) span_flush_all(s)
#define ON_Win_flush_local_all(pass) span_flush_local_all(s)
#define ON_Win_sync(pass) span_sync(s)
/* NOLINTEND(bugprone-macro-parentheses) */
