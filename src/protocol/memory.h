/*
 * Users' registered memory, and the keys with which peers reach it.
 *
 * A key:  version (1)  rights and flags (1)  cards (1)  log2 of the parts' size, or zero (1)
 *         domain (8)  base (8)  length (8)  the region's number in its domain (8)
 *         its secret (8); see transport/key_table.h. Device memory has a bit for each far card
 *         one rkey (4) for each card
 *         if the region has a table of rkeys: a bit for each card that needs it (4), its address
 * (8)
 */
#pragma once

#include "base/error.h"
#include "base/wire.h"
#include "transport/user_region.h"

#include <verbena/memory.h>

enum {
    VBI_KEY_AT_VERSION = 0,
    VBI_KEY_AT_RIGHTS = 1,
    VBI_KEY_AT_CARDS = 2,
    VBI_KEY_AT_PART_SHIFT = 3,
    VBI_KEY_AT_DOMAIN = 4,
    VBI_KEY_AT_BASE = 12,
    VBI_KEY_AT_LENGTH = 20,
    VBI_KEY_AT_NUMBER = 28,
    VBI_KEY_AT_SECRET = 36,
    VBI_KEY_HEAD = 44,
    VBI_KEY_TAIL = 12,
    /* In place of the card that serves a region's atomics. */
    VBI_CARD_OF_FREED_REGION = 0xff,
    VBI_CARDS_CONFLICT = 0xfe, /* it overlaps regions that different cards serve */
};

struct vb_mem {
    struct vbi_node node;
    struct vbi_region region; /* with the rights that were asked for, and never more */
    struct vbi_device_memory *device_memory; /* NULL for the host's */
    struct vbi_user_region pinned;
    struct vbi_key_entry entry;
    atomic_uint users; /* operations under way that name it */
    uint32_t rights;
    bool keeps_bytes; /* VB_MEM_KEEP */
    uint64_t number;
    int atomic_card; /* -1 until a peer has claimed one; guarded by the domain's lock */
    uint8_t key[VBI_KEY_HEAD + 4 * VBI_DEVICES_MAX + VBI_KEY_TAIL];
};

/* Where a peer lists the rkeys of a region; see transport/user_region.h. */
struct vbi_rkey_table {
    uint64_t address, region;
    uint64_t first_part, part_count;
    uint8_t
        part_shift; /* the byte at A is in part (A >> part_shift) - first_part; 0 for one part */
};

/* A place in a peer's memory. */
struct vbi_remote {
    uint64_t address;
    uint64_t secret;         /* 0 in a rendezvous */
    uint32_t indirect_cards; /* for these, by_card has the rkey of the table */
    uint32_t far_cards;      /* of device memory; see nearness.h */
    uint8_t key_count;
    bool is_on_device;           /* as its key says */
    bool is_relaxed;             /* writes to it may pass each other */
    struct vbi_rkey_table table; /* set only if there are indirect cards */
    union {
        uint32_t by_card[VBI_DEVICES_MAX]; /* from a key */
        struct vbi_link_key {
            uint32_t link, rkey;
        } by_link[VBI_DEVICES_MAX / 2]; /* from an RTS or a CTS */
    };
};

/* Whose memory a key names. */
struct vbi_key_owner {
    uint64_t domain, region;
};

/* Register @len bytes at @base, or allocate them if it is NULL. */
int vbi_mem_create(struct vbi_domain *domain, void *base, size_t len, uint32_t flags, vb_mem **mem);

/* Once it is in the domain's index, the caller has each connection check its buffers. */
int vbi_mem_create_on_device(struct vbi_domain *domain, const struct vbi_device_range *range,
                             uint32_t rights, vb_mem **mem);

/* For a region that is no longer listed in its domain. */
void vbi_mem_destroy(vb_mem *mem);

static inline bool vbi_mem_is_read_only(const vb_mem *mem)
{
    return mem->region.access & VBI_ACCESS_READ_ONLY;
}

VBI_COLD int vbi_mem_fail_read_only(const void *buf);

/* Refuse a buffer that is to be written, if it is in @mem and that is read-only. @mem may be NULL.
 */
static inline int vbi_mem_check_writable(const vb_mem *mem, const void *buf, size_t len)
{
    return mem && vbi_mem_is_read_only(mem) && vbi_region_overlaps(&mem->region, buf, len)
               ? vbi_mem_fail_read_only(buf)
               : 0;
}

/* The last user frees the regions and closes the devices. NULL does nothing. */
void vbi_domain_drop(struct vbi_domain *domain);

/* Whether any region is open to peers that hold its key. */
bool vbi_domain_grants_rights(struct vbi_domain *domain);

/*
 * A card is atomic only against itself, so one card serves all of a region's atomics: the first
 * that a peer proposes. Gives that card, for the region with this @number. From any thread.
 */
uint8_t vbi_mem_claim_atomics(struct vbi_domain *domain, uint64_t number, uint8_t proposed);

/* The length of the region, for a key that vbi_key_locate() has accepted. */
uint64_t vbi_key_region_len(const void *key);

static inline uint64_t vbi_key_secret(const uint8_t *key)
{
    return VBI_MAX(vbi_load64(key + VBI_KEY_AT_SECRET), 1); /* 0 would name a window. */
}

/* Check that @key grants @right to @len bytes at @offset, and say where they are and whose. */
int vbi_key_locate(const void *key, uint32_t right, uint64_t offset, uint64_t len,
                   struct vbi_remote *remote, struct vbi_key_owner *owner);
