/* Taking a tensor by DLPack. The structs are that standard's ABI, versions 0 and 1. */
#include "buffer.h"

enum {
    DL_CPU = 1,
    DL_CUDA_HOST = 3,
    DL_ROCM_HOST = 11
};

enum {
    DL_INT,
    DL_UINT,
    DL_FLOAT,
    DL_OPAQUE_HANDLE,
    DL_BFLOAT,
    DL_COMPLEX,
    DL_BOOL
};

enum {
    DL_READ_ONLY = 1,
    DL_IS_COPIED = 2
};

struct dl_tensor {
    void *data;
    int32_t device_type, device_id;
    int32_t dimensions;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL if it is C-contiguous */
    uint64_t byte_offset;
};

struct dl_managed {
    struct dl_tensor tensor;
    void *manager;
    void (*deleter)(struct dl_managed *self);
};

struct dl_versioned {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct dl_versioned *self);
    uint64_t flags;
    struct dl_tensor tensor;
};

static enum element_kind kind_of(const struct dl_tensor *tensor)
{
    static const enum element_kind kinds[] = {
        [DL_INT] = ELEMENT_SIGNED,    [DL_UINT] = ELEMENT_UNSIGNED,   [DL_FLOAT] = ELEMENT_FLOAT,
        [DL_BFLOAT] = ELEMENT_BFLOAT, [DL_COMPLEX] = ELEMENT_COMPLEX, [DL_BOOL] = ELEMENT_BOOL};
    return tensor->code <= DL_BOOL && tensor->lanes == 1 ? kinds[tensor->code] : ELEMENT_OTHER;
}

static bool describe(struct buffer *buffer, const struct dl_tensor *tensor)
{
    unsigned bits = (unsigned)tensor->bits * tensor->lanes;
    if (tensor->code == DL_OPAQUE_HANDLE || !bits || bits % 8)
        return fail(VB_EINVAL, "buffer",
                    "the tensor's elements are handles, or not whole bytes; view it as uint8");
    uint64_t count = 1;
    bool is_contiguous = true;
    for (int i = tensor->dimensions; i-- > 0; count *= tensor->shape[i])
        is_contiguous &=
            !tensor->strides || tensor->shape[i] == 1 || (uint64_t)tensor->strides[i] == count;
    if (count && !is_contiguous)
        return buffer_refuse_strided();
    if (count && !tensor->data)
        return fail(VB_EINVAL, "buffer",
                    "the tensor has no memory; its storage may have been freed");
    buffer->base = count ? (char *)tensor->data + tensor->byte_offset : NULL;
    buffer->len = count * (bits / 8);
    buffer->dimensions = tensor->dimensions;
    buffer->element = (struct element){kind_of(tensor), bits / 8};
    buffer->is_device = tensor->device_type != DL_CPU && tensor->device_type != DL_CUDA_HOST &&
                        tensor->device_type != DL_ROCM_HOST;
    return true;
}

/* Renaming the capsule makes its tensor ours to delete. */
static bool consume(struct buffer *buffer, PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, "dltensor")) {
        buffer->tensor = PyCapsule_GetPointer(capsule, "dltensor");
        PyCapsule_SetName(capsule, "used_dltensor");
        return describe(buffer, &buffer->tensor->tensor);
    }
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned"))
        return fail(VB_EINVAL, "buffer", "%R is no DLPack capsule, or has been used once already",
                    capsule);
    struct dl_versioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (versioned->major != 1)
        return fail(VB_ENOTSUP, "buffer", "the tensor is of DLPack %u, and only 0 and 1 are known",
                    versioned->major);
    buffer->versioned_tensor = versioned;
    PyCapsule_SetName(capsule, "used_dltensor_versioned");
    /* What is written to a copy would be lost. */
    buffer->is_read_only = versioned->flags & (DL_READ_ONLY | DL_IS_COPIED);
    return describe(buffer, &versioned->tensor);
}

bool dlpack_hold(struct buffer *buffer, PyObject *object)
{
    if (PyCapsule_CheckExact(object))
        return consume(buffer, object);
    PyObject *capsule = call_python("_tensors", "export", "(O)", object);
    bool is_held = capsule && consume(buffer, capsule);
    Py_XDECREF(capsule);
    return is_held;
}

void dlpack_release(struct buffer *buffer)
{
    struct dl_managed *tensor = buffer->tensor;
    struct dl_versioned *versioned = buffer->versioned_tensor;
    buffer->tensor = NULL;
    buffer->versioned_tensor = NULL;
    PyObject *type, *value, *traceback; /* A deleter may run Python code. */
    PyErr_Fetch(&type, &value, &traceback);
    if (tensor && tensor->deleter)
        tensor->deleter(tensor);
    if (versioned && versioned->deleter)
        versioned->deleter(versioned);
    PyErr_Restore(type, value, traceback);
}
