/*
 * What travels in a SEND: an 8-byte head, then the body. All is little-endian.
 *
 *   type (1)  the receiver's id for the link (3)  sequence number (4)  body
 *
 * A message that fits one of the peer's buffers is one frame. A larger one waits at its sender:
 *
 *   both registered                      otherwise
 *   ANNOUNCE(length, keys) -->           ANNOUNCE(length) -->
 *        <-- RDMA reads, striped                        <-- PULL
 *        <-- TAKEN                       DATA, DATA, ... -->
 *
 * Each key works on one link only; see remote_access.h. A receiver whose links have changed since
 * the announcement pulls instead.
 *
 * Two counts hold a sender back. A credit stands for one posted buffer, and returns whenever the
 * receiver polls, so that control frames always flow. The window counts the bytes of a stream that
 * the receiving program has not consumed. Both travel as running totals, which are safe to repeat.
 */
#ifndef VBI_FRAME_H
#define VBI_FRAME_H

#include <stdbool.h>

/* Users' messages never meet those of the library's own collective operations. */
enum {
    VBI_USER_STREAM,
    VBI_PRIVATE_STREAM,
    VBI_STREAMS
};

enum vbi_frame_type {
    /* Numbered, and each costs a credit. The stream is added to MESSAGE, ANNOUNCE, PART and DATA.
     */
    VBI_MESSAGE = 0,  /* the message */
    VBI_ANNOUNCE = 2, /* length (8), then perhaps address (8) and pairs of link (4) and rkey (4) */
    VBI_PART = 4,     /* bytes left of a message (4), then the next of them; see parts.h */
    VBI_NOTIFY = 6,   /* value (8) */
    VBI_DATA,         /* the next piece of the stream's oldest pulled message */
    VBI_PULL = 9,     /* the announcement's sequence number (4) */
    VBI_TAKEN,        /* the same */
    VBI_DECLINED,     /* the same */
    VBI_WINDOW,       /* bytes consumed (4) of each stream */
    VBI_ABORT,        /* empty: in place of a frame of the user's stream, which has failed */
    /* These three move no data, and deadlock.h does not count them. */
    VBI_ALERT,          /* VBI_ALERT_BYTES for the peer's group, which pass the queued messages */
    VBI_DEADLOCK_PROBE, /* see deadlock.h */
    VBI_DEADLOCK_ACK,   /* as WINDOW: the peer may send its next probe */
    /* Numbered, and lands in a reserved buffer. */
    VBI_FIN, /* the next sequence number that its sender expected (4) */
    /* Not numbered, and land in reserved buffers. */
    VBI_CREDIT, /* as WINDOW, then buffers freed (4) of each lane */
    VBI_HALTED, /* its sender has stopped all earlier links; the first one's XRC target (4) */
    VBI_RESUME, /* as FIN, as WINDOW, then of the user's stream: arrived (4), has failed (4) */
    VBI_OPEN,   /* empty: on iWARP the dialling side must send first */
    VBI_FRAME_TYPES
};

enum {
    VBI_FRAME_HEAD = 8,
    VBI_FRAME_CHARGE = 128, /* what a message costs of the window besides its bytes */
    VBI_ALERT_BYTES = 48,
    VBI_DEADLOCK_PROBE_BYTES = 53,
    VBI_ONCE_FRAMES = 4, /* FIN, HALTED, RESUME and OPEN */
};

static inline bool vbi_frame_is_idle(unsigned type)
{
    return type >= VBI_ALERT && type <= VBI_DEADLOCK_ACK;
}

#endif
