#include "memory.h"

#include "events.h"
#include "region.h"

static PyTypeObject *memory_type, *device_memory_type, *device_view_type;

/* It has no parent, since it lasts until the last context that shares it has closed. */
struct memory {
    struct handle handle; /* `raw` is its region */
    struct context *maker;
};

struct device_view {
    PyObject object;
    struct memory *memory;
    size_t offset, len;
};

static struct region *region_of(PyObject *self)
{
    return ((struct handle *)self)->raw;
}

static bool close_memory(struct handle *handle, int how)
{
    (void)how;
    struct region *region = handle->raw;
    /* Operations that have ended hold their regions until their events are taken. */
    struct context *maker = ((struct memory *)handle)->maker;
    if (region->users && handle_is_open(&maker->handle))
        events_drain(maker);
    if (!region->mem || region_deregister(region) == 0 || !context_of_domain(region->domain))
        return true;
    handle->state = HANDLE_OPEN;
    return fail(VB_EBUSY, "memory-in-use",
                "an operation has a buffer in this memory; wait for its request, then close again");
}

static const struct handle_kind kind = {"memory", close_memory, 0};

static void dealloc(PyObject *self)
{
    struct region *region = region_of(self);
    PyObject_ClearWeakRefs(self);
    if (region) {
        region->owner = NULL;
        region->domain->unwanted += region->mem != NULL;
        if (region->mem)
            domain_sweep(region->domain);
        region_drop(region);
    }
    Py_DECREF((PyObject *)((struct memory *)self)->maker);
    object_free(self);
}

struct handle *memory_new(struct context *context, bool is_device)
{
    struct memory *memory = handle_new(is_device ? device_memory_type : memory_type, &kind, NULL);
    if (!memory)
        return NULL;
    memory->maker = (struct context *)Py_NewRef((PyObject *)context);
    struct region *region = memory->handle.raw = region_new(context->domain);
    if (!region) {
        Py_DECREF((PyObject *)memory);
        return NULL;
    }
    region->owner = &memory->handle;
    region->is_device = is_device;
    return &memory->handle;
}

int to_key(PyObject *object, struct key *key)
{
    size_t len;
    if (!copy_bytes(object, "a key", key->bytes, sizeof key->bytes, &len))
        return false;
    int rc = vb_key_check(key->bytes, len, &key->region_len);
    return rc == 0 || fail_as_library(rc);
}

static PyObject *key_length(PyObject *module, PyObject *object)
{
    (void)module;
    struct key key;
    return to_key(object, &key) ? PyLong_FromUnsignedLongLong(key.region_len) : NULL;
}

/* The library frees it at some point of vb_close(). */
static const vb_mem *mem_of(PyObject *self)
{
    if (!handle_check((struct handle *)self))
        return NULL;
    if (!context_of_domain(region_of(self)->domain))
        return fail(VB_EINVAL, "closed", "this memory was closed with its context");
    return region_of(self)->mem;
}

static PyObject *get_key(PyObject *self, void *unused)
{
    (void)unused;
    const vb_mem *mem = mem_of(self);
    size_t len;
    const void *key = mem ? vb_mem_key(mem, &len) : NULL;
    return key ? PyBytes_FromStringAndSize(key, (Py_ssize_t)len) : NULL;
}

static PyObject *get_cards(PyObject *self, void *unused)
{
    (void)unused;
    const vb_mem *mem = mem_of(self);
    return mem ? text_or_none(vb_mem_cards(mem)) : NULL;
}

static PyObject *get_address(PyObject *self, void *unused)
{
    (void)unused;
    return handle_check((struct handle *)self) ? PyLong_FromVoidPtr(region_of(self)->base) : NULL;
}

static Py_ssize_t length(PyObject *self)
{
    return (Py_ssize_t)region_of(self)->len;
}

static int get_buffer(PyObject *self, Py_buffer *view, int flags)
{
    struct region *region = region_of(self);
    view->obj = NULL;
    if (!handle_check((struct handle *)self))
        return -1;
    region->was_exported = true;
    return PyBuffer_FillInfo(view, self, region->base, length(self), region->source.is_read_only,
                             flags);
}

static PyObject *get_item(PyObject *self, PyObject *index)
{
    PyObject *view = PyMemoryView_FromObject(self);
    PyObject *item = view ? PyObject_GetItem(view, index) : NULL;
    Py_XDECREF(view);
    return item;
}

