#include "transport/verbs/loopback.h"

#include "base/log.h"
#include "discover/cgroup.h"
#include "discover/ports.h"
#include "transport/region.h"
#include "transport/verbs/qp.h"
#include "transport/verbs/self_connect.h"
#include "transport/verbs/snapshot.h"

#define PAUSE_MAX_NS (1000 * VBI_MS)
enum {
    ACK_TIMEOUT = 14, /* The card gives up after eight times 67 ms. */
    HOP_LIMIT = 1,
    /* Counted and not timed, so that time in which the process was stopped does not count. */
    SPINS = 2000,
    NAPS = 20000,
    NAP_US = 100,
    ADDRESSES_MAX = 2, /* tried on each port */
    STAGING_BYTES = 64 << 10,
    /*
     * mlx5 puts a message of up to 64 bytes in its completion, and the provider then copies it with
     * the processor. So each to the device is made longer, and the rest lands in host memory.
     */
    PADDING_BYTES = 128,
    PAUSE_FACTOR = 20, /* times as long as a failed copy took, before the card is tried again */
};

struct vbi_loopback {
    struct vbi_region result;  /* takes an atomic's old value, or the padding of a copy */
    struct vbi_region staging; /* all zeros until the first copy */
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_qp *receiver; /* NULL but on iWARP, like the next */
    struct vbi_self_connection connection;
};

/* Pages of its own, since older kernels keep registered pages from a forked child. */
static int make_buffer(struct vbi_verbs_device *device, struct vbi_region *buffer, size_t len)
{
    size_t page = (size_t)getpagesize();
    *buffer = (struct vbi_region){
        .domain = device->domain, .base = aligned_alloc(page, VBI_ROUND_UP(len, page)), .len = len};
    if (!buffer->base)
        return vbi_no_memory();
    memset(buffer->base, 0, len);
    return vbi_region_pin(buffer, &device->base);
}

/* The domain's other cards may be closed already. */
static void free_buffer(const struct vbi_verbs_device *device, struct vbi_region *buffer)
{
    vbi_region_unpin_from(buffer, &device->base);
    free(buffer->base);
}

void vbi_loopback_close(struct vbi_verbs_device *device)
{
    struct vbi_loopback *loopback = device->loopback;
    if (!loopback)
        return;
    vbi_self_connection_end(&loopback->connection);
    if (loopback->receiver)
        ibv_destroy_qp(loopback->receiver);
    if (loopback->qp)
        ibv_destroy_qp(loopback->qp);
    if (loopback->cq)
        ibv_destroy_cq(loopback->cq);
    free_buffer(device, &loopback->result);
    free_buffer(device, &loopback->staging);
    free(loopback);
    device->loopback = NULL;
}

static int await_completion(const struct vbi_verbs_device *device)
{
    struct ibv_wc wc;
    int count = 0;
    for (int polls = 0; !count && polls < SPINS + NAPS; polls++) {
        if (polls >= SPINS)
            usleep(NAP_US);
        count = ibv_poll_cq(device->loopback->cq, 1, &wc);
    }
    if (count > 0 && wc.status == IBV_WC_SUCCESS)
        return 0;
    return vbi_fail(VB_EUNREACH, "atomic-card", "a request from %s to itself failed: %s",
                    device->base.name, count > 0 ? ibv_wc_status_str(wc.status) : "no completion");
}

static int execute(const struct vbi_verbs_device *device, struct ibv_send_wr *wr)
{
    struct ibv_send_wr *refused;
    wr->send_flags = IBV_SEND_SIGNALED;
    int err = ibv_post_send(device->loopback->qp, wr, &refused);
    return err ? vbi_fail_errno(err, "cannot post to %s", device->base.name)
               : await_completion(device);
}

static int create_queues(struct vbi_verbs_device *device)
{
    struct vbi_loopback *loopback = device->loopback = calloc(1, sizeof *loopback);
    if (!loopback)
        return vbi_no_memory();
    VBI_TRY(make_buffer(device, &loopback->result, PADDING_BYTES));
    loopback->cq = ibv_create_cq(device->context, 2, NULL, NULL, 0);
    if (!loopback->cq)
        return vbi_fail_to_create(errno, "a completion queue", &device->base);
    struct ibv_qp_init_attr_ex attr = {.qp_type = IBV_QPT_RC,
                                       .send_cq = loopback->cq,
                                       .recv_cq = loopback->cq,
                                       .cap = {1, 1, 1, 2, 0},
                                       .comp_mask = IBV_QP_INIT_ATTR_PD,
                                       .pd = device->pd};
    struct ibv_qp_init_attr_ex same = attr;
    VBI_TRY(vbi_qp_create(&device->base, &attr, &loopback->qp));
    return device->base.iwarp ? vbi_qp_create(&device->base, &same, &loopback->receiver) : 0;
}

