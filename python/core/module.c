/* The module verbena._core, and the making of its types. */
#include "describe.h"
#include "endpoint.h"
#include "group.h"
#include "listener.h"
#include "multicast.h"
#include "request.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* The type keeps the result for good. */
static PyMethodDef *join_tables(const struct type_spec *spec)
{
    size_t count = 0;
    for (size_t i = 0; i < COUNT(spec->methods) && spec->methods[i]; i++)
        for (const PyMethodDef *method = spec->methods[i]; method->ml_name; method++)
            count++;
    PyMethodDef *all = PyMem_Calloc(count + 1, sizeof *all), *next = all;
    for (size_t i = 0; all && i < COUNT(spec->methods) && spec->methods[i]; i++)
        for (const PyMethodDef *method = spec->methods[i]; method->ml_name; method++)
            *next++ = *method;
    return all;
}

PyTypeObject *type_create(PyObject *module, const struct type_spec *spec)
{
    PyMethodDef *methods = join_tables(spec);
    if (!methods)
        return (void *)PyErr_NoMemory();
    PyType_Slot slots[COUNT(spec->slots) + 3] = {{Py_tp_doc, (void *)spec->doc},
                                                 {Py_tp_methods, methods}};
    memcpy(slots + 2, spec->slots, sizeof spec->slots);
    PyType_Spec full = {.name = spec->name,
                        .basicsize = spec->size,
                        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE |
                                 Py_TPFLAGS_DISALLOW_INSTANTIATION |
                                 (spec->is_base ? Py_TPFLAGS_BASETYPE : 0),
                        .slots = slots};
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpecWithBases(&full, (PyObject *)spec->base);
    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

void object_free(void *object)
{
    PyTypeObject *type = Py_TYPE(object);
    PyObject_Free(object);
    Py_DECREF((PyObject *)type);
}

/* Looking is much quicker than importing, and also works while the interpreter exits. */
static PyObject *find_module(const char *name)
{
    static PyObject *modules;
    if (!modules && !(modules = PyDict_New()))
        return NULL;
    PyObject *module = Py_XNewRef(PyDict_GetItemString(modules, name));
    if (module)
        return module;
    char path[64];
    snprintf(path, sizeof path, "verbena.%s", name);
    if ((module = PyImport_ImportModule(path)) && PyDict_SetItemString(modules, name, module) < 0)
        Py_CLEAR(module);
    return module;
}

PyObject *call_python(const char *module, const char *name, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyObject *args = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *home = args ? find_module(module) : NULL;
    PyObject *function = home ? PyObject_GetAttrString(home, name) : NULL;
    PyObject *result = function ? PyObject_CallObject(function, args) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(home);
    Py_XDECREF(args);
    return result;
}

static PyObject *version(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return PyUnicode_FromString(vb_version());
}

static PyMethodDef functions[] = {
    {"version", version, METH_NOARGS, "version($module, /)\n--\n\nThe C library's version."}, {0}};

/* The state is the process's, so the module refuses an interpreter with a GIL of its own. */
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "verbena._core", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (module && !(handle_init(module) && context_init(module) && listener_init(module) &&
                    endpoint_init(module) && group_init(module) && multicast_init(module) &&
                    memory_init(module) && request_init(module) &&
                    PyModule_AddFunctions(module, discovery_functions) == 0 &&
                    PyModule_AddFunctions(module, status_functions) == 0))
        Py_CLEAR(module);
    return module;
}
