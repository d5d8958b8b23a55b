/*
 * `verbena run --capture`. Processes send their frames to a socket of that run, which alone writes
 * the file, so one that dies cannot leave half a packet in it. The run sorts them by time.
 *
 * These calls work in any thread, keep errno and no descriptor, and are no cancellation points.
 */
#ifndef FABRIC_PACKET_CAPTURE_H
#define FABRIC_PACKET_CAPTURE_H

#include "base/thread.h"
#include "model/process.h"
#include "packet/frame.h"
#include "packet/iwarp.h"

/* Whether this process belongs to a run with --capture, whose file has not ended. */
extern atomic_bool capture_is_on;

/* Whether packets between this process and the member @peer, which may be 0, are to be added. */
static inline bool capture_wants(model_id peer)
{
    return capture_is_on || model_is_captured(peer);
}

/* Packets that have one time. A zeroed batch is empty. */
struct capture_batch {
    model_id peer; /* the member at the other end, whose run may capture too; or 0 */
    bool is_only_for_peer;
    uint64_t time_ns;    /* from monotonic_ns(); if 0, the time of the first packet added */
    const char *comment; /* for Wireshark to show with the packets added next; or NULL */
    struct capture_message *message;
};

/* Add a packet. Its payload must be given. */
void capture_add(struct capture_batch *batch, const struct frame_route *route,
                 const struct packet *packet);

/* Add the @size bytes of a real RoCE v2 datagram, which end with its ICRC. */
void capture_add_datagram(struct capture_batch *batch, const struct frame_route *route,
                          const uint8_t *bytes, size_t size);

/* Add a segment of iWARP's TCP, which the capture's writer numbers; or one that holds an FPDU. */
void capture_add_tcp(struct capture_batch *batch, const struct frame_route *route, uint8_t flags,
                     const uint8_t *bytes, size_t size);
void capture_add_fpdu(struct capture_batch *batch, const struct frame_route *route,
                      const struct fpdu *fpdu);

/* Send the rest, and leave the batch empty. It waits if the file is being written too slowly. */
void capture_flush(struct capture_batch *batch);

/*
 * Any process on a wire's address may read a management datagram, and only then learns whose it is.
 * It offers the datagram, which must stay in place, and the first claim puts it in the capture of
 * @owner's run. Only the thread that reads the socket calls these.
 */
void capture_offer(const struct frame_route *route, const uint8_t *bytes, size_t size);
void capture_claim(model_id owner);

/* What the socket receives: records, each followed by its frame and comment, with no padding. */

enum {
    CAPTURE_MESSAGE_BYTES = 64 * 1024,
    CAPTURE_MAX_COMMENT_BYTES = 256
};

struct capture_record {
    uint16_t frame_bytes, comment_bytes;
    bool is_infiniband, is_tcp;
};

struct capture_message {
    uint64_t time_ns;
    uint32_t size; /* of the records */
    uint8_t records[];
};

#endif
