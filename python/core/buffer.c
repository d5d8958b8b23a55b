#include "buffer.h"

#include "memory.h"

bool buffer_refuse_strided(void)
{
    return fail(VB_EINVAL, "buffer",
                "the array is not C-contiguous, as after slicing with a step or transposing; use a "
                "copy from numpy.ascontiguousarray() or tensor.contiguous()");
}

/* The names of a record's fields stand between colons. */
static bool has_objects(const char *format)
{
    for (bool is_name = false; format && *format; format++) {
        is_name ^= *format == ':';
        if (*format == 'O' && !is_name)
            return true;
    }
    return false;
}

/* NumPy refuses to describe some types, and some of those hold pointers. */
static bool explain_refusal(void)
{
    if (!PyErr_ExceptionMatches(PyExc_ValueError) && !PyErr_ExceptionMatches(PyExc_BufferError))
        return false;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    fail(VB_EINVAL, "buffer",
         "the object gives no buffer (%S); if it is an array of plain values, pass "
         "array.view(\"uint8\")",
         value);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    return false;
}

static bool hold_view(struct buffer *buffer, PyObject *object)
{
    Py_buffer *view = &buffer->view;
    if (PyObject_GetBuffer(object, view, PyBUF_RECORDS_RO) < 0) {
        view->obj = NULL;
        return memory_is_host(object) ? false : explain_refusal();
    }
    buffer->base = view->buf;
    buffer->len = view->len;
    buffer->is_read_only = view->readonly;
    buffer->dimensions = view->ndim;
    if (UNLIKELY(has_objects(view->format)))
        return fail(VB_EINVAL, "buffer",
                    "the array holds Python objects, which are pointers into this process; convert "
                    "it to a numeric type, or pickle it");
    return PyBuffer_IsContiguous(view, 'C') || buffer_refuse_strided();
}

static bool hold_bytes(struct buffer *buffer, PyObject *object)
{
    Py_ssize_t len;
    PyBytes_AsStringAndSize(object, &buffer->base, &len);
    buffer->owner = Py_NewRef(object);
    buffer->len = len;
    buffer->is_read_only = true;
    buffer->dimensions = 1;
    buffer->element = (struct element){ELEMENT_BYTE, 1};
    return true;
}

bool buffer_is_offered_by(PyObject *object)
{
    return PyObject_CheckBuffer(object) || PyCapsule_CheckExact(object) ||
           PyObject_HasAttrString(object, "__dlpack__");
}

static bool hold(struct buffer *buffer, PyObject *object)
{
    if (PyBytes_CheckExact(object))
        return hold_bytes(buffer, object);
    if (PyObject_CheckBuffer(object))
        return hold_view(buffer, object);
    if (memory_is_device(object))
        return memory_hold_device(buffer, object);
    if (buffer_is_offered_by(object))
        return dlpack_hold(buffer, object);
    return fail_type(PyUnicode_Check(object)
                         ? "text must be encoded first: a bytes-like object is required"
                         : "a bytes-like object, an array or a tensor is required",
                     object);
}

bool buffer_hold(struct buffer *buffer, PyObject *object, enum access access)
{
    return hold(buffer, object) &&
           (access == READS || !buffer->is_read_only ||
            fail(VB_EINVAL, "buffer",
                 "the buffer is read-only, and this call writes to it; pass a bytearray or a "
                 "writable array"));
}

void buffer_release(struct buffer *buffer)
{
    if (buffer->owner)
        Py_CLEAR(buffer->owner);
    else if (buffer->view.obj)
        PyBuffer_Release(&buffer->view);
    else if (buffer->tensor || buffer->versioned_tensor)
        dlpack_release(buffer);
}

static enum element_kind kind_of_format(const char *format)
{
    const char *native = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? "@=<" : "@=>!";
    format += *format && strchr(native, *format);
    if (strcmp(format, "Zf") == 0 || strcmp(format, "Zd") == 0)
        return ELEMENT_COMPLEX;
    if (strlen(format) != 1)
        return ELEMENT_OTHER;
    return strchr("bhilqn", *format)   ? ELEMENT_SIGNED
           : strchr("BHILQN", *format) ? ELEMENT_UNSIGNED
           : strchr("efd", *format)    ? ELEMENT_FLOAT
           : *format == '?'            ? ELEMENT_BOOL
                                       : ELEMENT_OTHER;
}

struct element buffer_element(const struct buffer *buffer)
{
    const Py_buffer *view = &buffer->view;
    if (!view->obj)
        return buffer->element;
    /* Plain bytes have the same format as an array of uint8. */
    if ((!view->format || strcmp(view->format, "B") == 0) &&
        !PyObject_HasAttrString(view->obj, "dtype") &&
        !PyObject_HasAttrString(view->obj, "typecode"))
        return (struct element){ELEMENT_BYTE, 1};
    return (struct element){kind_of_format(view->format ? view->format : "B"), view->itemsize};
}

struct element_name element_name(struct element element)
{
    static const char *const prefixes[] = {[ELEMENT_SIGNED] = "int",
                                           [ELEMENT_UNSIGNED] = "uint",
                                           [ELEMENT_FLOAT] = "float",
                                           [ELEMENT_BFLOAT] = "bfloat",
                                           [ELEMENT_COMPLEX] = "complex"};
    if (element.kind == ELEMENT_OTHER)
        return (struct element_name){"another type"};
    if (element.kind == ELEMENT_BYTE)
        return (struct element_name){"plain bytes"};
    if (element.kind == ELEMENT_BOOL)
        return (struct element_name){"bool"};
    struct element_name name;
    snprintf(name.text, sizeof name.text, "%s%u", prefixes[element.kind], 8 * element.size);
    return name;
}
