/* crew.h - a supervisor's worker processes: starting, reaping and dismissing them. */
#ifndef QSHM_WORKERS_CREW_H
#define QSHM_WORKERS_CREW_H

#include "member.h"

typedef struct {
    pid_t pid; /* 0: vacant */
    int64_t born_ms;
    int64_t stopped_ms; /* when a signal stopped it; 0 while it runs */
    int64_t vacant_until_ms;
    uint32_t early_deaths; /* in a row */
    uint32_t runs_seen;
    bool dismissed;
} crew_seat;

typedef struct {
    pool_plan plan;
    qshm_store *store; /* the supervisor's; NULL while it is being replaced */
    crew_seat *seats;
    uint32_t alive;
    uint32_t regulars; /* the first seats, which are always filled */
    int64_t shrink_ms;
    int64_t looked_ms; /* when `runs_seen` were taken; 0 unless all were busy then */
    int64_t needed_ms; /* when long runs last kept all busy */
} pool_crew;

/* Reaps every child that has ended. Returns whether a worker was among them. */
bool crew_reap(pool_crew *crew, int64_t now_ms);
/* Starts and dismisses workers as the load asks. Returns when to call it again at the latest. */
int64_t crew_balance(pool_crew *crew, int64_t now_ms);
/* Whether there are workers, and all of them have joined the store. */
bool crew_is_ready(const pool_crew *crew);
/* The seat of a living worker, or NULL. */
const crew_seat *crew_find(const pool_crew *crew, pid_t pid);
/* Each worker leaves after its present run. */
void crew_dismiss_all(pool_crew *crew);
void crew_kill_all(pool_crew *crew);

#endif
