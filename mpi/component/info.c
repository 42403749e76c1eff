#include "info.h"

#include "spanning.h"

#if OMPI_MAJOR_VERSION >= 5

/* The info is the window's own copy, which is no MPI object. */
MPI_Info info_borrow(opal_info_t *info)
{
    MPI_Info copy = MPI_INFO_NULL;
    if (info != NULL && !opal_list_is_empty(&info->super) && PMPI_Info_create(&copy) == MPI_SUCCESS) {
        opal_info_t *keys = &copy->super;
        opal_info_dup(info, &keys);
    }
    return copy;
}

void info_return(MPI_Info info)
{
    if (info != MPI_INFO_NULL) {
        PMPI_Info_free(&info);
    }
}

static bool can_subscribe(const char *key)
{
    (void)key;
    return true;
}

#else

/* The info is the first member of the program's. */
MPI_Info info_borrow(opal_info_t *info)
{
    return info != NULL ? (MPI_Info)info : MPI_INFO_NULL;
}

void info_return(MPI_Info info)
{
    (void)info;
}

/* Open MPI crashes on a subscription to a longer key. */
static bool can_subscribe(const char *key)
{
    return strlen(OPAL_INFO_SAVE_PREFIX) + strlen(key) <= OPAL_MAX_INFO_KEY;
}

#endif

static osc_text change_hint(opal_infosubscriber_t *win, osc_text key, osc_text value)
{
    return hint_change(&window_of((ompi_win_t *)win)->hints, key, value);
}

static void publish(ompi_win_t *win, enum hint hint, const char *value, opal_key_interest_callback_t *change)
{
    if (value == NULL || value[0] == '\0') {
        return;
    }
    opal_info_set(win->super.s_info, hint_key(hint), value);
    if (can_subscribe(hint_key(hint))) {
        opal_infosubscribe_subscribe(&win->super, (osc_text)hint_key(hint), (osc_text)value, change);
    }
}

void info_publish(ompi_win_t *win)
{
    for (enum hint hint = 0; hint < HINTS; hint++) {
        publish(win, hint, window_of(win)->hints.values[hint], change_hint);
    }
}

static osc_text keep_adoption(opal_infosubscriber_t *win, osc_text key, osc_text value)
{
    (void)key, (void)value;
    return (osc_text)span_adoption(spanning_span_of((ompi_win_t *)win));
}

void info_publish_adoption(ompi_win_t *win)
{
    publish(win, HINT_ADOPT, span_adoption(spanning_span_of(win)), keep_adoption);
}
