/* module.c - sets up qshm._native, and holds its functions that need no open store. */
#include "binding.h"

#include <limits.h>

static PyObject *default_dir(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    char dir[PATH_MAX];
    qshm_error err;
    return qshm_default_dir(dir, sizeof dir, &err) == QSHM_OK ? PyUnicode_DecodeFSDefault(dir)
                                                              : raise_error(&err);
}

static PyObject *resize(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *dir;
    qshm_options options;
    if (!PyArg_ParseTuple(args, "yO&", &dir, parse_options, &options))
        return NULL;
    qshm_error err;
    qshm_status status;
    WITHOUT_GIL(status = qshm_resize(dir, &options, &err));
    return none_or_raise(status, &err);
}

static PyObject *parse_duration(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *text;
    if (!PyArg_ParseTuple(args, "s", &text))
        return NULL;
    int64_t ms;
    qshm_error err;
    return qshm_parse_duration(text, &ms, &err) == QSHM_OK ? PyLong_FromLongLong(ms)
                                                           : raise_error(&err);
}

static PyObject *parse_time(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *text, *zone;
    int64_t now_ms, ms;
    if (!PyArg_ParseTuple(args, "szL", &text, &zone, &now_ms))
        return NULL;
    qshm_error err;
    return qshm_parse_time(text, zone, now_ms, &ms, &err) == QSHM_OK ? PyLong_FromLongLong(ms)
                                                                     : raise_error(&err);
}

static PyObject *schedule_warning(PyObject *Py_UNUSED(module), PyObject *fields)
{
    qshm_trigger trigger;
    if (!parse_trigger(fields, &trigger))
        return NULL;
    char text[1024], hint[sizeof text];
    qshm_error err;
    return qshm_describe(&trigger, text, hint, sizeof text, &err) == QSHM_OK ? text_of(hint)
                                                                             : raise_error(&err);
}

static PyObject *cause_word(PyObject *Py_UNUSED(module), PyObject *args)
{
    int cause;
    return PyArg_ParseTuple(args, "i", &cause) ? text_of(qshm_word(QSHM_WORDS_CAUSE, cause)) : NULL;
}

static PyMethodDef functions[] = {
    {"default_dir", default_dir, METH_NOARGS, NULL},
    {"resize", resize, METH_VARARGS, NULL},
    {"parse_duration", parse_duration, METH_VARARGS, NULL},
    {"parse_time", parse_time, METH_VARARGS, NULL},
    {"schedule_warning", schedule_warning, METH_O, NULL},
    {"cause_word", cause_word, METH_VARARGS, NULL},
    {0},
};

/* Returns a reference that the module holds. */
static PyTypeObject *add_type(PyObject *module, const char *name, PyType_Spec *spec)
{
    PyObject *type = PyType_FromSpec(spec);
    if (type && PyModule_AddObject(module, name, type) < 0)
        Py_CLEAR(type);
    return (PyTypeObject *)type;
}

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "qshm._native", .m_size = -1,
                                     .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (!module)
        return NULL;
    handle_type = add_type(module, "Handle", &handle_spec);
    claim_type = handle_type ? add_type(module, "Claim", &claim_spec) : NULL;
    if (!claim_type || !add_type(module, "Cursor", &cursor_spec) ||
        !add_type(module, "Worker", &worker_spec) ||
        PyModule_AddFunctions(module, change_functions) < 0 ||
        PyModule_AddFunctions(module, data_functions) < 0 ||
        PyModule_AddFunctions(module, listing_functions) < 0 ||
        PyModule_AddStringConstant(module, "VERSION", QSHM_VERSION) < 0 ||
        PyModule_AddIntConstant(module, "QUEUES_MAX", QSHM_WORKER_QUEUES_MAX) < 0 ||
        PyModule_AddIntConstant(module, "NAME_MAX", QSHM_NAME_MAX) < 0)
        Py_CLEAR(module);
    return module;
}
