/* Raising verbena.Error. */
#include "core.h"

PyObject *text_or_none(const char *text)
{
    if (!text)
        return Py_NewRef(Py_None);
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

/* Takes @text. Python code may call the library, so @id is copied before any runs. */
static void *raise_error(int code, const char *id, PyObject *text)
{
    PyObject *word = text ? text_or_none(id) : NULL;
    PyObject *error = word ? call_python("_errors", "make", "(iOO)", code, word, text) : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(word);
    Py_XDECREF(text);
    return NULL;
}

void *fail(int code, const char *id, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyObject *text = PyUnicode_FromFormatV(format, values);
    va_end(values);
    return raise_error(code, id, text);
}

void *fail_with_text(int code, const char *id, const char *text)
{
    return raise_error(code, id, text_or_none(text));
}

void *fail_as_library(int code)
{
    return fail_with_text(code, vb_error_id(), vb_error());
}

void *fail_type(const char *wanted, PyObject *given)
{
    PyObject *name = PyType_GetName(Py_TYPE(given));
    if (name)
        PyErr_Format(PyExc_TypeError, "%s, not %U", wanted, name);
    Py_XDECREF(name);
    return NULL;
}

static int raise_again(void *exception)
{
    PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_DECREF(exception);
    return -1;
}

void postpone_exception(void)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback)
        PyException_SetTraceback(value, traceback);
    if (Py_AddPendingCall(raise_again, value) < 0) {
        PyErr_Restore(type, value, traceback);
        PyErr_WriteUnraisable(NULL);
        return;
    }
    Py_DECREF(type);
    Py_XDECREF(traceback);
}

void report_aside(PyObject *where)
{
    if (PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_WriteUnraisable(where);
    else
        postpone_exception();
}
