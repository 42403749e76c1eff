/* Open MPI's internal headers, and what differs among its versions. */
#pragma once

#include <ompi_config.h>

/*
 * Debian's Open MPI 5 lacks the headers that tie Open MPI's threads to POSIX's. The others
 * need these names to compile. The component uses only the size of a mutex, which a window holds.
 */
#ifdef MCA_threads_mutex_base_include_HEADER
#if !__has_include(MCA_threads_mutex_base_include_HEADER)
#undef MCA_threads_base_include_HEADER
#undef MCA_threads_mutex_base_include_HEADER
#undef MCA_threads_tsd_base_include_HEADER
#define MCA_threads_base_include_HEADER <pthread.h>
#define MCA_threads_mutex_base_include_HEADER <pthread.h>
#define MCA_threads_tsd_base_include_HEADER <pthread.h>

#include <pthread.h>
#include <sched.h>

typedef pthread_mutex_t opal_thread_internal_mutex_t;
typedef pthread_cond_t opal_thread_internal_cond_t;
typedef pthread_key_t opal_tsd_key_t;
#define opal_thread_internal_mutex_lock pthread_mutex_lock
#define opal_thread_internal_mutex_trylock pthread_mutex_trylock
#define opal_thread_internal_mutex_unlock pthread_mutex_unlock
#define opal_thread_internal_cond_signal pthread_cond_signal
#define opal_tsd_get(key, value) (*(value) = pthread_getspecific(key))

static inline void opal_thread_yield(void)
{
    sched_yield();
}
#endif
#endif

#include <ompi/mca/osc/base/base.h>
#include <ompi/request/request.h>
#include <ompi/win/win.h>
#include <opal/util/argv.h>

#ifdef OMPI_OSC_BASE_VERSION_4_0_0
#define OSC_VERSION OMPI_OSC_BASE_VERSION_4_0_0
typedef size_t osc_count;
typedef ptrdiff_t osc_unit;
#else
#define OSC_VERSION OMPI_OSC_BASE_VERSION_3_0_0
typedef int osc_count;
typedef int osc_unit;
#endif

#if OMPI_MAJOR_VERSION >= 5
typedef const char *osc_text;
#else
typedef char *osc_text;
#endif
