#include "conformance/stage.h"

#include "conformance/spec.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int64_t read_clock(void *stage)
{
    return ((const struct stage *)stage)->now_ms;
}

void stage_open(struct stage *stage, int64_t now_ms)
{
    stage_close(stage);
    stage->now_ms = now_ms;
    const char *temporary = getenv("TMPDIR");
    snprintf(stage->dir, sizeof stage->dir, "%s/qshm-conform-XXXXXX",
             temporary ? temporary : "/tmp");
    if (!mkdtemp(stage->dir)) {
        perror(stage->dir);
        exit(1);
    }
    qshm_options options = {.size = sizeof options,
                            .mode = QSHM_OPEN_NEW,
                            .durability = QSHM_MEMORY,
                            .clock = read_clock,
                            .context = stage};
    const char *queues[] = {SPEC_QUEUE, NULL};
    if (qshm_open(stage->dir, &options, &stage->store, &stage->err) != QSHM_OK ||
        qshm_worker_open(stage->store, queues, &stage->worker, &stage->err) != QSHM_OK) {
        fprintf(stderr, "qshm-conform: %s\n", stage->err.message);
        stage_close(stage);
        exit(1);
    }
}

void stage_close(struct stage *stage)
{
    if (!stage->dir[0])
        return;
    qshm_worker_close(stage->worker, NULL);
    qshm_close(stage->store);
    if (stage->store && qshm_destroy(stage->dir, &stage->err) != QSHM_OK)
        fprintf(stderr, "qshm-conform: %s\n", stage->err.message);
    rmdir(stage->dir);
    *stage = (struct stage){0};
}

static void note_fault(void *faults, const char *text)
{
    json_array_append_new(faults, json_string(text));
}

json_t *stage_faults(struct stage *stage)
{
    json_t *faults = json_array();
    if (qshm_check(stage->store, note_fault, faults, &stage->err) == QSHM_OK) {
        json_decref(faults);
        return NULL;
    }
    note_fault(faults, stage->err.message);
    return faults;
}

json_t *stage_error(const struct stage *stage, qshm_status status)
{
    const char *word = status == QSHM_EEXISTS     ? "exists"
                       : status == QSHM_ENOTFOUND ? "no_job"
                       : status == QSHM_EMISMATCH ? "job_mismatch"
                       : status == QSHM_EINUSE    ? "in_use"
                       : status == QSHM_NONE      ? "nothing is due"
                                                  : stage->err.message;
    return json_pack("{ss}", "error", word);
}
