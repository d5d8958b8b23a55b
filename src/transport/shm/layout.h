/*
 * The memory that the two ends of a link share.
 *
 * Each end makes one segment for what it receives, and each iface one page of doorbells for all its
 * peers. No lock lies in either, and whatever is written becomes valid by one last store. So a peer
 * may die at any instruction.
 *
 * A peer can write to all of it. An end never reads back what it wrote itself, and reads each value
 * of the peer's once, into private memory, before it checks it.
 */
#pragma once

#include "transport/transport.h"

#define VBI_SHM_LINE _Alignas(128) /* Processors fetch cache lines in pairs. */

enum {
    VBI_SHM_VERSION = 1,
    VBI_SHM_LINE_BYTES = 64,
    VBI_SHM_SLOTS = 1024,
    VBI_SHM_SLOT_BYTES = 56,
    VBI_SHM_BODY_MAX = 64 * 1024,
    VBI_SHM_BULK_BYTES = 640 * 1024, /* holds a stream's window, and the room that a wrap wastes */
    VBI_SHM_CELLS = 32,
    VBI_SHM_CELL_BYTES = 32 * 1024,
    VBI_SHM_WINDOWS = 256,
    VBI_SHM_BELL_WORDS = 64,
    VBI_SHM_BELL_BITS = 64 * VBI_SHM_BELL_WORDS,
};

/* One frame. If it is too long for `bytes`, those hold its head and its body's place in `bulk`. */
struct vbi_shm_slot {
    _Atomic uint64_t stamp; /* the count of frames with this one, its length, and a flag */
    union {
        uint8_t bytes[VBI_SHM_SLOT_BYTES];
        struct {
            uint64_t head;
            _Atomic uint64_t position;
            _Atomic uint32_t filled; /* bytes of its body, while it is VBI_SHM_UNDER_WAY */
        };
    };
};

_Static_assert(sizeof(struct vbi_shm_slot) == VBI_SHM_LINE_BYTES, "a slot is a cache line");

/* What a frame takes of `bulk`. Its body starts a line, after one in which the head may be put. */
static inline uint32_t vbi_shm_bulk_bytes(uint32_t frame_len)
{
    return VBI_SHM_LINE_BYTES + VBI_ROUND_UP(frame_len - VBI_FRAME_HEAD, VBI_SHM_LINE_BYTES);
}

/* The frame is held until so many cells have been done as its entry of `gates` says. */
#define VBI_SHM_GATED ((uint64_t)1 << 63)

/* A frame in the mailbox has this flag if the dialler wrote it. */
#define VBI_SHM_FROM_DIALLER ((uint64_t)1 << 62)

/* Flips a bit of the count while a long frame is being written, for a receiver that waits. */
#define VBI_SHM_UNDER_WAY ((uint32_t)1 << 31)

/* Where a region lies in its owner's arena. Its length is 0 if it is elsewhere. */
struct vbi_shm_extent {
    uint64_t offset, address, len;
};

/* What a requester may do to a region by itself, for as long as the owner's epoch is this one. */
struct vbi_shm_grant {
    struct vbi_shm_extent extent;
    uint64_t address, len;
    uint32_t epoch, access;
};

/* One put, get or atomic, or a part of one, for the segment's owner to do. */
struct vbi_shm_cell {
    VBI_SHM_LINE _Atomic uint32_t asked; /* the count of requests with this one, like the next */
    struct vbi_shm_question {
        uint64_t secret, address, operand, desired;
        uint32_t len, opcode;
        uint32_t rkey; /* of a window, if `secret` is 0 */
    } question;
    _Alignas(64) _Atomic uint32_t answered;
    uint32_t failure; /* enum vbi_failure */
    uint64_t old;
    struct vbi_shm_grant grant;
};

/* The bytes of a large message, which the peer may read while `rkey` is set. */
struct vbi_shm_window {
    _Alignas(64) _Atomic uint32_t rkey;
    struct vbi_shm_view {
        uint64_t address, len;
        struct vbi_shm_extent extent;
    } view;
};