static struct vbi_path path_to_self(const vb_port *port, const vb_gid *gid)
{
    const vb_pkey *pkey = vbi_default_pkey(port, 0);
    bool is_ib = port->link == VB_LINK_IB;
    struct vbi_path path = {.port = port->number,
                            .gid_index = gid->index,
                            .peer_lid = is_ib ? port->lid : 0,
                            .is_global = !is_ib || port->needs_grh,
                            .pkey_index = pkey ? pkey->index : 0,
                            .mtu = port->mtu,
                            .hop_limit = HOP_LIMIT,
                            .ack_timeout = ACK_TIMEOUT};
    memcpy(path.gid, gid->raw, sizeof path.gid);
    memcpy(path.peer_gid, gid->raw, sizeof path.peer_gid);
    return path;
}

/* An empty write tests the path, since an atomic that fails cannot be tried on another. */
static int connect_to_self(struct vbi_verbs_device *device, const struct vbi_path *path)
{
    struct ibv_qp *qp = device->loopback->qp;
    uint32_t psn = vbi_random() & VBI_PSN_MASK;
    VBI_TRY(vbi_qp_init(qp, &device->base, path));
    VBI_TRY(vbi_qp_connect(qp, &device->base, path,
                           &(struct vbi_qp_terms){qp->qp_num, psn, psn, 1, 1}));
    return execute(device, &(struct ibv_send_wr){.opcode = IBV_WR_RDMA_WRITE});
}

static int open_at(struct vbi_verbs_device *device, const vb_port *port, const vb_gid *gid)
{
    struct vbi_path path = path_to_self(port, gid);
    int rc = create_queues(device);
    if (rc == 0)
        rc = connect_to_self(device, &path);
    if (rc < 0)
        vbi_loopback_close(device);
    return rc;
}

/* On RoCE the kernel resolves a GID as an IP address, so those of the best addresses go first. */
static int open_on(struct vbi_verbs_device *device, const vb_port *port)
{
    unsigned tries = 0;
    VBI_WALK (address, port->link == VB_LINK_ROCE ? port->addresses : NULL) {
        if (address->gid && tries++ < ADDRESSES_MAX && open_at(device, port, address->gid) == 0)
            return 0;
    }
    return open_at(device, port, port->gids);
}

static int connect_pair(struct vbi_verbs_device *device, const vb_address *address, uint8_t port)
{
    const struct vbi_path path = {.port = port};
    VBI_TRY(create_queues(device));
    struct vbi_loopback *loopback = device->loopback;
    VBI_TRY(vbi_qp_init(loopback->qp, &device->base, &path));
    VBI_TRY(vbi_qp_init(loopback->receiver, &device->base, &path));
    return vbi_self_connect(&loopback->connection, &device->base, address->sockaddr,
                            loopback->qp->qp_num, loopback->receiver->qp_num);
}

static int open_on_iwarp(struct vbi_verbs_device *device, const vb_port *port)
{
    int rc = VB_EAGAIN;
    unsigned tries = 0;
    VBI_WALK (address, port->addresses) {
        if (rc < 0 && tries++ < ADDRESSES_MAX &&
            (rc = connect_pair(device, address, port->number)) < 0)
            vbi_loopback_close(device);
    }
    return rc;
}

static int open_loopback(struct vbi_verbs_device *device)
{
    const vb_host *host;
    VBI_TRY(vbi_verbs_discover(device->domain, NULL, true, &host));
    int rc = VB_EAGAIN;
    VBI_WALK_PORTS (port, host) {
        if (rc == 0 || strcmp(port->device->name, device->base.name) != 0 || !port->is_active)
            continue;
        if (port->link == VB_LINK_IWARP)
            rc = open_on_iwarp(device, port);
        else if (port->gids)
            rc = open_on(device, port);
    }
    vb_host_free(host);
    if (rc != VB_EAGAIN)
        return rc;
    return vbi_fail(VB_EUNREACH, "atomic-card", "%s has no active port with an address",
                    device->base.name);
}

static struct ibv_sge start_of(const struct vbi_verbs_device *device,
                               const struct vbi_region *region, uint32_t len)
{
    return (struct ibv_sge){(uintptr_t)region->base, len, region->on[device->base.index].lkey};
}

