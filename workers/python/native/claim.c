/* claim.c - Claim: the fields of a run, on which qshm.Run is built.
 * Invariant: it holds copies only, so that a handler may keep it after the run has ended. */
#include "binding.h"

#include <structmember.h>

struct claim {
    PyObject base;
    PyObject *worker, *handler, *job, *packed, *persisted;
    PyObject *data, *stopped; /* None, until qshm.Run sets them */
    unsigned long long id;
    long long scheduled_ms, started_ms, previous_ms, next_ms;
    unsigned attempt;
    int cause;
};

PyTypeObject *claim_type;

PyObject *claim_of(PyTypeObject *type, PyObject *worker, const qshm_run *run)
{
    struct claim *claim = (struct claim *)PyType_GenericAlloc(type, 0);
    if (!claim)
        return NULL;
    Py_INCREF(worker);
    claim->worker = worker;
    claim->data = text_of(NULL);
    claim->stopped = text_of(NULL);
    claim->id = run->id;
    claim->scheduled_ms = run->scheduled_ms;
    claim->started_ms = run->started_ms;
    claim->previous_ms = run->previous_ms;
    claim->next_ms = run->next_ms;
    claim->attempt = run->attempt;
    claim->cause = run->cause;
    const qshm_job *job = run->job;
    /* A queue is named after its handler, but a command may have been put on it. */
    if ((claim->handler = text_of(job->handler)) && (claim->job = text_of(job->key)) &&
        (claim->packed = bytes_of(run->data)) &&
        (claim->persisted = job->persist_data ? bytes_of(job->data) : text_of(NULL)))
        return &claim->base;
    Py_DECREF(claim);
    return NULL;
}

/* Only the data can lead back to its run. */
static int claim_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((struct claim *)self)->data);
    return 0;
}

static void claim_dealloc(PyObject *self)
{
    struct claim *claim = (struct claim *)self;
    PyObject_GC_UnTrack(self);
    Py_XDECREF(claim->worker);
    Py_XDECREF(claim->handler);
    Py_XDECREF(claim->job);
    Py_XDECREF(claim->packed);
    Py_XDECREF(claim->persisted);
    Py_XDECREF(claim->data);
    Py_XDECREF(claim->stopped);
    free_instance(self);
}

#define AT(field) offsetof(struct claim, field)

static PyMemberDef members[] = {
    {"id", T_ULONGLONG, AT(id), READONLY, "Counts from 1 over the life of the store."},
    {"job", T_OBJECT_EX, AT(job), READONLY, "The job's key in full, such as \"DEFAULT/nightly\"."},
    {"scheduled_ms", T_LONGLONG, AT(scheduled_ms), READONLY, "The same for every attempt."},
    {"attempt", T_UINT, AT(attempt), READONLY, "Counts from 1."},
    {"_started_ms", T_LONGLONG, AT(started_ms), READONLY, NULL},
    {"_previous_ms", T_LONGLONG, AT(previous_ms), READONLY, NULL},
    {"_next_ms", T_LONGLONG, AT(next_ms), READONLY, NULL},
    {"_cause", T_INT, AT(cause), READONLY, NULL},
    {"_worker", T_OBJECT_EX, AT(worker), READONLY, NULL},
    {"_handler", T_OBJECT_EX, AT(handler), READONLY, NULL},
    {"_packed", T_OBJECT_EX, AT(packed), READONLY, NULL},
    {"_persisted", T_OBJECT_EX, AT(persisted), READONLY, NULL},
    {"_data", T_OBJECT_EX, AT(data), 0, NULL},
    {"_stopped", T_OBJECT_EX, AT(stopped), 0, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_traverse, claim_traverse},
    {Py_tp_dealloc, claim_dealloc},
    {Py_tp_members, members},
    {0},
};

PyType_Spec claim_spec = {"qshm._native.Claim", sizeof(struct claim), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
