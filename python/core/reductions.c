/* The methods of Group for reductions, which take their type from the array. */
#include "collectives.h"

static int to_reduction(PyObject *object, int *reduction)
{
    static const char *const words[] = {"sum", "product", "min", "max", "and", "or", "xor", NULL};
    static const int reductions[] = {VB_SUM,     VB_PRODUCT, VB_MIN,    VB_MAX,
                                     VB_BIT_AND, VB_BIT_OR,  VB_BIT_XOR};
    const char *word;
    if (!PyUnicode_Check(object))
        return !!fail_type("`op` must be a word such as \"sum\"", object);
    if (!PyArg_Parse(object, "s", &word))
        return false;
    int index = find_word(word, words);
    if (index < 0)
        return !!fail(VB_EINVAL, "argument",
                      "%R is no reduction; use sum, product, min, max, and, or or xor", object);
    *reduction = reductions[index];
    return true;
}

/* Gives 0 if the library has no such type. */
static int type_of(struct element element)
{
    static const struct {
        struct element element;
        int type;
    } types[] = {{{ELEMENT_FLOAT, 4}, VB_FLOAT32},   {{ELEMENT_FLOAT, 8}, VB_FLOAT64},
                 {{ELEMENT_FLOAT, 2}, VB_FLOAT16},   {{ELEMENT_BFLOAT, 2}, VB_BFLOAT16},
                 {{ELEMENT_SIGNED, 1}, VB_INT8},     {{ELEMENT_SIGNED, 2}, VB_INT16},
                 {{ELEMENT_SIGNED, 4}, VB_INT32},    {{ELEMENT_SIGNED, 8}, VB_INT64},
                 {{ELEMENT_UNSIGNED, 1}, VB_UINT8},  {{ELEMENT_UNSIGNED, 2}, VB_UINT16},
                 {{ELEMENT_UNSIGNED, 4}, VB_UINT32}, {{ELEMENT_UNSIGNED, 8}, VB_UINT64}};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (types[i].element.kind == element.kind && types[i].element.size == element.size)
            return types[i].type;
    return 0;
}

/* Set the type and the count from @buffer, which holds @pieces vectors. */
static bool set_type(struct operation *op, const struct buffer *buffer, size_t pieces)
{
    struct element given = buffer_element(buffer), element = given;
    if (given.kind == ELEMENT_BYTE)
        return fail(VB_EINVAL, "buffer",
                    "a reduction needs to know the type of its elements, which plain bytes do not "
                    "say; pass an array, as from numpy.frombuffer(buffer, dtype)");
    if (given.kind == ELEMENT_COMPLEX && op->reduction == VB_SUM)
        element = (struct element){ELEMENT_FLOAT, given.size / 2};
    if (given.kind == ELEMENT_BOOL && op->reduction != VB_SUM)
        element.kind = ELEMENT_UNSIGNED;
    if (!(op->type = type_of(element)))
        return fail(
            VB_EINVAL, "buffer",
            "this reduction cannot combine %s; reductions take integers and floats of up to "
            "64 bits in the host's byte order, sums of complex numbers, and bool but for sums",
            element_name(given).text);
    op->count = buffer->len / element.size / pieces;
    return true;
}

/* With no @out, `data` is reduced in place. */
static bool hold(struct operation *op, PyObject *data, PyObject *out, bool has_result,
                 size_t pieces)
{
    bool is_in_place = has_result && out == Py_None;
    if (!operation_hold(op, &op->data, data, is_in_place ? WRITES : READS) ||
        !set_type(op, &op->data, pieces))
        return false;
    if (is_in_place)
        op->out.base = op->data.base;
    return is_in_place || !has_result ||
           (operation_hold(op, &op->out, out, WRITES) && collective_check_types(op) &&
            collective_check_lengths(op, pieces, 1) &&
            collective_check_whole_elements(&op->data, pieces));
}

static bool prepare_all_reduce(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *data, *out = Py_None;
    op->reduction = VB_SUM;
    return PARSE(args, keywords, "O|O&$OO&:all_reduce", ("data", "op", "out", "timeout"), &data,
                 to_reduction, &op->reduction, &out, TIMEOUT(op)) &&
           hold(op, data, out, true, 1);
}

static int submit_all_reduce(struct operation *op)
{
    return vb_all_reduce(op->handle->raw, op->data.base, op->out.base, op->count, op->type,
                         op->reduction, operation_options(op));
}

static bool prepare_reduce(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *data, *out = Py_None;
    op->reduction = VB_SUM;
    return PARSE(args, keywords, "O|O&O&$OO&:reduce", ("data", "op", "root", "out", "timeout"),
                 &data, to_reduction, &op->reduction, to_rank, &op->rank, &out, TIMEOUT(op)) &&
           hold(op, data, out, group_of(op)->rank == op->rank, 1);
}

static int submit_reduce(struct operation *op)
{
    return vb_reduce(op->handle->raw, op->data.base, op->out.base, op->count, op->type,
                     op->reduction, op->rank, operation_options(op));
}

static bool prepare_reduce_scatter(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *data, *out;
    op->reduction = VB_SUM;
    return PARSE(args, keywords, "OO|O&$O&:reduce_scatter", ("data", "out", "op", "timeout"), &data,
                 &out, to_reduction, &op->reduction, TIMEOUT(op)) &&
           (out != Py_None || fail_type("`out` must be an array", out)) &&
           hold(op, data, out, true, group_of(op)->size);
}

static int submit_reduce_scatter(struct operation *op)
{
    return vb_reduce_scatter(op->handle->raw, op->data.base, op->out.base, op->count, op->type,
                             op->reduction, operation_options(op));
}

COLLECTIVE(all_reduce)
COLLECTIVE(reduce)
COLLECTIVE(reduce_scatter)

const PyMethodDef reduction_methods[] = {
    COLLECTIVE_METHODS(
        "all_reduce", all_reduce, ", data, op='sum'", ", out=None",
        "Combine the ranks' arrays element by element, in place or into `out`.\n\n"
        "`op` is \"sum\", \"product\", \"min\", \"max\", \"and\", \"or\" or \"xor\". Every "
        "rank gets the\nsame bits, and so does every run with as many ranks."),
    COLLECTIVE_METHODS("reduce", reduce, ", data, op='sum', root=0", ", out=None",
                       "As all_reduce(), but only rank `root` gets the result."),
    COLLECTIVE_METHODS(
        "reduce_scatter", reduce_scatter, ", data, out, op='sum'", "",
        "Combine the ranks' `data`, and fill rank i's `out` with piece i of the result."),
    {0}};
