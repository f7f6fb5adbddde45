/* feed.c - no cursor is kept between reads, so the store may be reopened at any pause. */
#include "feed.h"

#include "cli/message.h"

void feed_read(feed *f, event_fn *take, void *context)
{
    uint64_t last_event = f->view->info.last_event;
    FOR_EACH (at, f->view, QSHM_EVENTS, f->filter) {
        f->filter.after = at.item.event->sequence;
        take(context, at.item.event);
        /* A store that outruns its reader must not keep a listing from ending. */
        if (f->filter.after >= last_event)
            return;
    }
    /* Those that the filter passed over are seen too, and do not count as missed later. */
    if (!f->view->error.status && f->filter.after < last_event)
        f->filter.after = last_event;
}

void feed_wait(feed *f)
{
    view *v = f->view;
    unsigned opens = v->opens;
    follow_pause();
    for (bool told = false; !view_refresh(v); told = true) {
        if (!told)
            cli_warn("%s; waiting for the store", v->error.message);
        follow_pause();
    }
    /* A store that was made anew counts from 1 again. */
    if (v->opens != opens && v->info.last_event < f->filter.after)
        f->filter.after = 0;
}
