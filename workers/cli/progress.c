/* progress.c - the line is redrawn ten times a second at most, and always erased. */
#include "cli/progress.h"

#include "clocks.h"

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

static int64_t next_draw_ms;
static bool shown;

void progress_show(void *label, uint64_t done, uint64_t total)
{
    int64_t now_ms = ms_on(CLOCK_MONOTONIC_COARSE);
    if (!next_draw_ms)
        next_draw_ms = now_ms + 500;
    if (now_ms < next_draw_ms)
        return;
    next_draw_ms = now_ms + 100;
    /* This also fails if it is no terminal. In the background, a write could stop the process. */
    if (tcgetpgrp(STDERR_FILENO) != getpgrp())
        return;
    fprintf(stderr, "\r%s: %s: %" PRIu64 "%s\033[K", program_invocation_short_name,
            label ? (const char *)label : "working",
            total ? (uint64_t)(100.0 * (double)done / (double)total) : done, total ? "%" : "");
    shown = true;
}

void progress_clear(void)
{
    if (shown)
        fputs("\r\033[K", stderr);
    shown = false;
}
