/*
 * How a snapshot is taken. host.c runs the steps in this order:
 *
 *   network.c   the host's interfaces and addresses
 *   device.c    each card and port; owner.c says which interfaces and GIDs are the port's
 *   owner.c     each address goes to its ports
 *   problem.c   what keeps a card or a port from working
 */
#pragma once

#include "discover/arena.h"
#include "discover/verbs.h"

#include <net/if.h>

enum {
    VBI_IPOIB_ADDRESS_LEN = 20 /* flags (1), queue pair (3), port GID (16) */
};

struct vbi_netdev {
    struct vbi_netdev *next;
    char name[IF_NAMESIZE];
    uint32_t index;
    bool up;
    uint8_t hardware_len, hardware[VBI_IPOIB_ADDRESS_LEN];
    uint16_t pkey; /* of an IPoIB interface, or 0 */
};

struct vbi_netdev_address {
    struct vbi_netdev_address *next;
    const struct vbi_netdev *netdev;
    union vbi_sockaddr sockaddr;
    uint8_t ip[16];
    uint32_t prefix_len;
};

struct vbi_snapshot {
    vb_host host;
    struct vbi_arena arena;
    struct vbi_netdev *netdevs;
    struct vbi_netdev_address *addresses; /* link-local ones last */
    struct rdma_event_channel *cm;        /* while it is being taken, if rdma_cm works */
    const vb_host *unchanged; /* while it is being taken: one whose P_Key tables still hold */
    int denial;               /* the errno value by which listing the cards was forbidden, or 0 */
};

/* network.c */
int vbi_read_network(struct vbi_snapshot *snapshot);

/* The first line of a small file, without its end. False if it cannot be read. */
VBI_PRINTF(3, 4) bool vbi_read_line(char *line, size_t size, const char *path_format, ...);

/*
 * device.c. It opens the card, unless it is @lent a handle. A card that fails is listed with its
 * problem; only a shortage here is an error.
 */
int vbi_read_device(struct vbi_snapshot *snapshot, struct ibv_device *verbs,
                    struct ibv_context *lent, vb_device *device);

/* owner.c. @table holds the valid entries of all the device's ports. */
void vbi_adopt_gids(struct vbi_snapshot *snapshot, vb_port *port, const struct ibv_gid_entry *table,
                    size_t count);
int vbi_assign_addresses(struct vbi_snapshot *snapshot);

/*
 * If no port of the snapshot has @address, ask rdma_cm which card does. Returns 1 and stores that
 * card, or NULL if there is no answer; 0 if no other card has it; or a shortage.
 */
int vbi_find_other_owner(const struct vbi_snapshot *snapshot,
                         const struct vbi_netdev_address *address, const vb_device **card);

/* problem.c */
bool vbi_is_shortage(int err);

/* Why opening @file in /dev/infiniband failed. rdma-core's own errno is that of its second try. */
int vbi_open_errno(const char *file);

void vbi_explain_device(struct vbi_snapshot *snapshot, vb_device *device, const char *call,
                        int err);
void vbi_explain_hidden_device(struct vbi_snapshot *snapshot, vb_device *device);
void vbi_explain_state(struct vbi_snapshot *snapshot, vb_port *port,
                       const struct ibv_port_attr *attr);
void vbi_explain_addressing(struct vbi_snapshot *snapshot, vb_port *port);
const char *vbi_explain_cm(struct vbi_snapshot *snapshot, int err);
extern const char vbi_no_card[], vbi_no_interface[];
