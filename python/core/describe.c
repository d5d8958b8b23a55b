/*
 * A copy is made of lists, scalars, and (name, fields) pairs that each stand for a call of a
 * constructor. build() in _describe.py makes those calls.
 */
#include "describe.h"

#include <netinet/in.h>
#include <string.h>

static uint64_t number_at(const void *at, size_t size)
{
    switch (size) {
    case 1:
        return *(const uint8_t *)at;
    case 2:
        return *(const uint16_t *)at;
    case 4:
        return *(const uint32_t *)at;
    default:
        return *(const uint64_t *)at;
    }
}

static const void *pointer_at(const void *at)
{
    const void *pointer;
    memcpy(&pointer, at, sizeof pointer);
    return pointer;
}

static PyObject *ip_address_of(const void *bytes, Py_ssize_t len)
{
    return Py_BuildValue("s{sy#}", "ip_address", "address", bytes, len);
}

void append_or_clear(PyObject **list, PyObject *item)
{
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

PyObject *read_number(const void *at, const struct field *field)
{
    return PyLong_FromUnsignedLongLong(number_at(at, field->size));
}

PyObject *read_number_or_none(const void *at, const struct field *field)
{
    return number_at(at, field->size) ? read_number(at, field) : Py_NewRef(Py_None);
}

PyObject *read_int32(const void *at, const struct field *Py_UNUSED(field))
{
    return PyLong_FromLong(*(const int32_t *)at);
}

PyObject *read_index(const void *at, const struct field *field)
{
    return *(const int32_t *)at < 0 ? Py_NewRef(Py_None) : read_int32(at, field);
}

PyObject *read_bool(const void *at, const struct field *field)
{
    return PyBool_FromLong(number_at(at, field->size) != 0);
}

PyObject *read_name(const void *at, const struct field *field)
{
    uint64_t number = number_at(at, field->size);
    for (const struct name *name = field->detail; name->text; name++)
        if (name->number == number)
            return PyUnicode_FromString(name->text);
    return PyUnicode_FromString("unknown");
}

PyObject *read_flags(const void *at, const struct field *field)
{
    PyObject *names = PyList_New(0);
    for (const struct name *name = field->detail; names && name->text; name++)
        if (name->number & number_at(at, field->size))
            append_or_clear(&names, PyUnicode_FromString(name->text));
    PyObject *set = names ? PyFrozenSet_New(names) : NULL;
    Py_XDECREF(names);
    return set;
}

PyObject *read_text(const void *at, const struct field *Py_UNUSED(field))
{
    const char *text = pointer_at(at);
    return text_or_none(text ? text : "");
}

PyObject *read_text_or_none(const void *at, const struct field *Py_UNUSED(field))
{
    const char *text = pointer_at(at);
    return text_or_none(text && *text ? text : NULL);
}

PyObject *read_texts(const void *at, const struct field *field)
{
    PyObject *list = PyList_New(0);
    const char *text = pointer_at(at);
    while (list && text && *(text += strspn(text, field->detail))) {
        size_t len = strcspn(text, field->detail);
        append_or_clear(&list, PyUnicode_DecodeUTF8(text, (Py_ssize_t)len, "backslashreplace"));
        text += len;
    }
    return list;
}

PyObject *read_gid(const void *at, const struct field *Py_UNUSED(field))
{
    return ip_address_of(at, 16);
}

PyObject *read_sockaddr(const void *at, const struct field *Py_UNUSED(field))
{
    const struct sockaddr *address = pointer_at(at);
    if (!address)
        return Py_NewRef(Py_None);
    if (address->sa_family == AF_INET)
        return ip_address_of(&((const struct sockaddr_in *)address)->sin_addr, 4);
    return ip_address_of(&((const struct sockaddr_in6 *)address)->sin6_addr, 16);
}

PyObject *read_record(const void *at, const struct field *field)
{
    const struct layout *layout = field->detail;
    const char *record = pointer_at(at);
    if (!record)
        return Py_NewRef(Py_None);

    PyObject *values = PyDict_New();
    for (const struct field *each = layout->fields; values && each->name; each++) {
        PyObject *value = each->read(record + each->offset, each);
        if (!value || PyDict_SetItemString(values, each->name, value) < 0)
            Py_CLEAR(values);
        Py_XDECREF(value);
    }
    return Py_BuildValue("sN", layout->class_name, values);
}

PyObject *read_records(const void *at, const struct field *field)
{
    PyObject *list = PyList_New(0);
    for (; list && pointer_at(at); at = pointer_at(at))
        append_or_clear(&list, read_record(at, field));
    return list;
}

PyObject *copy_out(field_reader *read, const void *pointer, const struct layout *layout)
{
    int was_collecting = PyGC_Disable(); /* A collection would run finalizers. */
    PyObject *copy = read(&pointer, &(struct field){.detail = layout});
    if (was_collecting)
        PyGC_Enable();
    return copy;
}

PyObject *build_description(PyObject *copy)
{
    return copy ? call_python("_describe", "build", "(N)", copy) : NULL;
}
