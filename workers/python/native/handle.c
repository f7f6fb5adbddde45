/* handle.c - Handle: an open store.
 * Invariant: the store is not closed under a call, a worker or a cursor of any thread. */
#include "binding.h"

PyTypeObject *handle_type;

bool handle_enter(struct handle *handle)
{
    if (handle->closing) {
        raise_error(&(qshm_error){.status = QSHM_ERETIRED, .message = "the store was closed"});
        return false;
    }
    handle->users++;
    return true;
}

static void close_if_unused(struct handle *handle)
{
    qshm_store *store = handle->store;
    if (store && handle->closing && !handle->users) {
        handle->store = NULL;
        WITHOUT_GIL(qshm_close(store));
    }
}

void handle_leave(struct handle *handle)
{
    handle->users--;
    close_if_unused(handle);
}

static PyObject *handle_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    const char *dir;
    qshm_options options;
    if (!PyArg_ParseTuple(args, "yO&", &dir, parse_options, &options))
        return NULL;
    struct handle *handle = (struct handle *)PyType_GenericAlloc(type, 0);
    if (!handle)
        return NULL;
    qshm_store *store;
    qshm_error err;
    qshm_status status;
    WITHOUT_GIL(status = qshm_open(dir, &options, &store, &err));
    if (status != QSHM_OK) {
        Py_DECREF(handle);
        return raise_error(&err);
    }
    handle->store = store;
    return &handle->base;
}

static PyObject *handle_close(PyObject *self, PyObject *Py_UNUSED(args))
{
    struct handle *handle = (struct handle *)self;
    handle->closing = true;
    close_if_unused(handle);
    Py_RETURN_NONE;
}

static void handle_dealloc(PyObject *self)
{
    qshm_close(((struct handle *)self)->store);
    free_instance(self);
}

static PyObject *handle_settings(PyObject *self, PyObject *Py_UNUSED(args))
{
    struct handle *handle = (struct handle *)self;
    qshm_info info = {.size = sizeof info};
    qshm_error err;
    qshm_status status;
    CALL_STORE(handle, status, qshm_get_info(handle->store, &info, &err));
    if (status != QSHM_OK)
        return raise_error(&err);
    return Py_BuildValue("s(KKKKK)", qshm_word(QSHM_WORDS_DURABILITY, info.durability),
                         info.jobs.limit, info.triggers.limit, info.workers.limit,
                         info.groups.limit, info.data_bytes.limit);
}

static PyMethodDef methods[] = {
    {"close", handle_close, METH_NOARGS, NULL},
    {"settings", handle_settings, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, handle_new},
    {Py_tp_dealloc, handle_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec handle_spec = {"qshm._native.Handle", sizeof(struct handle), 0, Py_TPFLAGS_DEFAULT,
                           slots};
