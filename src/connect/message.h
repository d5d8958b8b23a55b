/*
 * What the private threads say to each other, over a socket or the control channel.
 *
 *   "VRBN"  version (1)  type (1)  features (2)  recipient (8)  body
 *
 * The first five bytes keep their meaning in every version. No feature bit is defined yet, and
 * unknown ones are ignored, as are bytes after the known fields.
 */
#pragma once

#include "discover/peer.h"
#include "transport/offer.h"

enum {
    VBI_WIRE_VERSION = 2,
    VBI_MESSAGE_MAX = 4096,
    VBI_REASON_MAX = 512,
    VBI_SIBLINGS_MAX = 64,
    VBI_MESSAGE_FDS = 3
};

enum vbi_message_type {
    VBI_MSG_REQUEST = 1, /* These seven are the handshake's inputs of the same numbers. */
    VBI_MSG_PENDING,
    VBI_MSG_REPLY,
    VBI_MSG_PROBE,
    VBI_MSG_PROOF,
    VBI_MSG_CONFIRM,
    VBI_MSG_REJECT, /* this rail is over */
    VBI_MSG_BYE,    /* the connection is over */
    VBI_MSG_PING,
    VBI_MSG_PONG,
    VBI_MSG_HANG_UP, /* the socket closes, and the rail carries on */
    VBI_MSG_HELLO,   /* asks a listener for its profile */
    VBI_MSG_PROFILE,
    VBI_MSG_ATTACH, /* this socket is for the data of a tcp link */
    VBI_MSG_TYPES
};

/* Why a rail or a connection is over, which tells the dialler what to do next. */
enum vbi_reason {
    VBI_WHY_DECLINED, /* not this way: try another */
    VBI_WHY_SILENT,   /* nothing came back: try another, and this one later */
    VBI_WHY_BUSY,     /* try again shortly */
    VBI_WHY_XRC_GONE, /* try again with a new XRC send queue pair */
    VBI_WHY_REFUSED,  /* give up: the listener said no */
    VBI_WHY_GONE,     /* give up: nobody is there any more */
    VBI_WHY_CLOSED,   /* give up: the peer closed in good order */
    VBI_REASONS
};

enum {
    VBI_RESUMES = 1,        /* the connection has had a link before */
    VBI_WANTS_PROFILE = 2,  /* in a request */
    VBI_WANTS_RAILS = 4,    /* in a keep-alive */
    VBI_TELLS_EXPECTED = 8, /* in a BYE */
    VBI_RC_CONTROL = 16,    /* in a request: its control channel is an RC queue pair */
    VBI_FORWARDED = 32,     /* in a request: its socket may close while its sender lives */
    /* In a rejection. */
    VBI_IS_SHORT = 16,      /* of descriptors or memory for shm */
    VBI_OTHER_PROCESS = 32, /* the request was meant for another process */
    VBI_MAIN_LOST = 64,     /* the rail was for a main link that the acceptor has lost */
    VBI_PORT_FAILED = 128,  /* the sender's port or card has failed, which may close its channel */
};

/* The fields that each type uses are listed in message.c. */
struct vbi_message {
    uint8_t type, flags;
    uint64_t recipient;          /* the name of its wireup */
    uint64_t session, main_rail; /* main_rail is 0 in the request for one */
    uint64_t token, incarnation, xrc_domain;
    uint32_t attempt, rank;
    uint32_t
        expected; /* in a BYE, the next frame; in a rejection, how many sessions its sender has */
    uint8_t sibling;     /* among the requests of one attempt, which are tried side by side */
    uint64_t first_link; /* in a reply that resumes: the wireup that first connected */
    uint8_t method, service_level, traffic_class, reason;
    uint64_t atomic_region; /* in a keep-alive, unless 0; see keepalive.h */
    uint8_t atomic_card, ports_epoch;
    struct vbi_port_name from, to;
    struct vbi_link_offer link; /* of a probe or a proof, only its address */
    struct vbi_bytes data, profile;
    char text[VBI_REASON_MAX]; /* the sender's name, or its reason */
    uint8_t transports;        /* in a request: its sender's; see transports.h */

    /* These are not among its bytes. */
    uint8_t source[16];       /* where a datagram came from */
    int fds[VBI_MESSAGE_FDS]; /* over a Unix socket, which closes them once they are delivered */
    uint8_t fd_count;
    bool lost_fds; /* this process had no room for some */
};

/* Returns the length, which is at least @pad_to; 0 if it does not fit. */
size_t vbi_message_write(const struct vbi_message *message, size_t pad_to,
                         uint8_t bytes[VBI_MESSAGE_MAX]);

/* @message points into @bytes. VB_EREFUSED means another version; other failures, garbage. */
int vbi_message_read(const uint8_t *bytes, size_t len, struct vbi_message *message);

/* The first five bytes, for rdma_cm's private data too. */
void vbi_write_magic(struct vbi_wire *out);
int vbi_read_magic(struct vbi_wire *in);

void vbi_port_name_wire(struct vbi_wire *wire, struct vbi_port_name *name);
