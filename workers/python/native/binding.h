/* binding.h - what the files of qshm._native share. qshm/_native.pyi describes it to Python.
 * Invariant: no call that may wait is made with the GIL, and no Python object is touched without.
 */
#ifndef QSHM_PYTHON_BINDING_H
#define QSHM_PYTHON_BINDING_H

#define Py_LIMITED_API 0x03090000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "qshm.h"

#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *thread_state = PyEval_SaveThread();                                         \
        statement;                                                                                 \
        PyEval_RestoreThread(thread_state);                                                        \
    } while (0)

/* An open store. It is closed once that has been asked for and its last user has left. */
struct handle {
    PyObject base;
    qshm_store *store;
    unsigned users; /* calls under way, workers and cursors; guarded by the GIL */
    bool closing;
};

/* convert.c. The parsers are "O&" converters; what they fill in points into their argument. */
struct definition {
    qshm_job job;
    qshm_trigger trigger;
    bool scheduled; /* else there is no trigger */
};
int parse_definition(PyObject *pair, void *definition);
int parse_trigger(PyObject *fields, void *trigger);
int parse_options(PyObject *fields, void *options);
PyObject *raise_error(const qshm_error *err);
PyObject *none_or_raise(qshm_status status, const qshm_error *err);
PyObject *bytes_of(qshm_bytes data);
/* For text that the store does not check to be UTF-8. NULL gives None. */
PyObject *text_of(const char *text);
/* Ends the dealloc of an instance of a heap type. */
void free_instance(PyObject *self);

/* handle.c */
extern PyType_Spec handle_spec;
extern PyTypeObject *handle_type;
bool handle_enter(struct handle *handle);
void handle_leave(struct handle *handle);

/* Sets `status` to the result of a call that may wait, keeping the store open meanwhile. Returns
 * from the caller with an exception if the handle is closed. */
#define CALL_STORE(handle, status, call)                                                           \
    do {                                                                                           \
        if (!handle_enter(handle))                                                                 \
            return NULL;                                                                           \
        WITHOUT_GIL((status) = (call));                                                            \
        handle_leave(handle);                                                                      \
    } while (0)

/* changes.c */
extern PyMethodDef change_functions[];

/* data.c */
extern PyMethodDef data_functions[];

/* listing.c */
extern PyType_Spec cursor_spec;
extern PyMethodDef listing_functions[];

/* claim.c */
extern PyType_Spec claim_spec;
extern PyTypeObject *claim_type;
/* `type` is Claim or a subclass, whose __init__ is not called. */
PyObject *claim_of(PyTypeObject *type, PyObject *worker, const qshm_run *run);

/* worker.c */
extern PyType_Spec worker_spec;

#endif
