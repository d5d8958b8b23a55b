/*
 * Reporting a program's mistakes, and the file through which `verbena run --strict` learns of them.
 *
 * Every process of the run maps that file. It has a count of mistakes, and the latest reordering of
 * each kind. A reordering is legal, and harms only a program that assumed an order, so the launcher
 * shows those only if the program fails.
 */
#ifndef FABRIC_MODEL_MISTAKES_H
#define FABRIC_MODEL_MISTAKES_H

#include <stdatomic.h>
#include <stdint.h>

/* MISTAKE(code, id, rule). docs/strict.md lists the ids. */
#define MODEL_MISTAKES(MISTAKE)                                                                    \
    MISTAKE(SEND_BUFFER, "send-buffer-changed",                                                    \
            "a send buffer belongs to the card until its completion, or a later one of that QP, "  \
            "is polled; wait for that, or use IBV_SEND_INLINE")                                    \
    MISTAKE(EARLY_USE, "buffer-used-early",                                                        \
            "a receive or read buffer belongs to the card until its completion is polled")         \
    MISTAKE(POSTED_TWICE, "buffer-posted-twice",                                                   \
            "requests that are outstanding together need buffers of their own")                    \
    MISTAKE(FENCE, "missing-fence",                                                                \
            "a later request may overtake a read or atomic; give it IBV_SEND_FENCE, or poll the "  \
            "earlier one's completion first")                                                      \
    MISTAKE(QP_ORDER, "order-across-qps",                                                          \
            "nothing orders the requests of different QPs; use one QP, or poll the first "         \
            "request's completion before posting the second")                                      \
    MISTAKE(BYTE_ORDER, "order-within-write",                                                      \
            "the bytes of a write may arrive in any order unless ibv_query_qp_data_in_order "      \
            "says otherwise; send the flag in a later request, or as immediate data")              \
    MISTAKE(ABANDONED, "request-abandoned",                                                        \
            "a request is sure to arrive only once its completion, or a later one of that QP, is " \
            "polled; wait for that before stopping the QP or exiting")                             \
    MISTAKE(RD_ATOMIC, "max-rd-atomic",                                                            \
            "max_rd_atomic must not exceed the peer's max_dest_rd_atomic (under rdma_cm, "         \
            "initiator_depth its responder_resources)")                                            \
    MISTAKE(REMAPPED, "memory-remapped",                                                           \
            "a region keeps the pages that it was registered with; deregister memory before it "   \
            "is unmapped or freed, and register the new memory")                                   \
    MISTAKE(TWO_CARDS, "atomics-two-cards",                                                        \
            "atomics are atomic only within one card (IBV_ATOMIC_HCA); send all atomics on a "     \
            "word through the same one")

enum model_mistake {
#define MISTAKE(code, id, rule) MISTAKE_##code,
    MODEL_MISTAKES(MISTAKE)
#undef MISTAKE
    MISTAKE_COUNT
};

struct model_report {
    _Atomic uint32_t mistakes;
    struct model_reordering {
        _Atomic uint32_t is_being_written;
        char text[508];
    } latest[MISTAKE_COUNT];
};

const char *model_mistake_id(enum model_mistake mistake);
const char *model_mistake_rule(enum model_mistake mistake);

/*
 * Write "mistake (ID): TEXT. Rule: ..." to standard error, in any mode, and under --strict count
 * it. Start the text with the call and the work request. A process reports only the first few of
 * each kind. It keeps errno.
 */
void model_mistake(enum model_mistake mistake, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));

/* Record a reordering that would break a program that has made @mistake. */
void model_note_reordering(enum model_mistake mistake, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Map the report at @path, or return NULL with errno set. */
struct model_report *model_report_map(const char *path);

#endif