/* The state of an end. */
enum {
    VBI_SHM_POLLS = 1, /* It looks at this link in every poll, so no doorbell is needed. */
    VBI_SHM_WANTS_ROOM = 2,
    VBI_SHM_STOPPED = 4,
};

struct vbi_shm_segment {
    /* Written by its owner, and seldom. */
    VBI_SHM_LINE _Atomic uint32_t state;
    _Atomic uint32_t epoch; /* changes when grants end */
    uint64_t nonce;         /* by which the peer tries process_vm_readv() */

    VBI_SHM_LINE _Atomic uint64_t bulk_freed; /* the position up to which the owner has read */
    VBI_SHM_LINE _Atomic uint32_t is_writing; /* The owner is writing to the peer's regions. */

    /*
     * In the dialler's segment, for both directions. It is the turn of the end that last received
     * here. Its stamp has the count of the frames in slots that come before it.
     */
    VBI_SHM_LINE struct vbi_shm_slot mailbox;
    VBI_SHM_LINE struct vbi_shm_slot slots[VBI_SHM_SLOTS];
    _Atomic uint32_t gates[VBI_SHM_SLOTS];
    struct vbi_shm_cell cells[VBI_SHM_CELLS];
    struct vbi_shm_window windows[VBI_SHM_WINDOWS]; /* onto the owner's memory */
    VBI_SHM_LINE uint8_t bulk[VBI_SHM_BULK_BYTES];
    uint8_t cell_bytes[VBI_SHM_CELLS][VBI_SHM_CELL_BYTES];
};

enum vbi_shm_bell {
    VBI_SHM_NEWS, /* for the data path: frames, answers, room, or a stop */
    VBI_SHM_REQUESTS,
    VBI_SHM_BELLS
};

/* What the responder thread does. The bits above these count its changes. */
enum {
    VBI_SHM_AWAKE,
    VBI_SHM_NAPPING, /* The program's polls answer requests, and the thread looks now and then. */
    VBI_SHM_ASLEEP,
    VBI_SHM_RESPONDER_STATES = 4
};

/* A link rings by setting the bit of its id in `words`, and then that word's bit in `summary`. */
struct vbi_shm_doorbells {
    VBI_SHM_LINE _Atomic uint32_t life; /* a robust futex, so the kernel marks the owner's death */
    VBI_SHM_LINE _Atomic uint32_t sleeps; /* odd while the data path waits for its eventfd */
    _Atomic uint32_t responder;
    _Atomic uint32_t kicks;                 /* the futex on which the responder thread waits */
    VBI_SHM_LINE _Atomic int64_t polled_at; /* while it has windows open; 0 when it sleeps */
    _Atomic int32_t polled_on;              /* which processor */
    VBI_SHM_LINE _Atomic uint64_t summary[VBI_SHM_BELLS];
    VBI_SHM_LINE _Atomic uint64_t words[VBI_SHM_BELLS][VBI_SHM_BELL_WORDS];
};

/*
 * Two ends in one process see a segment at two addresses, so ThreadSanitizer misses the order that
 * it gives. These go before each release and after each acquire.
 */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define vbi_shm_note_release() __tsan_release(&environ)
#define vbi_shm_note_acquire() __tsan_acquire(&environ)
#else
#define vbi_shm_note_release() ((void)0)
#define vbi_shm_note_acquire() ((void)0)
#endif

#define VBI_SHM_LOAD(place) atomic_load_explicit(&(place), memory_order_acquire)
#define VBI_SHM_STORE(place, value) \
    (vbi_shm_note_release(), atomic_store_explicit(&(place), value, memory_order_release))

/* Copy a record of the peer's, so that the compiler cannot read a field of it a second time. */
#define VBI_SHM_SNAPSHOT(copy, shared) \
    ((copy) = (shared), atomic_signal_fence(memory_order_seq_cst))

static inline void vbi_shm_fence(memory_order order)
{
#ifdef __SANITIZE_THREAD__ /* which has no fences */
    (void)order;
    __asm__ volatile("" ::: "memory");
#else
    atomic_thread_fence(order);
#endif
}
