/* options.h - the command line of a benchmark program: a measurement's name, then options. */
#ifndef QSHM_BENCH_OPTIONS_H
#define QSHM_BENCH_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

enum shape { SHAPE_SPREAD, SHAPE_ALIGNED, SHAPE_CRON };

struct options {
    unsigned triggers, processes;
    double seconds;
    enum shape shape;
    bool sync;
    const char *path; /* a peer's directory or socket */
};

struct measurement {
    const char *name;
    void (*run)(const struct options *options);
    unsigned triggers, processes; /* the defaults */
    const char *summary;
};

/* Returns the measurement that was named. Exits after --help, and with status 2 on misuse. */
const struct measurement *options_parse(int argc, char **argv, const struct measurement *known,
                                        size_t count, struct options *options);

#endif
