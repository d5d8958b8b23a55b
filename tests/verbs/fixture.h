/*
 * Raw verbs for tests, on the first device of whatever provides them. Everything made through these
 * helpers is destroyed, and must be destroyed without error, when the test ends.
 */
#ifndef TESTS_VERBS_FIXTURE_H
#define TESTS_VERBS_FIXTURE_H

#include "harness/harness.h"

#include <infiniband/verbs.h>

#define AWAIT(condition)                              \
    for (uint64_t since_ms = now_ms(); !(condition);) \
    CHECK(keep_waiting(since_ms) && #condition)

enum {
    BUFFER_BYTES = 1 << 16,
    DEPTH = 16,
    GRH = 40,
    QKEY = 0x1234,
    FIRST_PSN = 0xfffffe, /* so that every test crosses the wrap */
    ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                 IBV_ACCESS_REMOTE_ATOMIC
};

struct device {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_port_attr port;
    struct ibv_ah_attr address; /* its own, or that of tests/wire/mirror.c, which leads back here */
};

/* What a peer needs in order to connect. It may be copied to another process. */
struct peer_info {
    struct ibv_ah_attr address;
    uint32_t qpn, rkey;
    uint64_t buffer;
};

struct end {
    struct device *device;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    struct ibv_ah *ah;
    uint8_t *buffer;
    struct ibv_qp_attr attr; /* what end_connect() will set; a test may change it first */
    struct peer_info peer;
};

/* Zero means the default, in every field. */
struct end_options {
    enum ibv_qp_type type; /* RC */
    struct device *device;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    struct ibv_xrcd *xrcd;
    unsigned depth, cq_depth, create_flags;
    uint64_t operations; /* for ibv_wr_*() */
    size_t bytes;
    bool in_file, with_channel;
};

struct pair {
    struct end *a, *b;
};

/* Destroy everything now. */
void fixture_clear(void);

/* Forget the parent's objects, in the child of a fork. */
void fixture_forget(void);

/* fixture_keep() has @object destroyed when the test ends. fixture_destroy() does so now. */
enum object_kind {
    OBJECT_MEMORY,
    OBJECT_CONTEXT,
    OBJECT_PD,
    OBJECT_MR,
    OBJECT_MW,
    OBJECT_CHANNEL,
    OBJECT_CQ,
    OBJECT_SRQ,
    OBJECT_QP,
    OBJECT_AH,
    OBJECT_XRCD
};
void *fixture_keep(enum object_kind kind, void *object);
void fixture_destroy(void *object);

uint64_t now_ms(void);

/* Sleep briefly. Returns false once the wait that began at @since_ms has timed out. */
bool keep_waiting(uint64_t since_ms);

/* The kernel's driver differs from a card, and so from the fabric; see docs/fabric-device.md. */
bool on_rxe(void);

/* The device of this index, opened once in each test. */
struct device *device_open(unsigned index);
struct ibv_mr *register_mr(struct device *device, void *memory, size_t bytes, unsigned access);
struct ibv_srq *create_srq(struct device *device, unsigned depth);

struct end *end_create(struct end_options options);
struct peer_info end_info(const struct end *end);

/* Try to move to one of INIT, RTR and RTS, with its usual mask less @without. */
int end_move(struct end *end, enum ibv_qp_state state, int without);

/* Store the peer in the end's attributes; end_start() then goes to RTS. end_connect() does both. */
void end_set_peer(struct end *end, struct peer_info peer);
void end_start(struct end *end);
void end_connect(struct end *end, struct peer_info peer);

void end_set_state(struct end *end, enum ibv_qp_state state);
enum ibv_qp_state end_state(struct end *end);

/* Create two ends that are each other's peer; move both to RTS; or do both. */
struct pair pair_create(struct end_options options);
struct pair pair_start(struct pair pair);
struct pair pair_connect(struct end_options options);

/* A signalled request with one SGE at the start of the buffer, aimed at the start of the peer's. */
struct work {
    struct ibv_send_wr wr;
    struct ibv_sge sge;
};
struct work work_for(struct end *end, enum ibv_wr_opcode opcode, uint32_t length);
int try_post(struct end *end, struct work work);
void post(struct end *end, enum ibv_wr_opcode opcode, uint32_t length);

/* Post, and return the status of the next completion. */
enum ibv_wc_status post_and_poll(struct end *end, struct work work);

/* The receive's wr_id is @offset. It goes to the SRQ if the end has one. */
int try_receive(struct end *end, size_t offset, uint32_t length);
void receive(struct end *end, size_t offset, uint32_t length);

struct ibv_wc next_completion(struct ibv_cq *cq);
#define expect(end, status) (HERE(), expect_completion(end, status))
struct ibv_wc expect_completion(struct end *end, enum ibv_wc_status status);
bool is_empty(struct ibv_cq *cq);

/* Send @length patterned bytes, and check every byte and both completions. */
void exchange(struct end *from, struct end *to, uint32_t length);

/* On a wire, unreliable messages complete before they arrive. Wait until those sent so far have. */
void await_arrivals(void);

/* Wait for an event of this type, passing over others. It has been acknowledged. */
struct ibv_async_event await_event(struct device *device, enum ibv_event_type type);
bool is_readable(int fd, int timeout_ms);

void fill(uint8_t *bytes, size_t length, unsigned seed);
bool is_filled(const uint8_t *bytes, size_t length, unsigned seed);

#endif
