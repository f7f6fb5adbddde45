/* top.c - the live view. A frame costs the same in a store of any size, and an error is shown in
 * place of the frame until the store can be read again. */
#include "commands.h"

#include "columns.h"
#include "fires.h"
#include "list.h"
#include "phrase.h"
#include "problems.h"
#include "screen.h"
#include "summary.h"

#include <math.h>
#include <string.h>

#define SAMPLES_MAX 512
#define PROBLEMS_SHOWN 3
#define NAME_WIDTH 22
#define LEFT_WIDTH 10
#define SIDE_BY_SIDE_GAP 3

static const int64_t horizons_ms[] = {10000, 60000, 600000, 3600000, 21600000, 86400000, 604800000};
#define HORIZON_COUNT ((int)(sizeof horizons_ms / sizeof *horizons_ms))

typedef struct top {
    view *view;
    int horizon;
    qshm_info before; /* only its counters are used */
    int64_t before_ms;
    size_t samples;
    double rates[SAMPLES_MAX], lateness_ms[SAMPLES_MAX];
} top;

static void take_sample(top *t, int64_t clock_ms)
{
    const qshm_info *now = &t->view->info;
    if (t->before_ms && now->built_ms == t->before.built_ms && now->fires >= t->before.fires) {
        if (t->samples == SAMPLES_MAX) {
            t->samples--;
            memmove(t->rates, t->rates + 1, t->samples * sizeof *t->rates);
            memmove(t->lateness_ms, t->lateness_ms + 1, t->samples * sizeof *t->lateness_ms);
        }
        double fired = (double)(now->fires - t->before.fires);
        double late_ms = (double)(int64_t)(now->lateness_sum_ms - t->before.lateness_sum_ms);
        t->rates[t->samples] = 1000 * fired / (double)(clock_ms - t->before_ms);
        t->lateness_ms[t->samples++] = fired > 0 && late_ms > 0 ? late_ms / fired : 0;
    }
    t->before = *now;
    t->before_ms = clock_ms;
}

/* Cuts `height` lines off the top of `rest`, and `gap` more. */
static pane take_rows(pane *rest, int height, int gap)
{
    pane taken = *rest;
    taken.height = height < rest->height ? height : rest->height;
    rest->y += height + gap;
    rest->height -= height + gap;
    return taken;
}

static pane half(pane b, bool right)
{
    int width = (b.width - SIDE_BY_SIDE_GAP) / 2;
    return (pane){right ? b.x + b.width - width : b.x, b.y, width, b.height};
}

static short_text rate_text(int64_t rate)
{
    short_text result;
    int power = rate >= 1000000 ? 2 : rate >= 1000;
    snprintf(result.text, sizeof result.text, "%g%s/s", (double)rate / pow(1000, power),
             (const char *[]){"", "k", "M"}[power]);
    return result;
}

static void draw_plots(const top *t, pane b)
{
    char title[64];
    snprintf(title, sizeof title, "Fire rate: %.1f/s", t->samples ? t->rates[t->samples - 1] : 0);
    screen_plot(screen_title(half(b, false), title), t->rates, t->samples, TONE_GOOD, rate_text);
    snprintf(title, sizeof title, "Mean lateness: %.1f ms",
             t->samples ? t->lateness_ms[t->samples - 1] : 0);
    screen_plot(screen_title(half(b, true), title), t->lateness_ms, t->samples, TONE_WARN,
                text_rough_duration);
}

/* Marks the columns of `track` in which the trigger fires. */
static void draw_track(const top *t, pane track, const qshm_trigger_info *trigger)
{
    int64_t now_ms = t->view->info.now_ms, span_ms = horizons_ms[t->horizon];
    const qshm_trigger *definition = trigger->trigger;
    for (int x = 0; x < track.width; x++)
        screen_glyph(track, x, 0, TONE_PLAIN, GLYPH_TRACK);
    qshm_calendar_info *calendar =
        definition->calendar ? view_calendar(t->view, definition->calendar) : NULL;
    int64_t left = trigger->cause != QSHM_CAUSE_SCHEDULE ? 1
                   : definition->count                   ? definition->count - trigger->times_fired
                                                         : INT64_MAX;
    fires page = {1, {trigger->due_ms}};
    for (int64_t x = 0; page.count && x < track.width;) {
        for (size_t i = 0; i < page.count && left > 0; i++, left--) {
            int64_t ahead_ms = page.times[i] - now_ms;
            x = ahead_ms < 0         ? 0
                : ahead_ms < span_ms ? ahead_ms * track.width / span_ms
                                     : track.width;
            screen_glyph(track, (int)x, 0, ahead_ms < -1000 ? TONE_BAD : TONE_NOTE, GLYPH_FIRE);
        }
        if (left <= 0 || x >= track.width)
            break;
        /* The other fires in this column add nothing, however many they are. */
        int64_t next_column_ms = now_ms + ((x + 1) * span_ms + track.width - 1) / track.width;
        page = fires_from(trigger, calendar ? calendar->calendar : NULL, next_column_ms);
    }
    qshm_free(calendar);
}

