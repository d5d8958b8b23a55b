/* The methods of Context that make Memory and DeviceMemory. */
#include "context.h"
#include "memory.h"
#include "region.h"

/* What to register. */
struct registration {
    struct handle *context, *memory;
    struct region *region;
    int get, put, atomic;
    vb_mem_options options;
    bool allocates;
    int dmabuf; /* or -1 */
    uint64_t offset;
};

static bool prepare(struct registration *r, PyObject *self, bool is_device)
{
    *r = (struct registration){
        .context = (struct handle *)self, .options.size = sizeof r->options, .dmabuf = -1};
    r->memory = memory_new(r->context->context, is_device);
    return r->memory && (r->region = r->memory->raw);
}

static bool hold_source(const struct registration *r, PyObject *object)
{
    struct region *region = r->region;
    if (!buffer_hold(&region->source, object, r->put || r->atomic ? WRITES : READS))
        return false;
    region->base = region->source.base;
    region->len = region->source.len;
    if (region->source.is_device == region->is_device)
        return true;
    return fail(VB_EINVAL, "buffer",
                region->is_device ? "the buffer is in the host's memory; use register()"
                                  : "the tensor is on a device; use register_device()");
}

static int make_mem(struct registration *r, vb_ctx *ctx)
{
    struct region *region = r->region;
    r->options.flags |=
        (r->get ? VB_MEM_GET : 0) | (r->put ? VB_MEM_PUT : 0) | (r->atomic ? VB_MEM_ATOMIC : 0);
    if (r->allocates)
        return vb_mem_alloc(ctx, region->len, &r->options, &region->mem);
    if (r->dmabuf >= 0)
        return vb_mem_register_dmabuf(ctx, r->dmabuf, r->offset, region->len, region->base,
                                      &r->options, &region->mem);
    return vb_mem_register(ctx, region->base, region->len, &r->options, &region->mem);
}

static PyObject *finish(struct registration *r, bool is_ready)
{
    struct region *region = r->region;
    struct call call;
    if (is_ready && !region->len)
        is_ready = fail(VB_EINVAL, "argument", "a region has at least 1 byte");
    if (is_ready && (is_ready = call_begin(&call, r->context))) {
        int rc = make_mem(r, r->context->raw);
        region->base = rc < 0 ? NULL : vb_mem_base(region->mem);
        is_ready = call_end(&call, rc) && region_add(region, r->allocates);
    }
    if (!is_ready)
        Py_CLEAR(r->memory);
    return (PyObject *)r->memory;
}

static PyObject *alloc_method(PyObject *self, PyObject *args, PyObject *keywords)
{
    struct registration r;
    bool is_ready = prepare(&r, self, false) &&
                    PARSE(args, keywords, "O&|$ppp:alloc", ("length", "get", "put", "atomic"),
                          to_u64, &r.region->len, &r.get, &r.put, &r.atomic);
    r.allocates = true;
    r.options.flags = VB_MEM_KEEP;
    return finish(&r, is_ready);
}

static PyObject *register_method(PyObject *self, PyObject *args, PyObject *keywords)
{
    struct registration r;
    PyObject *source;
    return finish(&r,
                  prepare(&r, self, false) &&
                      PARSE(args, keywords, "O|$ppp:register", ("buffer", "get", "put", "atomic"),
                            &source, &r.get, &r.put, &r.atomic) &&
                      hold_source(&r, source));
}

static int to_descriptor(PyObject *object, int *out)
{
    return object == Py_None || (*out = PyObject_AsFileDescriptor(object)) >= 0;
}

static bool parse_device(struct registration *r, PyObject *args, PyObject *keywords)
{
    PyObject *tensor = Py_None;
    uint64_t address = 0, len = 0;
    if (!PARSE(
            args, keywords, "|O$O&O&O&O&zppp:register_device",
            ("tensor", "address", "length", "dmabuf", "offset", "device", "get", "put", "atomic"),
            &tensor, to_option64, &address, to_option64, &len, to_descriptor, &r->dmabuf, to_u64,
            &r->offset, &r->options.device, &r->get, &r->put, &r->atomic))
        return false;
    bool is_described = tensor != Py_None ? !address && !len : len && (address || r->dmabuf >= 0);
    if (!is_described || (r->offset && r->dmabuf < 0))
        return fail(VB_EINVAL, "argument",
                    "register_device() takes either a tensor, or a length with an address or a "
                    "dmabuf; and an offset only with a dmabuf");
    r->options.flags = r->dmabuf < 0 ? VB_MEM_DEVICE : 0;
    r->region->base = (char *)(uintptr_t)address;
    r->region->len = len;
    return tensor == Py_None || hold_source(r, tensor);
}

static PyObject *register_device_method(PyObject *self, PyObject *args, PyObject *keywords)
{
    struct registration r;
    return finish(&r, prepare(&r, self, true) && parse_device(&r, args, keywords));
}

#define RIGHTS "get=False, put=False, atomic=False)\n--\n\n"
const PyMethodDef register_methods[] = {
    {"alloc", WITH_KEYWORDS(alloc_method),
     "alloc($self, /, length, *, " RIGHTS
     "Allocate zeroed, page-aligned, registered memory: the fastest kind.\n\n"
     "`get`, `put` and `atomic` say what peers that have its key may do. For an array in it, use\n"
     "numpy.frombuffer() or torch.frombuffer()."},
    {"register", WITH_KEYWORDS(register_method),
     "register($self, /, buffer, *, " RIGHTS
     "Register a buffer, array or tensor, for as long as the result is kept and not closed.\n\n"
     "Transfers of any part of it then use that registration. `get`, `put` and `atomic` say what "
     "peers\n"
     "that have its key may do."},
    {"register_device", WITH_KEYWORDS(register_device_method),
     "register_device($self, /, tensor=None, *, address=None, length=None, dmabuf=None, offset=0, "
     "device=None, " RIGHTS "Register the memory of a GPU or another device.\n\n"
     "Name it by `tensor`, or by `length` and its device pointer, `address`. It lies at `offset`\n"
     "of the descriptor `dmabuf`; without one, the card's driver must take device pointers.\n"
     "`device` is a PCI address, and selects the nearest cards."},
    {0}};
