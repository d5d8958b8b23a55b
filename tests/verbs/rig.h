/*
 * Raw verbs for tests, on the first device of whatever provides them. Everything made through these
 * helpers is destroyed, and must be destroyed without error, when the test ends.
 */
#ifndef TESTS_VERBS_RIG_H
#define TESTS_VERBS_RIG_H

#include "harness/harness.h"

#include <infiniband/verbs.h>

#define AWAIT(condition)                                  \
    for (uint64_t since_ms = rig_now_ms(); !(condition);) \
    CHECK(rig_pause(since_ms) && #condition)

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
    struct ibv_ah_attr address; /* its own */
};

/* What a peer needs to know. It may be copied to another process. */
struct card {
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
    struct card peer;
};

/* Zero means the default, in every field. */
struct shape {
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
void rig_clear(void);

/* Forget the parent's objects, in the child of a fork. */
void rig_forget(void);

/* Have @object destroyed at the end, or no longer. */
enum thing {
    THING_MEMORY,
    THING_CONTEXT,
    THING_PD,
    THING_MR,
    THING_MW,
    THING_CHANNEL,
    THING_CQ,
    THING_SRQ,
    THING_QP,
    THING_AH,
    THING_XRCD
};
void *rig_keep(enum thing thing, void *object);
void rig_destroy(void *object);

uint64_t rig_now_ms(void);

/* Sleep a little. Returns false once the wait has been hopelessly long. */
bool rig_pause(uint64_t since_ms);

/* The kernel's driver differs from a card, and so from the fabric; see docs/fabric-device.md. */
bool on_rxe(void);

/* The device of this index, opened once in each test. */
struct device *rig_device(unsigned index);
struct ibv_mr *rig_register(struct device *device, void *memory, size_t bytes, unsigned access);
struct ibv_srq *rig_srq(struct device *device, unsigned depth);

struct end *end_create(struct shape shape);
struct card end_card(const struct end *end);

/* Try to move to one of INIT, RTR and RTS, with its usual mask less @without. */
int end_move(struct end *end, enum ibv_qp_state state, int without);

/* Note the peer in the end's attributes; end_start() then goes to RTS. end_connect() does both. */
void end_aim(struct end *end, struct card peer);
void end_start(struct end *end);
void end_connect(struct end *end, struct card peer);

void end_set_state(struct end *end, enum ibv_qp_state state);
enum ibv_qp_state end_state(struct end *end);

/* Two ends that are aimed at each other, and then also started. */
struct pair pair_create(struct shape shape);
struct pair pair_start(struct pair pair);
struct pair pair_connect(struct shape shape);

/* A signalled request with one SGE at the start of the buffer, aimed at the start of the peer's. */
struct work {
    struct ibv_send_wr wr;
    struct ibv_sge sge;
};
struct work work_for(struct end *end, enum ibv_wr_opcode opcode, uint32_t length);
int try_post(struct end *end, struct work work);
void post(struct end *end, enum ibv_wr_opcode opcode, uint32_t length);

/* Post, and return the status of the next completion. */
enum ibv_wc_status outcome(struct end *end, struct work work);

/* The receive's wr_id is @offset. It goes to the SRQ if the end has one. */
int try_receive(struct end *end, size_t offset, uint32_t length);
void receive(struct end *end, size_t offset, uint32_t length);

struct ibv_wc next_completion(struct ibv_cq *cq);
#define expect(end, status) (HERE(), expect_completion(end, status))
struct ibv_wc expect_completion(struct end *end, enum ibv_wc_status status);
bool is_empty(struct ibv_cq *cq);

/* Send @length patterned bytes, and check every byte and both completions. */
void exchange(struct end *from, struct end *to, uint32_t length);

/* Wait for an event of this type, passing over others. It has been acknowledged. */
struct ibv_async_event await_event(struct device *device, enum ibv_event_type type);
bool is_readable(int fd, int timeout_ms);

void fill(uint8_t *bytes, size_t length, unsigned seed);
bool is_filled(const uint8_t *bytes, size_t length, unsigned seed);

#endif
