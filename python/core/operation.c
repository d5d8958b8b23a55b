#include "operation.h"

#include "region.h"

enum {
    SPARE_BYTES_MAX = 32 << 20
};

/*
 * The scratch memory of an earlier list. If it were freed beside the library's copy of the list,
 * malloc() would return both to the kernel, and the next list would fault on every page.
 */
static struct {
    void *base;
    size_t bytes;
} spare;

void operation_init(struct operation *op, const struct operation_spec *spec, PyObject *self)
{
    memset(op, 0, offsetof(struct operation, key));
    op->spec = spec;
    op->handle = (struct handle *)self;
    op->options.size = sizeof op->options;
}

void *operation_make_scratch(struct operation *op, size_t bytes)
{
    if (bytes > spare.bytes) {
        op->scratch = malloc(bytes);
        op->scratch_bytes = op->scratch ? bytes : 0;
    } else {
        op->scratch = spare.base;
        op->scratch_bytes = spare.bytes;
        spare.base = NULL;
        spare.bytes = 0;
    }
    return op->scratch;
}

void operation_free_scratch(struct operation *op)
{
    if (op->scratch_bytes <= spare.bytes || op->scratch_bytes > SPARE_BYTES_MAX) {
        free(op->scratch);
        return;
    }
    free(spare.base);
    spare.base = op->scratch;
    spare.bytes = op->scratch_bytes;
}

bool operation_hold(struct operation *op, struct buffer *buffer, PyObject *object,
                    enum access access)
{
    struct domain *domain = op->handle->context->domain;
    if (!buffer_hold(buffer, object, access))
        return false;
    if (!domain->count && !buffer->is_device)
        return true;
    if (!handle_check(op->handle) || !region_use(domain, buffer))
        return false;
    if (buffer->region && (!op->options.mem || buffer->len > op->data.len))
        op->options.mem = buffer->region->mem;
    return true;
}

static void release(struct buffer *buffer)
{
    region_end_use(buffer);
    buffer_release(buffer);
}

void operation_release(struct operation *op)
{
    release(&op->data);
    release(&op->out);
    if (UNLIKELY(op->more)) {
        for (size_t i = 0; i < op->more_count; i++)
            release(&op->more[i]);
        free(op->more);
        op->more = NULL;
    }
    if (op->message)
        free(op->message);
    op->message = NULL;
    Py_CLEAR(op->made);
    if (UNLIKELY(op->handle->context->domain->unwanted))
        domain_sweep(op->handle->context->domain);
}

static PyObject *run(struct operation *op)
{
    struct call call;
    if (op->spec->run)
        return op->spec->run(op);
    if (!call_begin(&call, op->handle) || !call_end(&call, op->spec->submit(op)))
        return NULL;
    return op->spec->result ? op->spec->result(op) : Py_NewRef(Py_None);
}

PyObject *operation_run(const struct operation_spec *spec, PyObject *self, PyObject *args,
                        PyObject *keywords)
{
    struct operation op;
    operation_init(&op, spec, self);
    PyObject *result = spec->prepare(&op, args, keywords) ? run(&op) : NULL;
    if (op.scratch)
        operation_free_scratch(&op);
    operation_release(&op);
    return result;
}

static PyObject *run_packed(const struct operation_spec *spec, PyObject *self,
                            PyObject *const *args, Py_ssize_t count, PyObject *names)
{
    PyObject *tuple = PyTuple_New(count), *keywords = tuple && names ? PyDict_New() : NULL;
    bool is_packed = names ? keywords : tuple;
    for (Py_ssize_t i = 0; is_packed && i < count; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(args[i]));
    for (Py_ssize_t i = 0; is_packed && names && i < Py_SIZE(names); i++)
        is_packed = PyDict_SetItem(keywords, PyTuple_GetItem(names, i), args[count + i]) == 0;
    PyObject *result = is_packed ? operation_run(spec, self, tuple, keywords) : NULL;
    Py_XDECREF(tuple);
    Py_XDECREF(keywords);
    return result;
}

PyObject *operation_run_fast(const struct operation_spec *spec, enum access access, PyObject *self,
                             PyObject *const *args, Py_ssize_t count, PyObject *names)
{
    if (count != 1 || names)
        return run_packed(spec, self, args, count, names);
    struct operation op;
    operation_init(&op, spec, self);
    bool is_held = operation_hold(&op, access == READS ? &op.data : &op.out, args[0], access);
    PyObject *result = is_held ? run(&op) : NULL;
    operation_release(&op);
    return result;
}

PyObject *operation_value(struct operation *op)
{
    return PyLong_FromUnsignedLongLong(op->value);
}

int operation_cancel_on_endpoint(struct operation *op)
{
    return vb_cancel(op->handle->raw, op->options.user);
}
