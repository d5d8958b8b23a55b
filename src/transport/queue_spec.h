/*
 * Receive queues in Open MPI's notation: queues by colons, fields by commas.
 *
 *   P,size,num[,low[,win[,rsv]]]                  buffers for each peer
 *   S,size,num[,low[,sd_max[,init[,limit]]]]      buffers that all peers share
 *   X,...                                         as S, reached through XRC
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    VBI_QUEUES_MAX = 8,
    VBI_QUEUE_SIZE_MIN = 64, /* every control frame fits */
    VBI_QUEUE_SIZE_MAX = 1 << 24,
    VBI_QUEUE_NUM_MAX = 1 << 16,
    VBI_QUEUES_TEXT_MAX = VBI_QUEUES_MAX * 48,
};

struct vbi_queue_spec {
    char kind;        /* 'P', 'S' or 'X' */
    uint32_t size;    /* the largest message that a buffer holds */
    uint32_t num;     /* buffers */
    uint32_t low;     /* repost when no more than this many are posted */
    uint32_t credits; /* frames that one peer may have under way: num or sd_max */
    uint32_t win;     /* credits gathered before they are returned */
    uint32_t rsv;     /* buffers set aside for frames that return credits */
    uint32_t max_num; /* unless 0, an S queue grows to this many if its peers run it low */
};

struct vbi_queues {
    unsigned count;
    uint32_t max_eager; /* a message up to this long is sent at once, if need be in fragments */
    struct vbi_queue_spec at[VBI_QUEUES_MAX];
};

int vbi_queues_parse(const char *text, struct vbi_queues *queues);
const char *vbi_queues_text(const struct vbi_queues *queues, char text[VBI_QUEUES_TEXT_MAX]);

/* Shared queues of @kind, 'S' or 'X', that pin about @budget bytes or fewer. */
void vbi_queues_default_shared(struct vbi_queues *queues, char kind, size_t budget);

/* A queue for one more peer, when @room bytes may still be pinned. */
void vbi_queues_default_private(struct vbi_queues *queues, size_t room);

/* Turn a shared queue into one for a single peer, with the same credits. */
void vbi_queue_make_private(struct vbi_queue_spec *queue);
