/* The methods of Group for collectives that only move bytes. */
#include "collectives.h"

bool collective_check_types(const struct operation *op)
{
    struct element data = buffer_element(&op->data), out = buffer_element(&op->out);
    if (data.kind == ELEMENT_BYTE || out.kind == ELEMENT_BYTE ||
        (data.kind == out.kind && data.size == out.size))
        return true;
    return fail(VB_EINVAL, "buffer",
                "`data` holds %s and `out` holds %s, and nothing is converted; give both one type",
                element_name(data).text, element_name(out).text);
}

bool collective_check_lengths(const struct operation *op, size_t data_pieces, size_t out_pieces)
{
    size_t data = op->data.len, out = op->out.len;
    if (data % data_pieces == 0 && out % out_pieces == 0 && data / data_pieces == out / out_pieces)
        return true;
    return fail(VB_EINVAL, "buffer",
                "`data` has %zu bytes and `out` has %zu, but among %d ranks they must hold %zu and "
                "%zu pieces of one length",
                data, out, group_of(op)->size, data_pieces, out_pieces);
}

static bool is_root(const struct operation *op)
{
    return group_of(op)->rank == op->rank;
}

bool collective_check_whole_elements(const struct buffer *buffer, size_t pieces)
{
    size_t size = buffer_element(buffer).size;
    return pieces == 1 || !size || buffer->len / size % pieces == 0 ||
           fail(VB_EINVAL, "buffer", "%zu elements cannot be divided among %zu ranks",
                buffer->len / size, pieces);
}

static bool refuse_overlap(void)
{
    return fail(VB_EINVAL, "buffer",
                "`out` overlaps `data` or itself, so bytes would be overwritten while they are "
                "needed; only this rank's own piece may be in both, so pass a copy");
}

static bool check_overlap(const struct operation *op)
{
    const struct buffer *piece = op->data.len < op->out.len ? &op->data : &op->out;
    const struct buffer *whole = piece == &op->out ? &op->data : &op->out;
    uintptr_t ahead = (uintptr_t)piece->base - (uintptr_t)whole->base;
    size_t own = piece->len < whole->len ? group_of(op)->rank * piece->len : 0;
    return ahead == own || (ahead >= whole->len && -ahead >= piece->len) || refuse_overlap();
}

static bool hold_both(struct operation *op, PyObject *data, size_t data_pieces, PyObject *out,
                      size_t out_pieces)
{
    return operation_hold(op, &op->data, data, READS) &&
           operation_hold(op, &op->out, out, WRITES) && collective_check_types(op) &&
           collective_check_lengths(op, data_pieces, out_pieces) &&
           collective_check_whole_elements(&op->data, data_pieces) &&
           collective_check_whole_elements(&op->out, out_pieces) && check_overlap(op);
}

static bool prepare_barrier(struct operation *op, PyObject *args, PyObject *keywords)
{
    return PARSE(args, keywords, "|$O&:barrier", ("timeout"), TIMEOUT(op));
}

static int submit_barrier(struct operation *op)
{
    return vb_barrier(op->handle->raw, operation_options(op));
}

static bool prepare_broadcast(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *buffer;
    return PARSE(args, keywords, "O|O&$O&:broadcast", ("buffer", "root", "timeout"), &buffer,
                 to_rank, &op->rank, TIMEOUT(op)) &&
           operation_hold(op, &op->data, buffer, is_root(op) ? READS : WRITES);
}

static int submit_broadcast(struct operation *op)
{
    return vb_broadcast(op->handle->raw, op->data.base, op->data.len, op->rank,
                        operation_options(op));
}

static bool prepare_scatter(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *data, *out;
    return PARSE(args, keywords, "OO|O&$O&:scatter", ("data", "out", "root", "timeout"), &data,
                 &out, to_rank, &op->rank, TIMEOUT(op)) &&
           (is_root(op) ? hold_both(op, data, group_of(op)->size, out, 1)
                        : operation_hold(op, &op->out, out, WRITES));
}

static int submit_scatter(struct operation *op)
{
    return vb_scatter(op->handle->raw, op->data.base, op->out.base, op->out.len, op->rank,
                      operation_options(op));
}

static bool prepare_gather(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *data, *out;
    return PARSE(args, keywords, "OO|O&$O&:gather", ("data", "out", "root", "timeout"), &data, &out,
                 to_rank, &op->rank, TIMEOUT(op)) &&
           (is_root(op) ? hold_both(op, data, 1, out, group_of(op)->size)
                        : operation_hold(op, &op->data, data, READS));
}

static int submit_gather(struct operation *op)
{
    return vb_gather(op->handle->raw, op->data.base, op->out.base, op->data.len, op->rank,
                     operation_options(op));
}

static bool prepare_all_gather(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *data, *out;
    return PARSE(args, keywords, "OO|$O&:all_gather", ("data", "out", "timeout"), &data, &out,
                 TIMEOUT(op)) &&
           hold_both(op, data, 1, out, group_of(op)->size);
}

static int submit_all_gather(struct operation *op)
{
    return vb_all_gather(op->handle->raw, op->data.base, op->out.base, op->data.len,
                         operation_options(op));
}

