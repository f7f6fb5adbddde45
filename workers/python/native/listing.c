/* listing.c - Cursor and get_job: records as plain tuples, which qshm/_records.py dresses.
 * Nothing here waits for the store's lock. */
#include "binding.h"

struct cursor {
    PyObject base;
    struct handle *handle; /* NULL once closed */
    qshm_cursor *cursor;
    qshm_subject subject;
};

static PyObject *job_fields(const qshm_job_info *info)
{
    const qshm_job *job = info->job;
    return Py_BuildValue("szNNNIIILLL", job->key, job->handler, text_of(job->description),
                         text_of(info->source), bytes_of(job->data), info->triggers, info->running,
                         info->failures, info->next_fire_ms, info->last_success_ms,
                         info->last_failure_ms);
}

static PyObject *trigger_fields(const qshm_trigger_info *info)
{
    const qshm_trigger *trigger = info->trigger;
    return Py_BuildValue("sssNzLLLL", trigger->key, trigger->job,
                         qshm_word(QSHM_WORDS_STATE, info->state), text_of(trigger->cron),
                         trigger->zone, info->times_fired, trigger->interval_ms, info->next_fire_ms,
                         info->previous_fire_ms);
}

static PyObject *run_fields(const qshm_event *run)
{
    return Py_BuildValue("KzssIiNLLL", run->run_id, run->job,
                         qshm_word(QSHM_WORDS_OUTCOME, run->outcome),
                         qshm_word(QSHM_WORDS_CAUSE, run->cause), run->attempt, run->pid,
                         text_of(run->message), run->scheduled_ms, run->started_ms,
                         run->outcome == QSHM_OUTCOME_RUNNING ? 0 : run->time_ms);
}

static PyObject *get_job(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *handle;
    const char *key;
    if (!PyArg_ParseTuple(args, "O!s", handle_type, &handle, &key))
        return NULL;
    qshm_job_info *info;
    qshm_error err;
    qshm_status status;
    CALL_STORE(handle, status, qshm_get_job(handle->store, key, &info, &err));
    if (status == QSHM_ENOTFOUND)
        Py_RETURN_NONE;
    if (status != QSHM_OK)
        return raise_error(&err);
    PyObject *fields = job_fields(info);
    qshm_free(info);
    return fields;
}

PyMethodDef listing_functions[] = {{"get_job", get_job, METH_VARARGS, NULL}, {0}};

static void cursor_close(struct cursor *cursor)
{
    struct handle *handle = cursor->handle;
    if (!handle)
        return;
    cursor->handle = NULL;
    qshm_cursor_close(cursor->cursor);
    handle_leave(handle);
    Py_DECREF(handle);
}

static PyObject *cursor_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    struct handle *handle;
    const char *word;
    qshm_filter filter = {.size = sizeof filter};
    if (!PyArg_ParseTuple(args, "O!szz", handle_type, &handle, &word, &filter.group, &filter.job))
        return NULL;
    filter.match = filter.group ? QSHM_EQUALS : QSHM_ANY;
    int subject;
    qshm_error err;
    if (qshm_parse_word(QSHM_WORDS_SUBJECT, word, &subject, &err) != QSHM_OK)
        return raise_error(&err);
    struct cursor *cursor = (struct cursor *)PyType_GenericAlloc(type, 0);
    if (!cursor || !handle_enter(handle)) {
        Py_XDECREF(cursor);
        return NULL;
    }
    Py_INCREF(handle);
    cursor->handle = handle;
    cursor->subject = subject;
    qshm_status status;
    WITHOUT_GIL(status = qshm_list(handle->store, subject, &filter, &cursor->cursor, &err));
    if (status == QSHM_OK)
        return &cursor->base;
    Py_DECREF(cursor);
    return raise_error(&err);
}

/* Keeps the GIL, which lets one thread at a time use the cursor. Giving it up for each record
 * would also cost a switch interval each beside a busy thread. */
static PyObject *cursor_next(PyObject *self)
{
    struct cursor *cursor = (struct cursor *)self;
    if (!cursor->handle)
        return NULL;
    qshm_item item;
    qshm_error err;
    qshm_status status = qshm_cursor_next(cursor->cursor, &item, &err);
    if (status != QSHM_OK) {
        cursor_close(cursor);
        return status == QSHM_NONE ? NULL : raise_error(&err);
    }
    switch (cursor->subject) {
    case QSHM_JOBS:
        return job_fields(item.job);
    case QSHM_TRIGGERS:
        return trigger_fields(item.trigger);
    case QSHM_RUNS:
        return run_fields(item.run);
    default:
        return PyErr_Format(PyExc_ValueError, "only jobs, triggers and runs can be listed");
    }
}

static void cursor_dealloc(PyObject *self)
{
    cursor_close((struct cursor *)self);
    free_instance(self);
}

static PyType_Slot slots[] = {
    {Py_tp_new, cursor_new},
    {Py_tp_dealloc, cursor_dealloc},
    {Py_tp_iter, PyObject_SelfIter},
    {Py_tp_iternext, cursor_next},
    {0},
};

PyType_Spec cursor_spec = {"qshm._native.Cursor", sizeof(struct cursor), 0, Py_TPFLAGS_DEFAULT,
                           slots};
