/* What the private thread tells the data path. */
#pragma once

#include "connect/session.h"

enum vbi_notice_kind {
    VBI_NOTICE_REQUEST,     /* a VB_ASK listener has a caller */
    VBI_NOTICE_LINK,        /* connected: adopt it */
    VBI_NOTICE_DISCARD,     /* never connected: free it, once any session has what came on it */
    VBI_NOTICE_LOST,        /* give up the link of this wireup */
    VBI_NOTICE_ATOMIC_CARD, /* the peer has answered a claim */
    VBI_NOTICE_END,         /* the session's `end` says why */
};

struct vbi_notice {
    struct vbi_node node;
    enum vbi_notice_kind kind;
    struct vbi_session *session; /* holds a reference; NULL for a discard */
    struct vbi_link *link;
    uint64_t wireup;
    uint8_t card;
    const struct vbi_device *described_card; /* of a link of the host; see described_rail.h */
    struct vbi_quota *quota; /* that a discard counts against, if a peer began its handshake */
};

/* Takes over @notice. */
void vbi_notice_post(struct vbi_agent *agent, struct vbi_notice *notice, enum vbi_notice_kind kind,
                     struct vbi_session *session);

/* Take the oldest notice, or NULL; and free one. These two take the lock themselves. */
struct vbi_notice *vbi_notice_take(struct vbi_agent *agent);
void vbi_notice_free(struct vbi_agent *agent, struct vbi_notice *notice);
