/* convert.c - turns Python's values into the library's and back, and errors into exceptions. */
#include "binding.h"

#include <string.h>

PyObject *text_of(const char *text)
{
    if (!text)
        Py_RETURN_NONE;
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

PyObject *bytes_of(qshm_bytes data)
{
    return PyBytes_FromStringAndSize(data.bytes, (Py_ssize_t)data.length);
}

void free_instance(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

static const char *exception_name(qshm_status status)
{
    switch (status) {
    case QSHM_EINVAL:
    case QSHM_ENEVER:
        return "InvalidError";
    case QSHM_ENOTFOUND:
        return "NotFoundError";
    case QSHM_EEXISTS:
        return "ExistsError";
    case QSHM_EFULL:
        return "FullError";
    case QSHM_ETIMEOUT:
    case QSHM_EDISK:
        return "UnavailableError";
    case QSHM_EDOUBT:
        return "InDoubtError";
    case QSHM_ERETIRED:
        return "RetiredError";
    case QSHM_EINTR:
        return "Interrupted";
    default:
        return "Error";
    }
}

PyObject *raise_error(const qshm_error *err)
{
    PyObject *errors = PyImport_ImportModule("qshm._errors");
    if (!errors)
        return NULL;
    PyObject *exception = PyObject_CallMethod(errors, exception_name(err->status), "NN",
                                              text_of(err->message), text_of(err->hint));
    Py_DECREF(errors);
    if (exception) {
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
        Py_DECREF(exception);
    }
    return NULL;
}

PyObject *none_or_raise(qshm_status status, const qshm_error *err)
{
    if (status != QSHM_OK)
        return raise_error(err);
    Py_RETURN_NONE;
}

/* No word is the default, 0. */
static bool parse_word(qshm_vocabulary vocabulary, const char *word, int *value)
{
    qshm_error err;
    *value = 0;
    if (!word || qshm_parse_word(vocabulary, word, value, &err) == QSHM_OK)
        return true;
    raise_error(&err);
    return false;
}

static bool parse_job(PyObject *fields, qshm_job *job)
{
    int allow_overlap, persist_data, recover;
    Py_ssize_t data_length;
    *job = (qshm_job){.size = sizeof *job};
    if (!PyArg_ParseTuple(fields, "sszy#(pppLLLL)", &job->key, &job->handler, &job->description,
                          &job->data.bytes, &data_length, &allow_overlap, &persist_data, &recover,
                          &job->timeout_ms, &job->retries, &job->retry_delay_ms,
                          &job->retry_max_delay_ms))
        return false;
    job->data = data_length ? (qshm_bytes){job->data.bytes, (size_t)data_length} : (qshm_bytes){0};
    job->allow_overlap = allow_overlap;
    job->persist_data = persist_data;
    job->recover = recover;
    return true;
}

int parse_trigger(PyObject *fields, void *out)
{
    qshm_trigger *trigger = out;
    const char *misfire_word, *after_on_word;
    int misfire, after_on;
    *trigger = (qshm_trigger){.size = sizeof *trigger, .priority_set = true};
    if (!PyArg_ParseTuple(fields, "zzzzzLLLLzLLi", &trigger->cron, &trigger->zone,
                          &trigger->calendar, &trigger->after, &after_on_word, &trigger->start_ms,
                          &trigger->end_ms, &trigger->interval_ms, &trigger->count, &misfire_word,
                          &trigger->misfire_threshold_ms, &trigger->jitter_ms,
                          &trigger->priority) ||
        !parse_word(QSHM_WORDS_MISFIRE, misfire_word, &misfire) ||
        !parse_word(QSHM_WORDS_AFTER_ON, after_on_word, &after_on))
        return 0;
    trigger->misfire = misfire;
    trigger->after_on = after_on;
    return 1;
}

int parse_definition(PyObject *pair, void *out)
{
    struct definition *definition = out;
    PyObject *job, *trigger;
    if (!PyArg_ParseTuple(pair, "OO", &job, &trigger) || !parse_job(job, &definition->job))
        return 0;
    definition->scheduled = trigger != Py_None;
    definition->job.durable = !definition->scheduled;
    return !definition->scheduled || parse_trigger(trigger, &definition->trigger);
}

int parse_options(PyObject *fields, void *out)
{
    qshm_options *options = out;
    const char *durability_word;
    int durability;
    *options = (qshm_options){.size = sizeof *options};
    if (!PyArg_ParseTuple(fields, "zL(IIIIK)", &durability_word, &options->timeout_ms,
                          &options->jobs, &options->triggers, &options->workers, &options->groups,
                          &options->data_bytes) ||
        !parse_word(QSHM_WORDS_DURABILITY, durability_word, &durability))
        return 0;
    options->durability = durability;
    return 1;
}
