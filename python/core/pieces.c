#include "pieces.h"

struct column {
    const char *name;
    struct buffer buffer;
    uint64_t *copy; /* of the numbers of a list, or of a narrower type */
    const char *numbers;
    size_t count;
    size_t step; /* in bytes; 0 if one number stands for all */
};

static bool check_count(size_t count)
{
    return count <= VB_LIST_MAX ||
           fail(VB_ELIMIT, "message-size", "a list has at most %zu pieces, not %zu; split it",
                VB_LIST_MAX, count);
}

static bool make_copy(struct column *column, size_t count)
{
    column->count = count;
    if (!check_count(count))
        return false;
    column->numbers = (char *)(column->copy = malloc((count + 1) * sizeof *column->copy));
    return column->copy || PyErr_NoMemory();
}

static bool read_sequence(struct column *column, PyObject *object)
{
    if (!PySequence_Check(object) || PyUnicode_Check(object))
        return fail_type("a list's offsets and lengths must be arrays or sequences of integers",
                         object);
    Py_ssize_t count = PySequence_Size(object);
    bool is_read = count >= 0 && make_copy(column, count);
    for (Py_ssize_t i = 0; is_read && i < count; i++) {
        PyObject *item = PySequence_GetItem(object, i);
        is_read = item && to_u64(item, &column->copy[i]);
        Py_XDECREF(item);
    }
    return is_read;
}

/* Arrays need not be aligned. */
#define WIDEN(type)                                                              \
    for (size_t i = 0; i < column->count; i++) {                                 \
        type number;                                                             \
        memcpy(&number, column->buffer.base + i * sizeof number, sizeof number); \
        column->copy[i] = (int64_t)number;                                       \
    }

static void widen(struct column *column, struct element element)
{
    bool is_signed = element.kind == ELEMENT_SIGNED;
    if (element.size == 4 && is_signed)
        WIDEN(int32_t)
    else if (element.size == 4)
        WIDEN(uint32_t)
    else if (is_signed)
        WIDEN(int16_t)
    else
        WIDEN(uint16_t)
}

static bool read_array(struct column *column, PyObject *object)
{
    struct buffer *buffer = &column->buffer;
    if (!buffer_hold(buffer, object, READS))
        return false;
    struct element element = buffer_element(buffer);
    bool is_integer = element.kind == ELEMENT_SIGNED || element.kind == ELEMENT_UNSIGNED;
    if (!is_integer || (element.size != 2 && element.size != 4 && element.size != 8))
        return fail(VB_EINVAL, "buffer",
                    "`%s` must hold native integers of 16 to 64 bits, not %s; convert it with "
                    "astype(\"int64\")",
                    column->name, element_name(element).text);
    if (buffer->is_device || buffer->dimensions > 1)
        return fail(VB_EINVAL, "buffer", "`%s` must have one dimension, and be on the CPU",
                    column->name);
    column->numbers = buffer->base;
    column->count = buffer->len / element.size;
    column->step *= buffer->dimensions;
    if (element.size == sizeof(uint64_t))
        return check_count(column->count);
    if (!make_copy(column, column->count))
        return false;
    widen(column, element);
    return true;
}

static bool read_column(struct column *column, PyObject *object)
{
    column->step = PyLong_Check(object) ? 0 : sizeof(uint64_t);
    if (!column->step)
        return make_copy(column, 1) && to_u64(object, column->copy);
    return buffer_is_offered_by(object) ? read_array(column, object)
                                        : read_sequence(column, object);
}

static uint64_t number_at(const struct column *column, size_t index)
{
    uint64_t number;
    memcpy(&number, column->numbers + index * column->step, sizeof number);
    return number;
}

/* A negative number becomes too large to fit, here and in the peer's region. */
static bool fill(struct operation *op, const struct buffer *buffer, const struct column *columns)
{
    const struct column local = columns[0], remote = columns[1], lengths = columns[2];
    const size_t count = op->count = local.count, room = buffer->len;
    char *const base = buffer->base;
    if (!local.step || !remote.step || remote.count != count ||
        (lengths.step && lengths.count != count))
        return fail(VB_EINVAL, "argument",
                    "`local` and `remote` need an entry for each piece, and so does `lengths` "
                    "unless it is one number; they have %zu, %zu and %zu",
                    local.step ? count : 0, remote.step ? remote.count : 0, lengths.count);
    vb_piece *pieces = operation_make_scratch(op, (count + 1) * sizeof *pieces);
    if (!pieces)
        return PyErr_NoMemory();
    for (size_t i = 0; i < count; i++) {
        uint64_t at = number_at(&local, i), len = number_at(&lengths, i);
        if (UNLIKELY(len > room || at > room - len))
            return fail(VB_ERANGE, "bounds",
                        "piece %zu of the list, %lld bytes at offset %lld, does not fit: the local "
                        "buffer is %zu bytes",
                        i, (long long)len, (long long)at, room);
        pieces[i] = (vb_piece){base + at, number_at(&remote, i), len};
    }
    return true;
}

bool pieces_make(struct operation *op, const struct buffer *buffer, PyObject *local,
                 PyObject *remote, PyObject *lengths)
{
    struct column columns[] = {{.name = "local"}, {.name = "remote"}, {.name = "lengths"}};
    bool is_made = read_column(&columns[0], local) && read_column(&columns[1], remote) &&
                   read_column(&columns[2], lengths) && fill(op, buffer, columns);
    for (struct column *column = columns; column < columns + 3; column++) {
        free(column->copy);
        buffer_release(&column->buffer);
    }
    return is_made;
}
