/* Where a membership lives: the group's address, and the port and address to join it from. */
#ifndef VBI_PLACE_H
#define VBI_PLACE_H

#include "discover/discover.h"
#include "transport/domain.h"

union vbi_cm_address {
    union vbi_sockaddr ip;
    struct sockaddr_ib ib;
};

struct vbi_place {
    union vbi_cm_address group, local; /* ready for rdma_cm */
    bool is_infiniband, is_ipoib;
    struct vbi_device *device;
    uint8_t port;
    uint16_t pkey_index;
    uint32_t mtu;
    char name[VBI_TEXT_MAX + 32]; /* for messages */

    /* Every GID that a packet from this host may carry. */
    uint8_t (*host_gids)[16];
    size_t host_gid_count;
};

/*
 * Read @group, and choose the first port of @domain that suits it and both @selectors. Free the
 * place after a failure too.
 */
int vbi_place_find(struct vbi_domain *domain, const char *group, const char *const selectors[2],
                   bool is_ipoib, struct vbi_place *place);
void vbi_place_free(struct vbi_place *place);

void vbi_place_set_mgid(struct vbi_place *place, const uint8_t mgid[16]);

bool vbi_place_is_own_host(const struct vbi_place *place, const uint8_t gid[16]);

#endif
