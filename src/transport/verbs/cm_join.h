/*
 * The network's side of a multicast membership, through rdma_cm: the subnet manager's record on
 * InfiniBand, and IGMP on RoCE. Attaching a queue pair alone would route nothing to it.
 */
#pragma once

#include "discover/query.h"
#include "transport/transport.h"

#include <sys/socket.h>

struct vbi_join {
    /* The caller sets these. */
    struct sockaddr_storage group, local; /* an IP address, or a GID */
    struct vbi_device *device;
    const char *name; /* for messages */
    bool is_send_only, is_ipoib;

    /* How to reach the group. The caller sets the port, and each grant the rest. */
    struct vbi_grant {
        struct vbi_path path;
        uint32_t qpn, qkey;
    } grant;

    int fd; /* readable when there is news */
    struct vbi_query cm;
    struct sockaddr_storage asked; /* rdma_cm knows a join by its address; unset if there is none */
};

enum vbi_join_news {
    VBI_GRANT_AWAITED,
    VBI_GRANT_GIVEN,
    VBI_GRANT_LAPSED, /* refused or forgotten, as vb_error() says; asking again may help */
    VBI_GRANT_VOID,   /* likewise, but for good */
};

/* Set its group to an MGID. */
void vbi_join_set_mgid(struct vbi_join *join, const uint8_t mgid[16]);

/* Join, waiting until @deadline. Close it after a failure too. */
int vbi_join_open(struct vbi_join *join, int64_t deadline);

/* Leave. All zeros is a join with nothing to close. */
void vbi_join_close(struct vbi_join *join);

/* Leave if need be, and ask to join. vbi_join_read() gives the answer. */
int vbi_join_ask(struct vbi_join *join);
enum vbi_join_news vbi_join_read(struct vbi_join *join);

/* Read the GID that packets now carry, which a grant names by its index. */
int vbi_join_source_gid(const struct vbi_join *join, uint8_t gid[16]);
