/* changes.c - the functions that change a store. Each takes a Handle first. */
#include "binding.h"

static const qshm_trigger *trigger_of(const struct definition *definition)
{
    return definition->scheduled ? &definition->trigger : NULL;
}

static PyObject *add(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *handle;
    struct definition definition;
    int replace;
    if (!PyArg_ParseTuple(args, "O!O&p", handle_type, &handle, parse_definition, &definition,
                          &replace))
        return NULL;
    qshm_error err;
    qshm_status status;
    CALL_STORE(handle, status,
               qshm_add(handle->store, &definition.job, trigger_of(&definition),
                        replace ? QSHM_REPLACE : 0, &err));
    return none_or_raise(status, &err);
}

/* Entries are a key to remove, a (queue, limit) or a definition. */
static bool add_to_batch(qshm_batch *batch, PyObject *entry)
{
    const char *name;
    unsigned limit;
    struct definition definition;
    qshm_error err;
    qshm_status status;
    if (PyUnicode_Check(entry)) {
        if (!PyArg_Parse(entry, "s", &name))
            return false;
        status = qshm_batch_remove_job(batch, name, &err);
    } else if (PyTuple_Size(entry) == 2 && PyUnicode_Check(PyTuple_GetItem(entry, 0))) {
        if (!PyArg_ParseTuple(entry, "sI", &name, &limit))
            return false;
        status = qshm_batch_limit_queue(batch, name, limit, &err);
    } else {
        if (!parse_definition(entry, &definition))
            return false;
        status = qshm_batch_add(batch, &definition.job, trigger_of(&definition), &err);
    }
    if (status != QSHM_OK)
        raise_error(&err);
    return status == QSHM_OK;
}

/* Called without the GIL. A change that cannot be noted is made all the same. */
static void note_change(void *changes, qshm_subject subject, const char *key, qshm_change change)
{
    if (change == QSHM_UNCHANGED)
        return;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *note = Py_BuildValue("sss", qshm_word(QSHM_WORDS_CHANGE, change),
                                   qshm_word(QSHM_WORDS_SUBJECT, subject), key);
    if (!note || PyList_Append(changes, note) < 0)
        PyErr_WriteUnraisable(NULL);
    Py_XDECREF(note);
    PyGILState_Release(gil);
}

static PyObject *commit_entries(qshm_batch *batch, PyObject *entries, unsigned flags, bool report)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(entries); i++)
        if (!add_to_batch(batch, PyTuple_GetItem(entries, i)))
            return NULL;
    PyObject *changes = PyList_New(0);
    if (!changes)
        return NULL;
    qshm_error err;
    qshm_status status;
    WITHOUT_GIL(status =
                    qshm_batch_commit(batch, flags, report ? note_change : NULL, changes, &err));
    if (status == QSHM_OK)
        return changes;
    Py_DECREF(changes);
    return raise_error(&err);
}

static PyObject *commit(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *handle;
    PyObject *entries;
    const char *source;
    int prune;
    if (!PyArg_ParseTuple(args, "O!O!zp", handle_type, &handle, &PyTuple_Type, &entries, &source,
                          &prune) ||
        !handle_enter(handle))
        return NULL;
    unsigned flags = (source ? 0 : QSHM_REPLACE) | (prune ? QSHM_PRUNE : 0);
    qshm_batch *batch = NULL;
    qshm_error err;
    PyObject *changes = qshm_batch_open(handle->store, source, &batch, &err) == QSHM_OK
                            ? commit_entries(batch, entries, flags, source != NULL)
                            : raise_error(&err);
    qshm_batch_close(batch);
    handle_leave(handle);
    return changes;
}

static PyObject *call_with_key(qshm_status (*call)(qshm_store *, const char *, qshm_error *),
                               PyObject *args)
{
    struct handle *handle;
    const char *key;
    if (!PyArg_ParseTuple(args, "O!s", handle_type, &handle, &key))
        return NULL;
    qshm_error err;
    qshm_status status;
    CALL_STORE(handle, status, call(handle->store, key, &err));
    return none_or_raise(status, &err);
}

static PyObject *remove_job(PyObject *Py_UNUSED(module), PyObject *args)
{
    return call_with_key(qshm_remove_job, args);
}

static PyObject *pause_job(PyObject *Py_UNUSED(module), PyObject *args)
{
    return call_with_key(qshm_pause_job, args);
}

static PyObject *resume_job(PyObject *Py_UNUSED(module), PyObject *args)
{
    return call_with_key(qshm_resume_job, args);
}

static PyObject *set_group_paused(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *handle;
    const char *group;
    int paused;
    if (!PyArg_ParseTuple(args, "O!sp", handle_type, &handle, &group, &paused))
        return NULL;
    qshm_error err;
    qshm_status status;
    CALL_STORE(handle, status,
               (paused ? qshm_pause_job_groups : qshm_resume_job_groups)(handle->store, QSHM_EQUALS,
                                                                         group, &err));
    return none_or_raise(status, &err);
}

static PyObject *run_now(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *handle;
    const char *key, *bytes;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(args, "O!sy#", handle_type, &handle, &key, &bytes, &length))
        return NULL;
    qshm_bytes data = {bytes, (size_t)length};
    qshm_error err;
    qshm_status status;
    CALL_STORE(handle, status, qshm_run_now(handle->store, key, length ? &data : NULL, NULL, &err));
    return none_or_raise(status, &err);
}

static PyObject *cancel_runs(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *handle;
    const char *key;
    if (!PyArg_ParseTuple(args, "O!s", handle_type, &handle, &key))
        return NULL;
    uint32_t count;
    qshm_error err;
    qshm_status status;
    CALL_STORE(handle, status, qshm_cancel(handle->store, key, 0, &count, &err));
    return status == QSHM_OK ? PyLong_FromUnsignedLong(count) : raise_error(&err);
}

PyMethodDef change_functions[] = {
    {"add", add, METH_VARARGS, NULL},
    {"commit", commit, METH_VARARGS, NULL},
    {"remove_job", remove_job, METH_VARARGS, NULL},
    {"pause_job", pause_job, METH_VARARGS, NULL},
    {"resume_job", resume_job, METH_VARARGS, NULL},
    {"set_group_paused", set_group_paused, METH_VARARGS, NULL},
    {"run_now", run_now, METH_VARARGS, NULL},
    {"cancel_runs", cancel_runs, METH_VARARGS, NULL},
    {0},
};
