/*
 * The tagged receives and messages that wait for each other. An endpoint has one such queue, and a
 * group one more, which holds its receives from any rank and the messages of all its endpoints.
 *
 * Receives are indexed by mask and tag, so a message costs one lookup for each mask that waiting
 * receives have. Messages are indexed under each mask with which a receive has had to look past the
 * oldest of them, so a receive costs one lookup. Neither depends on how many wait.
 */
#pragma once

#include "base/map.h"
#include "protocol/tag_index.h"

struct vbi_conn;
struct vbi_msg;

struct vbi_tag_queue {
    struct vbi_list receives;        /* vbi_tag_receive */
    struct vbi_list messages;        /* vbi_tag_place, oldest first */
    struct vbi_list receive_indexes; /* vbi_tag_index */
    struct vbi_list message_indexes;
    uint64_t receive_count, message_count;
    uint64_t searches; /* of the messages */
    uint64_t secret[2];
};

struct vbi_tag_receive {
    struct vbi_node node;
    struct vbi_tag_link link;
    struct vbi_tag_queue *queue;
    uint64_t order;
};

/* A message's place in one queue. */
struct vbi_tag_place {
    struct vbi_node node;
    struct vbi_tag_message *message;
    struct vbi_tag_queue *queue;   /* NULL if it is in none */
    struct vbi_tag_entry *entries; /* one in each index */
};

struct vbi_tag_message {
    struct vbi_msg *msg;
    uint64_t tag, order;
    uint64_t rts_key;         /* 0 unless it came as an RTS */
    struct vbi_node rts_node; /* while its bytes are at the sender */
    struct vbi_tag_place own, in_group;
};

/* Receives that are added later must have a higher @order. Returns 0 or a negative code. */
int vbi_tag_receive_add(struct vbi_tag_queue *queue, struct vbi_tag_receive *receive, uint64_t tag,
                        uint64_t ignore, uint64_t order);
void vbi_tag_receive_remove(struct vbi_tag_receive *receive);

/* The earliest of @best, which may be NULL, and the receives of @queue that match @tag. */
struct vbi_tag_receive *vbi_tag_receive_find(const struct vbi_tag_queue *queue, uint64_t tag,
                                             struct vbi_tag_receive *best);

/* @place is one of @message's two. Removing takes it out of both queues. */
void vbi_tag_message_add(struct vbi_tag_queue *queue, struct vbi_tag_message *message,
                         struct vbi_tag_place *place);
void vbi_tag_message_remove(struct vbi_tag_message *message);

/* The earliest message that matches, or NULL. */
struct vbi_tag_message *vbi_tag_message_find(struct vbi_tag_queue *queue, uint64_t tag,
                                             uint64_t ignore);

/* What a group and its connections share. */
struct vbi_tag_group {
    struct vbi_tag_queue queue;
    uint64_t order;
    unsigned refs;
    int own_rank;
    unsigned gone;         /* other ranks that can deliver no more */
    struct vbi_conn *home; /* the own rank's, from the first receive until it closes */
    /* Called while receives wait, in `home`'s turn: one has been posted, or a rank has gone. */
    void (*review)(struct vbi_tag_group *group);
    bool has_matched; /* since `review` cleared this */
    int dialled;      /* by `review`: so many of the ranks after the own */
    int64_t dial_at;

    /* Each vbi_conn is in one of these. */
    struct vbi_list crowded; /* its window may be full */
    struct vbi_list lost;    /* no receive has been told of its failure */
    struct vbi_list others;
};

/* The caller holds the first reference. */
int vbi_tag_group_create(int own_rank, struct vbi_tag_group **group);
void vbi_tag_group_drop(struct vbi_tag_group *group); /* NULL does nothing */

/* A connection's part. */
struct vbi_conn_tags {
    bool is_used, has_ended;
    bool has_own_share; /* of intake: the peer is a rank, or the program has asked for its tags */
    struct vbi_tag_queue queue;
    uint64_t order;  /* numbers receives and messages, unless the group does */
    uint64_t gap_at; /* the first message whose receive failed part way, or UINT64_MAX */
    struct vbi_tag_group *group;
    struct vbi_node group_node;
    struct vbi_list in_window, taken_in; /* vbi_msg: each queued one is in one of these */
    struct vbi_list large;               /* vbi_tag_message: those that are an RTS */
    struct vbi_map by_rts;               /* vbi_tag_message: those that came as one */
    int64_t stalled_since;               /* 0 unless receives wait, and the peer may not send */
    uint64_t stalled_at;                 /* changes when one of its messages is received */
};

void vbi_conn_tags_init(struct vbi_conn_tags *tags);
void vbi_conn_tags_free(struct vbi_conn_tags *tags);

static inline bool vbi_tags_are_awaited(const struct vbi_conn_tags *tags)
{
    return !vbi_list_empty(&tags->queue.receives) ||
           (tags->group && !vbi_list_empty(&tags->group->queue.receives));
}
