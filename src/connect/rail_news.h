/* What makes a dialler look for further rails again; see add_rails.h. */
#pragma once

#include "connect/session.h"

enum {
    VBI_FREE_ROUNDS = 4 /* after news; all but the first only if a pair failed in a doubtful way */
};

/* Start a new round now. */
void vbi_rails_renew(struct vbi_session *session);

/* What the keep-alives have found. */
void vbi_rails_on_traffic(struct vbi_session *session);
void vbi_rails_on_peer_epoch(struct vbi_session *session, uint8_t epoch);
