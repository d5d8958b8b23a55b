/*
 * The model: which outcomes the library's contract allows. It never calls the library.
 *
 * Its state is in memory that all ranks share. A rank may be killed at any instruction, so there
 * are no locks. What may happen is recorded before a call, and what must have happened after it,
 * so a delay can only widen what is allowed.
 */
#ifndef MODEL_MODEL_H
#define MODEL_MODEL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    STRIPE_BYTES = 8192, /* the least that any rank sets */
    RANKS_MAX = 4,
    SIDES_MAX = 512,
    LOG_MAX = 2048, /* messages, or puts, of one side */
    CELLS = 24,
    WORDS = 4,
    OPS_MAX = 16384, /* of one rank */
    TIMEOUT_MS = 10000,
    HARSH_TIMEOUT_MS = 1000,
};

/*
 * Bytes that any rank may put and get, and that their owner reads and writes. Each write is the
 * next version, and changes every byte. It may begin once the last is known to have arrived.
 */
struct cell {
    atomic_uint begun, arrived;
    atomic_uint seen;   /* the last version that was read whole */
    atomic_uint owners; /* the last version that its owner wrote */
    atomic_int promise; /* the rule by which it is known to have arrived, for the report */
};

/* A counter. Each atomic that changes it adds 1. */
struct word {
    atomic_uint begun, done; /* at most, and at least, so many have happened */
    atomic_bool was_fetched[RANKS_MAX * OPS_MAX];
};

struct rank {
    struct cell cells[CELLS];
    struct word words[WORDS];
    atomic_int atomic_card; /* from 1; 0 until known */
    atomic_bool is_closing, is_dead;
    int close_status;
};

/* One end of connection n: side 2n or 2n + 1. After the dial, only its own rank writes to it. */
struct side {
    int id, rank, peer;
    int card; /* the peer's only card that it reaches, from 1; or 0 */
    int64_t dialled_at_ms;
    struct {
        uint32_t len, puts_before;
    } messages[LOG_MAX];
    struct {
        uint32_t cell, version;
        bool notifies;
    } puts[LOG_MAX];
    atomic_uint messages_begun, messages_accepted, puts_begun, puts_accepted;
    atomic_bool is_connected, is_closing;
    atomic_int disruptions; /* aborts, rejections and timeouts, which may fail the connection */

    unsigned confirmed;                 /* messages that a flush or close has said arrived */
    unsigned claimed, missed, received; /* the peer's messages: awaited, not had, and checked */
    unsigned notified;                  /* the peer's puts, up to its last notification */
    bool saw_close, has_lost_count;     /* the count is lost if a timeout may have taken one */
    unsigned flushed;                   /* the serial of the last flush that gave 0 */
    unsigned first_failed;              /* of the first operation that fails all later flushes */
    unsigned lost;           /* of the first that cannot have arrived, and so fails the close */
    unsigned open, failures; /* operations but flushes */
    unsigned failed_flushes, unexplained_flushes;
    bool has_open_flush, closed_with_context;
    int close_status;
};

struct model {
    int size;
    bool is_harsh; /* The timeout is short, so on a busy machine any endpoint may fail. */
    bool is_strict, is_iwarp, has_tcp, has_two_cards;
    atomic_uint faults; /* counts each start and each end, so it is odd during one */
    atomic_int side_count;
    struct rank ranks[RANKS_MAX];
    struct side sides[SIDES_MAX];
};

extern struct model *model;

enum kind {
    SEND,
    RECV,
    PUT,
    GET,
    FETCH_ADD,
    COMPARE_SWAP,
    FLUSH,
};

struct op {
    enum kind kind;
    struct side *side;
    unsigned serial; /* from 1, in the order of its rank's calls */
    uint32_t flags;  /* as in vb_op */
    bool is_timed;
    int refusal;     /* the code that its wrong argument must give, or 0 */
    unsigned target; /* a cell or word of the peer */
    size_t len;

    /* Set by model_begin(). */
    unsigned number; /* of the message, or the version that is put */
    unsigned floor;  /* the oldest value that it may read; what a compare-and-swap expects */
    unsigned messages_before, puts_before, failed_flushes_before;
    bool is_to_dead_peer;
};

struct side *model_other(const struct side *side);

/* Before the call. False if it cannot be made now, as when the last put has not arrived. */
bool model_begin(struct op *op);

/* The call returned @status. */
void model_return(const struct op *op, int status);

/* Whether the call that has just returned timed out before its rank was connected. */
bool model_did_nothing(const struct op *op, int status);

/* The outcome of an accepted operation. @data is what it read, or NULL if that is not known. */
void model_finish(const struct op *op, int status, const void *data, size_t len);

/* Events. */
void model_message(struct side *side, const void *data, size_t len);
void model_notified(struct side *side, uint64_t put);
void model_ended(struct side *side, int status);

/* A graceful close gave close_status, and no more events will come. */
void model_closed(struct side *side);

/* Take the right to write a cell's next version, and give that; or 0. */
unsigned model_cell_claim(int rank, unsigned cell);

/* @data was read from a cell, after version @floor had arrived. */
void model_cell_read(int rank, unsigned cell, unsigned floor, const uint8_t *data, size_t len);

/* Whether the library cannot have finished @op. */
bool model_must_be_open(const struct op *op);

/* After every rank has ended: compare what the closes said with what arrived. */
void model_check_closes(void);

#endif
