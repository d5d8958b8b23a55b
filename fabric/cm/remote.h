/*
 * What this process knows of each peer across the wire, and sending MADs to it.
 *
 * A record keeps the last MAD that was sent, to repeat it until it is answered or when the peer
 * repeats itself. It outlives its id for as long as the peer may retransmit, as the kernel's
 * time-wait does, so that a late request is not reported again.
 */
#ifndef FABRIC_CM_REMOTE_H
#define FABRIC_CM_REMOTE_H

#include "cm/messages.h"
#include "packet/mad.h"
#include "udp/final.h"

struct cm_remote {
    uint32_t local_id, remote_id; /* communication ids; the second is 0 until it is known */
    uint32_t qpn;                 /* the peer's, while it is in_bucket */
    uint64_t token;               /* of our id; 0 before and after that */
    struct udp_route route;
    struct mad last;
    bool has_sent, awaits_answer, has_had_mra, has_had_dreq, is_in_bucket;
    unsigned interval_ms;
    uint64_t due_ms, give_up_ms, forget_ms;
    uint64_t sent_ns;  /* when `last` was last sent */
    uint64_t heard_ns; /* when the peer last sent a MAD, or else when this record was made */
    struct final_packet *final;
    LIST_ENTRY(cm_remote) in_bucket, in_waiting;
    TAILQ_ENTRY(cm_remote) in_timewait;
};

/* Prepare to send and receive MADs. */
int cm_start_wire(void);

/* Give the id a record and a communication id, to send a request. */
int cm_open_remote(struct cm_id *id);

/* The same for a request that has arrived, whose `to` this completes. NULL if there is no room. */
struct cm_remote *cm_admit_remote(struct cm_message *request);

/* Both return NULL if there is none. */
struct cm_remote *cm_find_remote(uint32_t local_id);
struct cm_remote *cm_remote_of(const struct cm_id *id);

/* Record the peer's QP number. Returns the record that had it at that address before, or NULL. */
struct cm_remote *cm_note_remote_qpn(struct cm_remote *remote, uint32_t qpn);

void cm_send_remote(const struct cm_message *message);
void cm_send_last(struct cm_remote *remote);
void cm_stop_repeating(struct cm_remote *remote);

/* After a change of the id's state: what to send if this process ends now. It may be NULL. */
void cm_track_remote(const struct cm_id *id, const struct cm_message *farewell);

/* The record has no id any more. If it never had one and has sent nothing, it is freed at once. */
void cm_retire_remote(struct cm_remote *remote);

/*
 * On each tick, for an established id. A peer's last DREQ can be lost, so our REP or RTU is
 * repeated now and then. That is harmless while the peer lives, and brings a REJ or an ICMP error
 * after.
 */
void cm_probe_remote(const struct cm_id *id, uint64_t now_ms);

/* Retransmit and forget what is due. Returns whether to keep ticking. */
bool cm_tick_remotes(uint64_t now_ms);

void cm_remotes_after_fork(void);

#endif
