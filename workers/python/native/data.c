/* data.c - a job's data between Python's values and msgpack-c's.
 * The limited API has no datetimes, so each direction is given a function that converts them. */
#include "binding.h"

#include <msgpack.h>

#define US_PER_SECOND 1000000
#define NS_PER_US 1000

struct packing {
    msgpack_packer packer;
    PyObject *to_microseconds; /* raises for anything but an aware datetime */
    size_t length;
    char bytes[QSHM_DATA_MAX];
};

/* As in msgpack-c, the functions that pack return 0 or -1; with -1, an exception is set. */
static int refuse(const char *reason, int limit)
{
    PyErr_Format(PyExc_ValueError, reason, limit);
    return -1;
}

static int append(void *context, const char *bytes, size_t length)
{
    struct packing *packing = context;
    if (length > sizeof packing->bytes - packing->length)
        return refuse("it has more than %d bytes", QSHM_DATA_MAX);
    memcpy(packing->bytes + packing->length, bytes, length);
    packing->length += length;
    return 0;
}

static int pack_integer(msgpack_packer *packer, PyObject *value)
{
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (!overflow)
        return msgpack_pack_int64(packer, number);
    unsigned long long large = PyLong_AsUnsignedLongLong(value);
    return PyErr_Occurred() ? refuse("an int needs more than %d bits", 64)
                            : msgpack_pack_uint64(packer, large);
}

static int pack_moment(struct packing *packing, PyObject *value)
{
    PyObject *number = PyObject_CallFunctionObjArgs(packing->to_microseconds, value, NULL);
    if (!number)
        return -1;
    long long us = PyLong_AsLongLong(number);
    Py_DECREF(number);
    long long fraction = (us % US_PER_SECOND + US_PER_SECOND) % US_PER_SECOND;
    msgpack_timestamp moment = {(us - fraction) / US_PER_SECOND, fraction * NS_PER_US};
    msgpack_pack_timestamp(&packing->packer, &moment); /* it does not pass on every failure */
    return PyErr_Occurred() ? -1 : 0;
}

static int pack_value(struct packing *packing, PyObject *value, int depth);

static int pack_pair(struct packing *packing, PyObject *pair, int depth)
{
    PyObject *key, *value;
    if (!PyArg_UnpackTuple(pair, "item", 2, 2, &key, &value))
        return -1;
    if (PyTuple_Check(key)) {
        PyErr_SetString(PyExc_TypeError, "a tuple cannot be a key");
        return -1;
    }
    return pack_value(packing, key, depth) ? -1 : pack_value(packing, value, depth);
}

/* Works on a copy, since another thread may change the original meanwhile. */
static int pack_members(struct packing *packing, PyObject *value, int depth)
{
    if (depth > QSHM_DATA_DEPTH_MAX)
        return refuse("it is nested more than %d levels deep", QSHM_DATA_DEPTH_MAX);
    bool is_map = PyDict_Check(value);
    PyObject *members = is_map ? PyMapping_Items(value) : PySequence_List(value);
    if (!members)
        return -1;
    Py_ssize_t count = PyList_Size(members);
    int result = (is_map ? msgpack_pack_map : msgpack_pack_array)(&packing->packer, (size_t)count);
    for (Py_ssize_t i = 0; i < count && !result; i++)
        result = (is_map ? pack_pair : pack_value)(packing, PyList_GetItem(members, i), depth + 1);
    Py_DECREF(members);
    return result;
}

static int pack_value(struct packing *packing, PyObject *value, int depth)
{
    msgpack_packer *packer = &packing->packer;
    if (PyUnicode_Check(value)) {
        const char *text;
        Py_ssize_t length;
        return PyArg_Parse(value, "s#", &text, &length)
                   ? msgpack_pack_str_with_body(packer, text, (size_t)length)
                   : -1;
    }
    if (value == Py_None)
        return msgpack_pack_nil(packer);
    if (PyBool_Check(value))
        return value == Py_True ? msgpack_pack_true(packer) : msgpack_pack_false(packer);
    if (PyLong_Check(value))
        return pack_integer(packer, value);
    if (PyDict_Check(value) || PyList_Check(value) || PyTuple_Check(value))
        return pack_members(packing, value, depth);
    if (PyFloat_Check(value))
        return msgpack_pack_double(packer, PyFloat_AsDouble(value));
    if (PyBytes_Check(value))
        return msgpack_pack_bin_with_body(packer, PyBytes_AsString(value),
                                          (size_t)PyBytes_Size(value));
    if (PyByteArray_Check(value))
        return msgpack_pack_bin_with_body(packer, PyByteArray_AsString(value),
                                          (size_t)PyByteArray_Size(value));
    return pack_moment(packing, value);
}

