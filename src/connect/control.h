/*
 * The private thread's own RDMA channel, for handshakes and keep-alives.
 *
 * On InfiniBand and RoCE it is one UD queue pair for each port and partition; messages may be lost,
 * and long ones travel in pieces. Where either card has no UD, each rail has an RC queue pair.
 */
#pragma once

#include "connect/agent.h"
#include "transport/verbs/ud.h"

#define VBI_CONTROL_QKEY 0x5652424e

struct vbi_control {
    struct vbi_node node;
    struct vbi_card_watch *card;
    struct vbi_wireup *wireup; /* of an RC queue pair */
    struct vbi_path path;
    bool is_roce;
    struct vbi_ud *ud;
    struct vbi_timer rearm;
};

/* The UD queue pair of a port, made on first use. It lasts until vbi_controls_close(). */
int vbi_control_of_port(struct vbi_agent *agent, struct vbi_device *device, uint8_t port,
                        uint16_t pkey_index, struct vbi_control **control);

/* An RC queue pair, not yet connected. What arrives on it is for @wireup. */
int vbi_control_create(struct vbi_agent *agent, struct vbi_device *device,
                       const struct vbi_path *path, struct vbi_wireup *wireup,
                       struct vbi_control **control);
void vbi_control_destroy(struct vbi_control *control);
void vbi_controls_close(struct vbi_agent *agent);

/* Free the buffers of completed sends. Returns whether any is left, and @deadline is not past. */
bool vbi_control_is_sending(struct vbi_control *control, int64_t deadline);

/* Give the card a moment to finish the sends that are posted. */
void vbi_control_flush(struct vbi_control *control);

/* The same for every port's datagrams, with more patience, since a context closes only once. */
void vbi_controls_flush(struct vbi_agent *agent);

/* Send, or else drop. A probe or a proof fills a packet of @mtu. RC takes no destination. */
void vbi_control_send(struct vbi_control *control, struct vbi_ud_address *destination, uint32_t mtu,
                      const struct vbi_message *message);
