/* The public headers of release 1.0, without their comments. Never change this file. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/uio.h>

#define VB_VERSION_MAJOR 1
#define VB_VERSION_MINOR 0
#define VB_VERSION_PATCH 0

#ifdef __cplusplus
#define VB_API extern "C" __attribute__((visibility("default")))
#else
#define VB_API __attribute__((visibility("default")))
#endif

typedef struct vb_ctx vb_ctx;
typedef struct vb_listener vb_listener;
typedef struct vb_ep vb_ep;
typedef struct vb_mem vb_mem;
typedef struct vb_group vb_group;

#define VB_EINVAL (-1)
#define VB_EAGAIN (-2)
#define VB_ETIMEDOUT (-3)
#define VB_ECLOSED (-4)
#define VB_EPEER (-5)
#define VB_EUNREACH (-6)
#define VB_EREFUSED (-7)
#define VB_ENODEV (-8)
#define VB_ELIMIT (-9)
#define VB_ERANGE (-10)
#define VB_ENOTSUP (-11)
#define VB_EACCESS (-12)
#define VB_EBUSY (-13)
#define VB_ECANCELED (-14)
#define VB_EINDOUBT (-15)
#define VB_ESYSTEM (-16)

#ifdef __cplusplus
#define VB_SET_(a, b, c, d, e, f, g, h, i, j, k, l, ...)                                      \
    (void)(vb_ a), (void)(vb_ b), (void)(vb_ c), (void)(vb_ d), (void)(vb_ e), (void)(vb_ f), \
        (void)(vb_ g), (void)(vb_ h), (void)(vb_ i), (void)(vb_ j), (void)(vb_ k), (void)(vb_ l)
#define VB_MAKE_(type, ...)                           \
    (&static_cast<const type &>([&] {                 \
        type vb_ = type();                            \
        vb_.size = sizeof vb_;                        \
        VB_SET_(__VA_ARGS__, , , , , , , , , , , , ); \
        return vb_;                                   \
    }()))
#else
#define VB_MAKE_(type, ...) (&(const type){.size = sizeof(type), __VA_ARGS__})
#endif

#define VB_ASYNC 0x1u
#define VB_QUIET 0x2u
#define VB_MORE 0x4u
#define VB_IOV 0x8u
#define VB_NOTIFY 0x10u
#define VB_ABORT 0x20u
#define VB_ASK 0x40u
#define VB_SHARE_PORT 0x80u

typedef struct vb_op {
    uint32_t size;
    uint32_t flags;
    void *user;
    vb_mem *mem;
    uint64_t value;
    const void *data;
    uint32_t data_len;
    uint32_t timeout_ms;
} vb_op;
#define VB_OP(...) VB_MAKE_(vb_op, __VA_ARGS__)
VB_API const char *vb_error(void);
VB_API const char *vb_error_id(void);
VB_API const char *vb_strerror(int code);
VB_API const char *vb_version(void);
#define VB_LINK_IB 1
#define VB_LINK_ROCE 2
#define VB_LINK_IWARP 3
#define VB_GID_IB 1
#define VB_GID_ROCE_V1 2
#define VB_GID_ROCE_V2 3
#define VB_CAN_UD 0x1u
#define VB_CAN_SRQ 0x2u
#define VB_CAN_XRC 0x4u
#define VB_CAN_ATOMICS 0x8u
#define VB_CAN_MULTICAST 0x10u

typedef struct vb_gid {
    const struct vb_gid *next;
    uint8_t raw[16];
    uint32_t index;
    uint32_t type;
    const char *interface;
} vb_gid;

typedef struct vb_pkey {
    const struct vb_pkey *next;
    uint16_t value;
    uint16_t index;
} vb_pkey;

typedef struct vb_interface {
    const struct vb_interface *next;
    const char *name;
    uint32_t index;
    uint8_t is_up;
} vb_interface;

typedef struct vb_address {
    const struct vb_address *next;
    const struct vb_port *port;
    const struct sockaddr *sockaddr;
    const char *interface;
    const vb_gid *gid;
    uint32_t prefix_len;
    uint16_t pkey, pkey_index;
    uint8_t is_standby;
} vb_address;

typedef struct vb_port {
    const struct vb_port *next;
    const struct vb_device *device;
    const vb_gid *gids;
    const vb_gid *foreign_gids;
    const vb_address *addresses;
    const vb_interface *interfaces;
    const vb_pkey *pkeys;
    const char *problem;
    const char *problem_id;
    const char *state;
    const char *methods;
    uint64_t guid;
    uint32_t number;
    uint32_t link;
    uint32_t capabilities;
    uint32_t mtu;
    uint32_t max_mtu;
    uint32_t max_message;
    uint32_t speed_mbps;
    uint16_t lid;
    uint16_t sm_lid;
    uint16_t pkey;
    uint8_t is_active;
    uint8_t needs_grh;
} vb_port;

typedef struct vb_device {
    const struct vb_device *next;
    const char *name;
    const vb_port *ports;
    const char *problem;
    const char *problem_id;
    const char *firmware;
    uint64_t guid;
    uint64_t max_region_bytes;
    uint32_t vendor_id, part_id;
    uint32_t max_queue_pairs;
    uint32_t max_queue_depth;
    uint32_t max_completions;
    uint32_t max_scatter;
    uint32_t max_reads_out;
    uint32_t max_reads_in;
    int32_t numa_node;
} vb_device;

typedef struct vb_host {
    const vb_device *devices;
    const char *name;
    const vb_address *other_addresses;
    const char *problem;
    const char *cm_problem;
} vb_host;

VB_API int vb_discover(const vb_host **host);
VB_API void vb_host_free(const vb_host *host);
VB_API const vb_address *vb_host_find_address(const vb_host *host, const struct sockaddr *address,
                                              const vb_address *after);
VB_API int vb_port_selected(const vb_host *host, const vb_port *port, const char *list);

typedef struct vb_step {
    const struct vb_step *next;
    const char *subject;
    const char *text;
    uint8_t passed_over;
} vb_step;

typedef struct vb_route {
    const vb_step *steps;
    const vb_port *port;
    const vb_gid *gid;
    const vb_address *address;
    const struct sockaddr *peer_address;
    uint8_t peer_gid[16];
    uint32_t mtu;
    uint32_t service_level;
    uint16_t peer_lid;
    uint16_t pkey, pkey_index;
} vb_route;

typedef struct vb_resolve_options {
    uint32_t size;
    uint32_t flags;
    const char *ports;
    uint32_t timeout_ms;
    uint32_t reserved;
} vb_resolve_options;
#define VB_RESOLVE_OPTIONS(...) VB_MAKE_(vb_resolve_options, __VA_ARGS__)
VB_API int vb_resolve(const char *target, const vb_resolve_options *options,
                      const vb_route **route);
VB_API void vb_route_free(const vb_route *route);

typedef struct vb_options {
    uint32_t size;
    uint32_t flags;
    const char *ports;
    const char *methods;
    const char *queues;
    vb_ctx *share;
    uint64_t intake_bytes;
    uint32_t timeout_ms;
    uint32_t spin_us;
    uint32_t zero_copy_bytes;
    uint32_t stripe_bytes;
} vb_options;
#define VB_OPTIONS(...) VB_MAKE_(vb_options, __VA_ARGS__)
#define VB_EV_DONE 1
#define VB_EV_MESSAGE 2
#define VB_EV_LARGE 3
#define VB_EV_NOTIFY 4
#define VB_EV_REQUEST 5
#define VB_EV_CONNECTED 6
#define VB_EV_WRITABLE 7
#define VB_EV_ENDED 8

typedef struct vb_source vb_source;

typedef struct vb_event {
    uint32_t kind;
    int32_t status;
    vb_ep *ep;
    void *ep_user;
    void *user;
    void *data;
    uint64_t len;
    uint64_t value;
    vb_listener *listener;
    const vb_source *source;
    uint64_t reserved[3];
} vb_event;

#define VB_FOREVER (-1)
#define VB_ARM (-2)
VB_API int vb_open(const vb_options *options, vb_ctx **ctx);
VB_API int vb_close(vb_ctx *ctx);
VB_API int vb_poll(vb_ctx *ctx, vb_event *out, int max, int timeout_ms);
VB_API int vb_fd(vb_ctx *ctx);
VB_API int vb_wake(vb_ctx *ctx);
VB_API int vb_keep(vb_ctx *ctx, const void *data);
VB_API int vb_release(vb_ctx *ctx, const void *data);
#define VB_MEM_GET 0x100u
#define VB_MEM_PUT 0x200u
#define VB_MEM_ATOMIC 0x400u
#define VB_KEY_MAX 256

typedef struct vb_mem_options {
    uint32_t size;
    uint32_t flags;
} vb_mem_options;
#define VB_MEM_OPTIONS(...) VB_MAKE_(vb_mem_options, __VA_ARGS__)
VB_API int vb_mem_alloc(vb_ctx *ctx, size_t len, const vb_mem_options *options, vb_mem **mem);
VB_API int vb_mem_register(vb_ctx *ctx, void *base, size_t len, const vb_mem_options *options,
                           vb_mem **mem);
VB_API int vb_mem_free(vb_mem *mem);
VB_API void *vb_mem_base(const vb_mem *mem);
VB_API const void *vb_mem_key(const vb_mem *mem, size_t *len);
VB_API int vb_key_check(const void *key, size_t len, uint64_t *region_len);
#define VB_DEFAULT_PORT 7471
#define VB_DATA_MAX 256

typedef struct vb_ep_options {
    uint32_t size;
    uint32_t flags;
    void *user;
    const char *ports;
    const char *methods;
    const void *data;
    uint32_t data_len;
    uint32_t timeout_ms;
    uint64_t max_message;
    uint64_t peer_guid;
    uint32_t depth;
    uint32_t backlog;
} vb_ep_options;
#define VB_EP_OPTIONS(...) VB_MAKE_(vb_ep_options, __VA_ARGS__)

typedef struct vb_rail {
    const struct vb_rail *next;
    const char *device;
    uint32_t port;
    uint32_t gid_index;
    uint32_t mtu;
    uint32_t peer_mtu;
    uint32_t service_level;
    uint64_t guid, peer_guid;
    uint8_t gid[16], peer_gid[16];
    uint64_t bytes;
} vb_rail;

typedef struct vb_ep_info {
    const char *peer;
    const char *method;
    const char *queues;
    const char *notes;
    const vb_rail *rails;
    const void *data;
    uint32_t data_len;
    int32_t rank;
    const uint64_t *peer_guids;
    uint64_t recoveries;
} vb_ep_info;

VB_API int vb_listen(vb_ctx *ctx, const char *address, const vb_ep_options *options,
                     vb_listener **listener);
VB_API int vb_listener_port(const vb_listener *listener);
VB_API int vb_listener_close(vb_listener *listener);
VB_API int vb_accept(vb_listener *listener, const vb_op *op, vb_ep **ep);
VB_API int vb_reject(vb_listener *listener, const char *reason, const vb_op *op);
VB_API int vb_connect(vb_ctx *ctx, const char *target, const vb_ep_options *options, vb_ep **ep);
VB_API int vb_ep_close(vb_ep *ep, const vb_op *op);
VB_API int vb_ep_pause(vb_ep *ep, int paused);
VB_API void vb_ep_set_user(vb_ep *ep, void *user);
VB_API const char *vb_ep_error(const vb_ep *ep);
VB_API int vb_ep_query(vb_ep *ep, const vb_ep_info **info);
#define VB_MESSAGE_MAX ((uint64_t)1 << 40)
VB_API int vb_send(vb_ep *ep, const void *buf, size_t len, const vb_op *op);
VB_API int vb_recv(vb_ep *ep, void *buf, size_t capacity, size_t *len, const vb_op *op);
VB_API int vb_put(vb_ep *ep, const void *buf, size_t len, const void *key, uint64_t offset,
                  const vb_op *op);
VB_API int vb_get(vb_ep *ep, void *buf, size_t len, const void *key, uint64_t offset,
                  const vb_op *op);
VB_API int vb_fetch_add(vb_ep *ep, uint64_t addend, uint64_t *old, const void *key, uint64_t offset,
                        const vb_op *op);
VB_API int vb_compare_swap(vb_ep *ep, uint64_t expected, uint64_t desired, uint64_t *old,
                           const void *key, uint64_t offset, const vb_op *op);
VB_API int vb_flush(vb_ep *ep, const vb_op *op);
#define VB_RANKS_MAX 65536

typedef struct vb_group_options {
    uint32_t size;
    uint32_t flags;
    const char *rendezvous;
    const char *key;
    uint32_t rank;
    uint32_t ranks;
    uint32_t timeout_ms;
    uint32_t depth;
} vb_group_options;
#define VB_GROUP_OPTIONS(...) VB_MAKE_(vb_group_options, __VA_ARGS__)
VB_API int vb_group_join(vb_ctx *ctx, const vb_group_options *options, vb_group **group);
VB_API int vb_group_rank(const vb_group *group);
VB_API int vb_group_size(const vb_group *group);
VB_API int vb_group_ep(vb_group *group, int rank, vb_ep **ep);
VB_API int vb_barrier(vb_group *group, const vb_op *op);
VB_API int vb_broadcast(vb_group *group, void *buf, size_t len, int root, const vb_op *op);
VB_API int vb_scatter(vb_group *group, const void *all, void *mine, size_t len, int root,
                      const vb_op *op);
VB_API int vb_gather(vb_group *group, const void *mine, void *all, size_t len, int root,
                     const vb_op *op);
VB_API int vb_all_gather(vb_group *group, const void *mine, void *all, size_t len, const vb_op *op);
VB_API int vb_all_to_all(vb_group *group, const void *out, void *in, size_t len, const vb_op *op);
VB_API int vb_all_to_all_varying(vb_group *group, const struct iovec *out, const struct iovec *in,
                                 const vb_op *op);
#define VB_HEAR_EVERYONE 0
#define VB_HEAR_OTHERS 1
#define VB_HEAR_OTHER_HOSTS 2
#define VB_MULTICAST_SEND_ONLY 0x1000u
#define VB_MULTICAST_NO_LOOP 0x2000u
#define VB_MULTICAST_IPOIB 0x4000u

typedef struct vb_multicast_options {
    uint32_t size;
    uint32_t flags;
    void *user;
    const char *ports;
    uint32_t hear;
    uint32_t buffers;
    uint32_t timeout_ms;
    uint32_t depth;
} vb_multicast_options;
#define VB_MULTICAST_OPTIONS(...) VB_MAKE_(vb_multicast_options, __VA_ARGS__)

struct vb_source {
    uint8_t gid[16];
    uint32_t qpn;
    uint32_t sequence;
    uint8_t is_numbered;
    uint8_t is_own_host;
    uint8_t is_self;
};

typedef struct vb_multicast_info {
    const char *device;
    uint32_t port;
    uint32_t mtu;
    uint8_t mgid[16];
    uint8_t gid[16];
    uint32_t qpn;
    uint32_t mlid;
    uint32_t service_level;
    uint32_t buffers;
    uint64_t sent, received;
    uint64_t withheld;
    uint64_t overflowed;
    uint64_t rejoins;
} vb_multicast_info;

VB_API int vb_multicast_join(vb_ctx *ctx, const char *group, const vb_multicast_options *options,
                             vb_ep **ep);
VB_API int vb_multicast_query(vb_ep *ep, const vb_multicast_info **info);
#define VB_LOOPBACK_REFUSED 1
#define VB_LOOPBACK_IGNORED 2
#define VB_LOOPBACK_QP 3
#define VB_LOOPBACK_HOST 4
VB_API int vb_multicast_probe(vb_ctx *ctx, const char *group, const vb_multicast_options *options);
