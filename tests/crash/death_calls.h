/* death_calls.h - each public call that changes a store, and a store to make it on. */
#ifndef QSHM_TESTS_DEATH_CALLS_H
#define QSHM_TESTS_DEATH_CALLS_H

#include <stdbool.h>

struct death_call {
    const char *name;
    void (*make)(void);    /* in the child, with the kill points armed */
    void (*prepare)(void); /* in the child, before that */
    void (*halfway)(void); /* the first of two changes, which the call may make apart */
    bool in_steps;         /* is bulk work, which readers may see arrive */
    bool on_closed_store;
    bool leaves_no_trace; /* changes nothing that a picture shows */
};

#define DEATH_CALLS 47
extern const struct death_call death_calls[];

/* A new store with some of everything in it, which is the same each time. */
void death_scene(const struct death_call *call);

#endif
