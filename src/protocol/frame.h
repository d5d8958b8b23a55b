/*
 * What travels on a lane: an 8-byte head, then the body. All is little-endian.
 *
 *   type and flags (1)  the receiver's id for the link (3)  sequence number (4)  body
 *
 * A message that fits one of the peer's buffers is sent eagerly. rendezvous.h has the larger ones.
 *
 * Two counts hold a sender back. A credit stands for one posted buffer, and returns whenever the
 * receiver polls, so that control frames always flow. The window counts the bytes of a stream that
 * the receiving program has not consumed. Both travel as running totals, which are safe to repeat.
 */
#pragma once

#include <stdbool.h>

/* Users' messages never meet those of the library's own collective operations. */
enum {
    VBI_USER_STREAM,
    VBI_PRIVATE_STREAM,
    VBI_STREAMS
};

/* The groups are in this order so that a comparison tells them apart. */
enum vbi_frame_type {
    /* These show the peer's program that earlier puts have landed, so they never overtake one. */
    VBI_EAGER,    /* the message */
    VBI_FRAGMENT, /* as DATA, of an eager message that cannot go whole; see eager.h */
    VBI_NOTIFY,   /* value (8) */
    VBI_RTS,      /* length (7), flags (1), then perhaps keys; see remote_access.h */

    VBI_DATA, /* the RTS's sequence number (4), bytes left of the range (7), padding's length
                    (1), the padding, the next of those bytes */
    VBI_CTS,  /* the RTS's sequence number (4), the range's length (7), flags (1), perhaps keys */
    VBI_FIN,  /* the RTS's sequence number (4) */
    VBI_DECLINE, /* the same */
    VBI_RECALL,  /* the same, from the sender; see recall.h */
    VBI_WINDOW,  /* bytes consumed (4) of each stream */
    VBI_ABORT,   /* empty: in place of a frame of the user's stream, which has failed */

    /* These move no data, and deadlock.h does not count them. */
    VBI_ALERT,          /* VBI_ALERT_BYTES for the peer's group, which pass the queued messages */
    VBI_DEADLOCK_PROBE, /* see deadlock.c */
    VBI_DEADLOCK_ACK,   /* as WINDOW: the peer may send its next probe */

    /* From here on they cost no credit, and land in reserved buffers. */
    VBI_CLOSE, /* the next sequence number that its sender expected (4) */

    /* From here on they have no sequence number, and concern only their own link. */
    VBI_CREDIT, /* as WINDOW, then buffers freed (4) of each lane */
    VBI_HALTED, /* its sender has stopped all earlier links; the first one's origin (4) */
    VBI_RESUME, /* as CLOSE, as WINDOW, then of the user's stream: arrived (4), has failed (4) */
    VBI_FRAME_TYPES
};

enum {
    VBI_TYPE_MASK = 0x1f,
    VBI_STREAM_SHIFT = 5, /* EAGER, FRAGMENT and RTS name their stream in this bit */
    VBI_HAS_TAG = 0x40, /* Those three, in the user's stream: the tag (8) comes before the body. */
    /* The bit above it is refused. */
};

enum {
    VBI_FRAME_CHARGE = 128, /* what a message costs of the window besides its bytes */
    VBI_FRAGMENT_HEADER = 12,
    VBI_TAG_BYTES = 8,
    VBI_LENGTH_BYTES = 7, /* in an RTS or a CTS */
    VBI_ALERT_BYTES = 48,
    VBI_DEADLOCK_PROBE_BYTES = 53,
};

enum {
    VBI_IS_REGISTERED = 1, /* the flags of an RTS */
    VBI_TAKES_SLICES = 2,
    VBI_IS_SLICE = 1,      /* that of a CTS */
    VBI_HAS_FAR_CARDS = 4, /* of both: a bit for each (4) follows; see nearness.h */
};

static inline bool vbi_frame_reveals_puts(unsigned type)
{
    return type <= VBI_RTS || type == VBI_CLOSE;
}

static inline bool vbi_frame_is_idle(unsigned type)
{
    return type >= VBI_ALERT && type <= VBI_DEADLOCK_ACK;
}