static int set_item(PyObject *self, PyObject *index, PyObject *value)
{
    PyObject *view = PyMemoryView_FromObject(self);
    if (!view)
        return -1;
    int rc = value ? PyObject_SetItem(view, index, value) : PyObject_DelItem(view, index);
    Py_DECREF(view);
    return rc;
}

static PyObject *slice_device(PyObject *self, PyObject *index)
{
    Py_ssize_t start, stop, step;
    if (!PySlice_Check(index))
        return fail_type("the processor cannot read device memory, so the index must be a slice",
                         index);
    if (PySlice_Unpack(index, &start, &stop, &step) < 0 || (step != 1 && !buffer_refuse_strided()))
        return NULL;
    struct device_view *view = (struct device_view *)PyType_GenericAlloc(device_view_type, 0);
    if (!view)
        return NULL;
    view->memory = (struct memory *)Py_NewRef(self);
    view->len = PySlice_AdjustIndices(length(self), &start, &stop, step);
    view->offset = start;
    return &view->object;
}

static Py_ssize_t view_length(PyObject *self)
{
    return (Py_ssize_t)((struct device_view *)self)->len;
}

static void view_dealloc(PyObject *self)
{
    Py_DECREF((PyObject *)((struct device_view *)self)->memory);
    object_free(self);
}

bool memory_is_host(PyObject *object)
{
    return Py_IS_TYPE(object, memory_type);
}

bool memory_is_device(PyObject *object)
{
    return Py_IS_TYPE(object, device_memory_type) || Py_IS_TYPE(object, device_view_type);
}

bool memory_hold_device(struct buffer *buffer, PyObject *object)
{
    const struct device_view *view =
        Py_IS_TYPE(object, device_view_type) ? (struct device_view *)object : NULL;
    PyObject *memory = view ? (PyObject *)view->memory : object;
    const struct region *region = region_of(memory);
    buffer->owner = Py_NewRef(memory);
    buffer->base = region->base + (view ? view->offset : 0);
    buffer->len = view ? view->len : region->len;
    buffer->is_read_only = region->source.is_read_only;
    buffer->is_device = true;
    buffer->dimensions = 1;
    buffer->element = (struct element){ELEMENT_BYTE, 1};
    return handle_check((struct handle *)memory);
}

static PyGetSetDef device_properties[] = {
    {"cards", get_cards, NULL, "The cards nearest to its device, or None if that was not named.",
     NULL},
    {"key", get_key, NULL, "The bytes with which peers put, get and do atomics. Send them.", NULL},
    {"address", get_address, NULL, "The address of its first byte.", NULL},
    {0}};

static PyGetSetDef *const properties = device_properties + 1;

static PyMethodDef functions[] = {
    {"key_length", key_length, METH_O,
     "key_length($module, key, /)\n--\n\nCheck a peer's key, and return its region's length."},
    {0}};

bool memory_init(PyObject *module)
{
    struct type_spec host = {
        .name = "verbena.Memory",
        .doc = "Registered memory, which is also a buffer. See Context.alloc() and register().\n\n"
               "Once it is closed or dropped, its key stops working. Views of it stay valid.",
        .size = sizeof(struct memory),
        .base = handle_type,
        .slots = {{Py_tp_getset, properties},
                  {Py_tp_dealloc, dealloc},
                  {Py_mp_length, length},
                  {Py_mp_subscript, get_item},
                  {Py_mp_ass_subscript, set_item},
                  {Py_bf_getbuffer, get_buffer}}};
    struct type_spec device = {
        .name = "verbena.DeviceMemory",
        .doc = "Registered memory that only a card can touch. See Context.register_device().\n\n"
               "Transfers take it, a slice of it, or a tensor that lies in it.",
        .size = sizeof(struct memory),
        .base = handle_type,
        .slots = {{Py_tp_getset, device_properties},
                  {Py_tp_dealloc, dealloc},
                  {Py_mp_length, length},
                  {Py_mp_subscript, slice_device}}};
    struct type_spec view = {.name = "verbena.DeviceView",
                             .doc = "A slice of DeviceMemory.",
                             .size = sizeof(struct device_view),
                             .slots = {{Py_tp_dealloc, view_dealloc}, {Py_mp_length, view_length}}};
    return region_init() && (memory_type = type_create(module, &host)) &&
           (device_memory_type = type_create(module, &device)) &&
           (device_view_type = type_create(module, &view)) &&
           PyModule_AddFunctions(module, functions) == 0;
}