static PyObject *pack(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *data, *to_microseconds;
    if (!PyArg_UnpackTuple(args, "pack", 2, 2, &data, &to_microseconds))
        return NULL;
    struct packing *packing = PyMem_Malloc(sizeof *packing);
    if (!packing)
        return PyErr_NoMemory();
    msgpack_packer_init(&packing->packer, packing, append);
    packing->to_microseconds = to_microseconds;
    packing->length = 0;
    PyObject *packed = NULL;
    if (pack_value(packing, data, 1) == 0)
        packed = bytes_of((qshm_bytes){packing->bytes, packing->length});
    PyMem_Free(packing);
    return packed;
}

static PyObject *value_of(const msgpack_object *object, PyObject *to_datetime);

static PyObject *list_of(const msgpack_object_array *array, PyObject *to_datetime)
{
    PyObject *list = PyList_New(array->size);
    for (uint32_t i = 0; list && i < array->size; i++) {
        PyObject *item = value_of(&array->ptr[i], to_datetime);
        if (!item || PyList_SetItem(list, i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *dict_of(const msgpack_object_map *map, PyObject *to_datetime)
{
    PyObject *dict = PyDict_New();
    for (uint32_t i = 0; dict && i < map->size; i++) {
        PyObject *key = value_of(&map->ptr[i].key, to_datetime);
        PyObject *value = key ? value_of(&map->ptr[i].val, to_datetime) : NULL;
        if (!value || PyDict_SetItem(dict, key, value) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(key);
        Py_XDECREF(value);
    }
    return dict;
}

static PyObject *extension_of(const msgpack_object *object, PyObject *to_datetime)
{
    msgpack_timestamp moment;
    if (!msgpack_object_to_timestamp(object, &moment))
        return bytes_of((qshm_bytes){object->via.ext.ptr, object->via.ext.size});
    return PyObject_CallFunction(to_datetime, "LI", (long long)moment.tv_sec,
                                 moment.tv_nsec / NS_PER_US);
}

static PyObject *value_of(const msgpack_object *object, PyObject *to_datetime)
{
    switch (object->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        return PyBool_FromLong(object->via.boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return PyLong_FromUnsignedLongLong(object->via.u64);
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return PyLong_FromLongLong(object->via.i64);
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return PyFloat_FromDouble(object->via.f64);
    case MSGPACK_OBJECT_STR:
        return PyUnicode_DecodeUTF8(object->via.str.ptr, object->via.str.size, NULL);
    case MSGPACK_OBJECT_BIN:
        return bytes_of((qshm_bytes){object->via.bin.ptr, object->via.bin.size});
    case MSGPACK_OBJECT_ARRAY:
        return list_of(&object->via.array, to_datetime);
    case MSGPACK_OBJECT_MAP:
        return dict_of(&object->via.map, to_datetime);
    case MSGPACK_OBJECT_EXT:
        return extension_of(object, to_datetime);
    default:
        Py_RETURN_NONE;
    }
}

static PyObject *unpack(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *packed, *to_datetime;
    char *bytes;
    Py_ssize_t length;
    if (!PyArg_UnpackTuple(args, "unpack", 2, 2, &packed, &to_datetime) ||
        PyBytes_AsStringAndSize(packed, &bytes, &length) < 0)
        return NULL;
    if (!length)
        return PyDict_New();
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    /* The store has checked the bytes, so only memory can fail. */
    PyObject *data = msgpack_unpack_next(&unpacked, bytes, (size_t)length, NULL) > 0
                         ? value_of(&unpacked.data, to_datetime)
                         : PyErr_NoMemory();
    msgpack_unpacked_destroy(&unpacked);
    return data;
}

PyMethodDef data_functions[] = {
    {"pack", pack, METH_VARARGS, NULL},
    {"unpack", unpack, METH_VARARGS, NULL},
    {0},
};
