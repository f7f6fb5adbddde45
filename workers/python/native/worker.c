/* worker.c - Worker: one thread's place in the store, with at most one open run.
 * Invariant: `run` is NULL whenever its owner is inside the library, so that another thread, which
 * needs the GIL to look, never polls a run that is being freed. */
#include "binding.h"

struct worker {
    PyObject base;
    struct handle *handle; /* NULL once closed */
    qshm_worker *worker;
    const qshm_run *run;
    PyTypeObject *run_type;
};

static qshm_status close_worker(struct worker *worker, qshm_error *err)
{
    struct handle *handle = worker->handle;
    if (!handle)
        return QSHM_OK;
    worker->handle = NULL;
    worker->run = NULL;
    qshm_status status;
    WITHOUT_GIL(status = qshm_worker_close(worker->worker, err));
    if (status != QSHM_EMISUSE) /* else it is still another thread's, and needs its store */
        handle_leave(handle);
    Py_DECREF(handle);
    return status;
}

static PyObject *worker_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    struct handle *handle;
    PyObject *names;
    PyTypeObject *run_type;
    if (!PyArg_ParseTuple(args, "O!O!O!", handle_type, &handle, &PyTuple_Type, &names, &PyType_Type,
                          &run_type))
        return NULL;
    if (!PyType_IsSubtype(run_type, claim_type))
        return PyErr_Format(PyExc_TypeError, "runs must be of a subclass of Claim");
    const char *queues[QSHM_WORKER_QUEUES_MAX + 1] = {0};
    if (PyTuple_Size(names) > QSHM_WORKER_QUEUES_MAX)
        return PyErr_Format(PyExc_ValueError, "too many queues");
    for (Py_ssize_t i = 0; i < PyTuple_Size(names); i++)
        if (!PyArg_Parse(PyTuple_GetItem(names, i), "s", &queues[i]))
            return NULL;
    struct worker *worker = (struct worker *)PyType_GenericAlloc(type, 0);
    if (!worker || !handle_enter(handle)) {
        Py_XDECREF(worker);
        return NULL;
    }
    qshm_error err;
    qshm_status status;
    WITHOUT_GIL(status = qshm_worker_open(handle->store, queues, &worker->worker, &err));
    if (status != QSHM_OK) {
        handle_leave(handle);
        Py_DECREF(worker);
        return raise_error(&err);
    }
    Py_INCREF(handle);
    worker->handle = handle;
    Py_INCREF(run_type);
    worker->run_type = run_type;
    return &worker->base;
}

static struct worker *open_worker(PyObject *self)
{
    struct worker *worker = (struct worker *)self;
    if (worker->handle)
        return worker;
    PyErr_SetString(PyExc_ValueError, "the worker is closed");
    return NULL;
}

/* None is plain success. */
static int parse_result(PyObject *fields, void *out)
{
    qshm_result *result = out;
    *result = (qshm_result){.size = sizeof *result};
    if (fields == Py_None)
        return 1;
    const char *word;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(fields, "szz#", &word, &result->message, &result->data.bytes, &length))
        return 0;
    result->data.length = (size_t)length;
    int outcome;
    qshm_error err;
    if (qshm_parse_word(QSHM_WORDS_OUTCOME, word, &outcome, &err) != QSHM_OK) {
        raise_error(&err);
        return 0;
    }
    result->outcome = outcome;
    return 1;
}

static PyObject *worker_claim(PyObject *self, PyObject *args)
{
    struct worker *worker = open_worker(self);
    qshm_result result;
    int64_t wait_ms;
    if (!worker || !PyArg_ParseTuple(args, "O&L", parse_result, &result, &wait_ms))
        return NULL;
    const qshm_run *run = worker->run;
    worker->run = NULL;
    qshm_error err;
    qshm_status status;
    WITHOUT_GIL(status = run ? qshm_complete_and_claim(&run, &result, wait_ms, &err)
                             : qshm_claim(worker->worker, wait_ms, &run, &err));
    worker->run = run;
    if (status == QSHM_NONE)
        Py_RETURN_NONE;
    return status == QSHM_OK ? claim_of(worker->run_type, self, run) : raise_error(&err);
}

static PyObject *worker_holds_run(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyBool_FromLong(((struct worker *)self)->run != NULL);
}

static PyObject *worker_poll(PyObject *self, PyObject *id)
{
    const qshm_run *run = ((struct worker *)self)->run;
    qshm_outcome outcome = QSHM_OUTCOME_RUNNING;
    if (run && run->id == PyLong_AsUnsignedLongLongMask(id))
        outcome = qshm_run_poll(run);
    return text_of(outcome == QSHM_OUTCOME_RUNNING ? NULL : qshm_word(QSHM_WORDS_OUTCOME, outcome));
}

static PyObject *worker_interrupt(PyObject *self, PyObject *Py_UNUSED(args))
{
    struct worker *worker = (struct worker *)self;
    if (worker->handle)
        qshm_worker_interrupt(worker->worker);
    Py_RETURN_NONE;
}

static PyObject *worker_fileno(PyObject *self, PyObject *Py_UNUSED(args))
{
    struct worker *worker = open_worker(self);
    if (!worker)
        return NULL;
    int fd;
    qshm_error err;
    return qshm_worker_fd(worker->worker, &fd, &err) == QSHM_OK ? PyLong_FromLong(fd)
                                                                : raise_error(&err);
}

static PyObject *worker_close(PyObject *self, PyObject *Py_UNUSED(args))
{
    qshm_error err;
    return none_or_raise(close_worker((struct worker *)self, &err), &err);
}

static void worker_dealloc(PyObject *self)
{
    struct worker *worker = (struct worker *)self;
    close_worker(worker, NULL);
    Py_XDECREF(worker->run_type);
    free_instance(self);
}

static PyMethodDef methods[] = {
    {"claim", worker_claim, METH_VARARGS, NULL},
    {"holds_run", worker_holds_run, METH_NOARGS, NULL},
    {"poll", worker_poll, METH_O, NULL},
    {"interrupt", worker_interrupt, METH_NOARGS, NULL},
    {"fileno", worker_fileno, METH_NOARGS, NULL},
    {"close", worker_close, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, worker_new},
    {Py_tp_dealloc, worker_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec worker_spec = {"qshm._native.Worker", sizeof(struct worker), 0, Py_TPFLAGS_DEFAULT,
                           slots};
