/* Bytes that can be checked, and the ways in which a call can be given them. */
#ifndef SUPPORT_PATTERN_H
#define SUPPORT_PATTERN_H

#include <sys/uio.h>
#include <verbena.h>

/* The next number of the sequence that @state holds. */
uint64_t draw(uint64_t *state);

/* Each word depends on @tag and on its place, so a stale or misplaced piece shows. */
void fill(void *bytes, size_t len, uint64_t tag);
void verify(const void *bytes, size_t len, uint64_t tag);

/* A new buffer, filled. */
void *filled(size_t len, uint64_t tag);

enum form {
    PLAIN,
    REGISTERED,
    SCATTERED,
    FORMS
};

/* The arguments of a data call. It must stay in place while the operation is open. */
struct buffer {
    void *buf;
    size_t len;
    vb_op op;
    struct iovec parts[4];
};

/* Present @len bytes at @bytes, which lie in @mem, in one of the forms. */
void present(struct buffer *buffer, enum form form, void *bytes, size_t len, vb_mem *mem);

#endif