static void draw_timeline(const top *t, pane b)
{
    view *v = t->view;
    int64_t span_ms = horizons_ms[t->horizon];
    b = screen_title(b, "Coming fires");
    if (b.height < 2)
        return;
    pane track = {b.x + NAME_WIDTH + LEFT_WIDTH, b.y, b.width - NAME_WIDTH - LEFT_WIDTH, 1};
    screen_text(b, 0, 0, TONE_STRONG, "JOB");
    screen_text(b, NAME_WIDTH, 0, TONE_STRONG, "LEFT");
    screen_text(track, 0, 0, TONE_STRONG, "now");
    for (int halves = 1; halves <= 2; halves++) {
        short_text label = text_duration(span_ms * halves / 2);
        int x = track.width * halves / 2 - (halves == 2 ? text_columns(label.text) : 0);
        screen_text(track, x, 0, TONE_STRONG, label.text);
    }
    FOR_EACH (at, v, QSHM_TRIGGERS, FILTER(.soonest = b.height - 1, .extra_fires = true)) {
        const qshm_trigger_info *trigger = at.item.trigger;
        int64_t left_ms = trigger->due_ms - v->info.now_ms;
        track.y++;
        screen_text((pane){b.x, track.y, NAME_WIDTH - 1, 1}, 0, 0, TONE_PLAIN,
                    text_key(trigger->trigger->job));
        screen_text((pane){b.x + NAME_WIDTH, track.y, LEFT_WIDTH - 1, 1}, 0, 0,
                    left_ms < -1000 ? TONE_BAD : TONE_PLAIN,
                    left_ms > 0                      ? text_rough_duration(left_ms).text
                    : trigger->state == QSHM_BLOCKED ? "blocked"
                    : left_ms < -1000                ? "overdue"
                                                     : "now");
        draw_track(t, track, trigger);
    }
}

static void draw_listing(view *v, pane b, const char *title, qshm_subject subject,
                         qshm_filter filter, const column *columns)
{
    table t = list_table(v, subject, filter, columns, b.height > 2 ? b.height - 2 : 0);
    screen_table(screen_title(b, title), &t);
    table_free(&t);
}

static void draw_header(view *v, pane *rest)
{
    pane b = take_rows(rest, SUMMARY_LINES, 0);
    for (int y = 0; y < SUMMARY_LINES; y++) {
        summary_line line = summary_of(v, y);
        screen_text(b, 0, y, TONE_STRONG, line.label);
        screen_text(b, SUMMARY_INDENT, y, TONE_PLAIN, line.text);
    }
    findings found = problems_find(v, LOOK_QUICK);
    for (size_t i = 0; i < found.count && i < PROBLEMS_SHOWN; i++) {
        b = take_rows(rest, 1, 0);
        screen_text(b, 0, 0, TONE_BAD, found.items[i].kind);
        screen_text(b, SUMMARY_INDENT, 0, TONE_PLAIN, found.items[i].message);
    }
    findings_free(&found);
}

static int clamp(uint64_t wanted, int least, int most)
{
    int fitted = most < least ? least : wanted < (uint64_t)most ? (int)wanted : most;
    return fitted < least ? least : fitted;
}

static void draw_frame(const top *t)
{
    view *v = t->view;
    pane rest = screen_begin();
    screen_text(rest, 0, rest.height - 1, TONE_PLAIN, "q quit   + - zoom the timeline");
    rest.height--;
    if (v->error.status) {
        screen_text(rest, 0, 0, TONE_BAD, v->error.message);
        screen_text(rest, 0, 1, TONE_PLAIN, "Waiting for the store.");
        return;
    }
    int gap = rest.height >= 32;
    draw_header(v, &rest);
    take_rows(&rest, 0, gap);
    draw_plots(t, take_rows(&rest, clamp(7, 3, rest.height / 5), gap));
    pane b = take_rows(&rest, clamp(v->info.workers.used + 2, 3, rest.height * 2 / 5), gap);
    draw_listing(v, half(b, false), "Workers", QSHM_WORKERS, FILTER(), brief_worker_columns);
    draw_listing(v, half(b, true), "Running", QSHM_RUNS, FILTER(.running = true), running_columns);
    draw_timeline(t, take_rows(&rest, clamp(v->info.jobs.used + 2, 3, rest.height * 3 / 5), gap));
    if (rest.height > 2)
        draw_listing(v, rest, "Latest runs", QSHM_RUNS, FILTER(), brief_run_columns);
}

/* The shortest, from a minute up, in which the first fire comes. */
static int first_horizon(view *v)
{
    int horizon = 1;
    FOR_EACH (at, v, QSHM_TRIGGERS, FILTER(.soonest = 1))
        while (horizon < HORIZON_COUNT - 1 &&
               at.item.trigger->due_ms - v->info.now_ms > horizons_ms[horizon])
            horizon++;
    return horizon;
}

int command_top(view *v)
{
    int64_t interval_ms = v->request->interval_ms ? v->request->interval_ms : 1000;
    top t = {.view = v, .horizon = first_horizon(v)};
    screen_open();
    for (int key = 0; key != 'q' && key != 'Q';) {
        if ((key == '+' || key == '=') && t.horizon > 0)
            t.horizon--;
        if (key == '-' && t.horizon < HORIZON_COUNT - 1)
            t.horizon++;
        view_refresh(v);
        int64_t clock_ms = monotonic_ms();
        if (!t.before_ms || clock_ms >= t.before_ms + interval_ms)
            take_sample(&t, clock_ms);
        draw_frame(&t);
        key = screen_wait(t.before_ms + interval_ms - monotonic_ms());
    }
    screen_close();
    v->error.status = QSHM_OK;
    return EXIT_SUCCESS;
}