static bool prepare_all_to_all(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *data, *out;
    return PARSE(args, keywords, "OO|$O&:all_to_all", ("data", "out", "timeout"), &data, &out,
                 TIMEOUT(op)) &&
           hold_both(op, data, group_of(op)->size, out, group_of(op)->size);
}

static int submit_all_to_all(struct operation *op)
{
    return vb_all_to_all(op->handle->raw, op->data.base, op->out.base,
                         op->data.len / group_of(op)->size, operation_options(op));
}

/* Hold a buffer for each rank, from index @first of `more` and of the vectors in `scratch`. */
static bool hold_each(struct operation *op, PyObject *sequence, size_t first, enum access access)
{
    Py_ssize_t ranks = group_of(op)->size, count = PySequence_Size(sequence);
    if (count != ranks)
        return count >= 0 &&
               fail(VB_EINVAL, "argument",
                    "`data` and `out` need an entry for each of the %zd ranks, not %zd", ranks,
                    count);
    bool is_held = true;
    for (Py_ssize_t i = 0; is_held && i < ranks; i++) {
        struct buffer *buffer = &op->more[first + i];
        PyObject *item = PySequence_GetItem(sequence, i);
        is_held = item && (item == Py_None || operation_hold(op, buffer, item, access));
        ((struct iovec *)op->scratch)[first + i] = (struct iovec){buffer->base, buffer->len};
        Py_XDECREF(item);
    }
    return is_held;
}

struct extent {
    uintptr_t start, end;
    bool is_written;
};

static int compare_starts(const void *a, const void *b)
{
    uintptr_t first = ((const struct extent *)a)->start, second = ((const struct extent *)b)->start;
    return (first > second) - (first < second);
}

/* Pieces that are only read may overlap. So may the one that this rank copies onto itself. */
static bool check_overlap_of_each(const struct operation *op)
{
    size_t ranks = group_of(op)->size, own = group_of(op)->rank, count = 0;
    struct extent *extents = calloc(op->more_count, sizeof *extents);
    if (!extents)
        return PyErr_NoMemory();
    for (size_t i = 0; i < op->more_count; i++) {
        const struct buffer *piece = &op->more[i];
        bool stays = i == ranks + own && piece->base == op->more[own].base;
        uintptr_t start = (uintptr_t)piece->base;
        if (piece->len)
            extents[count++] = (struct extent){start, start + piece->len, i >= ranks && !stays};
    }
    qsort(extents, count, sizeof *extents, compare_starts);
    bool overlaps = false;
    uintptr_t end = 0, written_end = 0;
    for (const struct extent *next = extents; !overlaps && next < extents + count; next++) {
        overlaps = next->start < (next->is_written ? end : written_end);
        end = next->end > end ? next->end : end;
        written_end = next->is_written ? next->end : written_end;
    }
    free(extents);
    return !overlaps || refuse_overlap();
}

static bool prepare_varying(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *data, *out;
    size_t ranks = group_of(op)->size;
    if (!PARSE(args, keywords, "OO|$O&:all_to_all_varying", ("data", "out", "timeout"), &data, &out,
               TIMEOUT(op)))
        return false;
    op->more_count = 2 * ranks;
    if (!(op->more = calloc(op->more_count, sizeof *op->more)) ||
        !(op->scratch = calloc(op->more_count, sizeof(struct iovec))))
        return PyErr_NoMemory();
    return hold_each(op, data, 0, READS) && hold_each(op, out, ranks, WRITES) &&
           check_overlap_of_each(op);
}

static int submit_varying(struct operation *op)
{
    const struct iovec *vectors = op->scratch;
    return vb_all_to_all_varying(op->handle->raw, vectors, vectors + group_of(op)->size,
                                 operation_options(op));
}

COLLECTIVE(barrier)
COLLECTIVE(broadcast)
COLLECTIVE(scatter)
COLLECTIVE(gather)
COLLECTIVE(all_gather)
COLLECTIVE(all_to_all)
COLLECTIVE(varying)

const PyMethodDef collective_methods[] = {
    COLLECTIVE_METHODS("barrier", barrier, "", "", "Wait until every rank has made this call."),
    COLLECTIVE_METHODS("broadcast", broadcast, ", buffer, root=0", "",
                       "Copy the `buffer` of rank `root` into that of every other rank."),
    COLLECTIVE_METHODS("scatter", scatter, ", data, out, root=0", "",
                       "Fill each rank's `out` with its piece of the root's `data`.\n\n"
                       "The other ranks may pass None for `data`."),
    COLLECTIVE_METHODS("gather", gather, ", data, out, root=0", "",
                       "Collect each rank's `data`, in order of rank, in the root's `out`.\n\n"
                       "The other ranks may pass None for `out`."),
    COLLECTIVE_METHODS("all_gather", all_gather, ", data, out", "",
                       "Collect each rank's `data`, in order of rank, in every rank's `out`."),
    COLLECTIVE_METHODS(
        "all_to_all", all_to_all, ", data, out", "",
        "Send each rank a piece: piece j of rank i's `data` becomes piece i of rank j's `out`."),
    COLLECTIVE_METHODS(
        "all_to_all_varying", varying, ", data, out", "",
        "Send each rank a buffer of its own length: data[j] of rank i fills out[i] of rank j."
        "\n\nThose two must be equally long. A pair that has None does not communicate."),
    {0}};