static int do_atomic(const struct vbi_verbs_device *device, const struct vbi_request *request,
                     uint64_t *old)
{
    const struct vbi_region *result = &device->loopback->result;
    struct ibv_sge piece = start_of(device, result, sizeof *old);
    struct ibv_send_wr wr = {
        .opcode = request->opcode == VBI_FETCH_ADD ? IBV_WR_ATOMIC_FETCH_AND_ADD
                                                   : IBV_WR_ATOMIC_CMP_AND_SWP,
        .sg_list = &piece,
        .num_sge = 1,
        .wr.atomic = {request->address, request->operand, request->desired, request->rkey}};
    VBI_TRY(execute(device, &wr));
    memcpy(old, result->base, sizeof *old);
    return 0;
}

static int prepare(struct vbi_verbs_device *device)
{
    if (atomic_exchange(&device->loopback_is_stale, false))
        vbi_loopback_close(device);
    return device->loopback ? 0 : open_loopback(device);
}

bool vbi_loopback_atomic(struct vbi_device *base, const struct vbi_request *request, uint64_t *old)
{
    struct vbi_verbs_device *device = vbi_verbs_device(base);
    pthread_mutex_lock(&device->loopback_lock);
    int rc = prepare(device);
    if (rc == 0)
        rc = do_atomic(device, request, old);
    if (rc < 0) {
        vbi_log("cannot do an atomic for a peer of shm or tcp: %s", vb_error());
        vbi_loopback_close(device); /* So the card cannot do it later. */
    }
    pthread_mutex_unlock(&device->loopback_lock);
    return rc == 0;
}

/* A message and not a write, so that neither buffer has to be open to peers. */
static int pass_message(const struct vbi_verbs_device *device, struct ibv_sge from,
                        struct ibv_sge to)
{
    const struct vbi_loopback *loopback = device->loopback;
    struct ibv_sge into[] = {to, start_of(device, &loopback->result, PADDING_BYTES)};
    struct ibv_recv_wr *refused, receive = {.sg_list = into, .num_sge = VBI_COUNT(into)};
    int err =
        ibv_post_recv(loopback->receiver ? loopback->receiver : loopback->qp, &receive, &refused);
    if (err)
        return vbi_fail_errno(err, "cannot post to %s", device->base.name);
    VBI_TRY(execute(device,
                    &(struct ibv_send_wr){.opcode = IBV_WR_SEND, .sg_list = &from, .num_sge = 1}));
    return await_completion(device);
}

static int do_copy(struct vbi_verbs_device *device, const struct vbi_piece *piece, uint8_t *on_host,
                   bool is_to_device)
{
    VBI_TRY(prepare(device));
    struct vbi_region *staging = &device->loopback->staging;
    const struct vbi_domain *domain = device->domain;
    size_t most = vbi_domain_can_register_whole(domain, STAGING_BYTES) ? STAGING_BYTES
                                                                       : domain->max_region_bytes;
    VBI_TRY(staging->base ? 0 : make_buffer(device, staging, most));
    for (uint64_t done = 0, len; done < piece->len; done += len) {
        len = VBI_MIN(piece->len - done, most - PADDING_BYTES);
        struct ibv_sge on_device = {(uintptr_t)piece->bytes + done, len, piece->registration->lkey};
        if (is_to_device) {
            memcpy(staging->base, on_host + done, len);
            VBI_TRY(
                pass_message(device, start_of(device, staging, len + PADDING_BYTES), on_device));
        } else {
            VBI_TRY(pass_message(device, on_device, start_of(device, staging, len)));
            memcpy(on_host + done, staging->base, len);
        }
    }
    return 0;
}

int vbi_loopback_copy(struct vbi_device *base, const struct vbi_piece *on_device, uint8_t *on_host,
                      bool is_to_device)
{
    struct vbi_verbs_device *device = vbi_verbs_device(base);
    pthread_mutex_lock(&device->loopback_lock);
    int64_t start = vbi_now();
    bool pauses = start < device->copy_again_at && !device->loopback_is_stale;
    int rc = pauses ? vbi_error_raise(&device->copy_failure)
                    : do_copy(device, on_device, on_host, is_to_device);
    if (rc < 0 && !pauses) {
        vbi_error_save(&device->copy_failure, rc);
        vbi_loopback_close(device); /* So the card cannot do it later. */
        device->copy_again_at =
            vbi_now() + VBI_MIN(PAUSE_FACTOR * (vbi_now() - start), PAUSE_MAX_NS);
    }
    pthread_mutex_unlock(&device->loopback_lock);
    return rc;
}
