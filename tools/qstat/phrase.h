/* phrase.h - times, schedules and runs in a few words. The results may hold users' text, which is
 * made safe where it is printed. */
#ifndef QSTAT_PHRASE_H
#define QSTAT_PHRASE_H

#include "cli/text.h"
#include "qshm.h"

/* In the caller's zone: "2027-03-02 02:00:00 CET". */
short_text phrase_time(int64_t ms);
/* Only as much as tells it from now: "02:00:00" today, else "2027-03-02 02:00". */
short_text phrase_brief_time(int64_t ms, int64_t now_ms);
/* "in 3h 5m", "12s ago". */
short_text phrase_relative(int64_t ms, int64_t now_ms);
/* "2027-03-02 02:00:00 CET (in 3h 5m)". */
typedef struct long_text {
    char text[256];
} long_text;
long_text phrase_when(int64_t ms, int64_t now_ms);
/* "alice (uid 1000, pid 4711)". */
long_text phrase_actor(uint32_t uid, int32_t pid);

/* Adds to the string in `text`, as far as there is room. */
void phrase_add(char *text, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* These add too: "every 90s, 3 times"; "Sat,Sun"; "sh -c 'exit 1'"; "attempt 2: exit status 1". */
void phrase_schedule(char *text, size_t size, const qshm_trigger_info *trigger);
void phrase_exclusions(char *text, size_t size, const qshm_calendar *calendar);
void phrase_command(char *text, size_t size, const char *const *argv);
void phrase_run(char *text, size_t size, const qshm_event *run);

/* Of a traceback, the line that matters is the last. */
void phrase_last_line(char *text, size_t size, const char *message);

#endif
