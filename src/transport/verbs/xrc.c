#include "transport/verbs/xrc.h"

#include "base/fork.h"
#include "base/log.h"
#include "base/settings.h"
#include "discover/cgroup.h"
#include "transport/verbs/qp.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

static bool choose_path(char path[PATH_MAX], uint64_t host)
{
    const char *job = vbi_setting(NULL, "VERBENA_JOB_KEY");
    if (!job)
        job = vbi_setting(NULL, "PMIX_NAMESPACE");
    if (!job)
        return false;
    /* Best a folder that the launcher removes, so that a killed rank leaves nothing behind. */
    const char *folder = vbi_setting(NULL, "VERBENA_RENDEZVOUS");
    if (!folder || *folder != '/')
        folder = vbi_setting(NULL, "PMIX_SERVER_TMPDIR");
    snprintf(path, PATH_MAX, "%s/verbena-xrc-%u-%016" PRIx64, folder ? folder : "/tmp", geteuid(),
             vbi_hash(host, job, strlen(job)));
    return true;
}

int vbi_xrc_file_open(struct vbi_verbs_iface *iface)
{
    struct vbi_xrc_file *file = iface->xrc_file = malloc(sizeof *file);
    if (!file)
        return vbi_no_memory();
    *file = (struct vbi_xrc_file){.fd = -1, .id = vbi_random()};
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof name - 1);
    uint64_t host = vbi_hash(0, name, strlen(name));
    if (!choose_path(file->path, host))
        return 0;

    int fd = VBI_FD_OPEN(
        open(file->path, O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
    struct stat status;
    if (fd < 0 || fstat(fd, &status) || status.st_uid != geteuid()) {
        vbi_log("cannot share an XRC domain through %s; using a private one", file->path);
        vbi_fd_close(fd);
        return 0;
    }
    flock(fd, LOCK_SH | LOCK_NB);
    file->fd = fd;
    file->id = vbi_hash(host ^ status.st_dev, &status.st_ino, sizeof status.st_ino) | 1;
    return 0;
}

void vbi_xrc_file_close(struct vbi_verbs_iface *iface)
{
    struct vbi_xrc_file *file = iface->xrc_file;
    if (file && file->fd >= 0) {
        if (flock(file->fd, LOCK_EX | LOCK_NB) == 0)
            unlink(file->path);
        vbi_fd_close(file->fd);
    }
    free(file);
}

int vbi_xrc_open_domain(struct vbi_card *card)
{
    struct ibv_xrcd_init_attr attr = {
        .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
        .fd = card->iface->xrc_file->fd,
        .oflags = O_CREAT,
    };
    if (!card->xrcd)
        card->xrcd = ibv_open_xrcd(card->device->context, &attr);
    return card->xrcd ? 0 : vbi_fail_to_create(errno, "an XRC domain", &card->device->base);
}

static int find_sender(struct vbi_verbs_link *link, uint64_t destination, struct vbi_sq **out)
{
    VBI_EACH (sq, &link->card->xrc_senders, struct vbi_sq, xrc_node) {
        if (sq->xrc_destination == destination && !sq->health.has_failed &&
            !sq->cq->health.has_failed) {
            *out = sq;
            return 0;
        }
    }
    struct vbi_sq *sq;
    VBI_TRY(vbi_sq_create(link->card, &(struct ibv_qp_init_attr_ex){.qp_type = IBV_QPT_XRC_SEND},
                          link->base.is_main ? VBI_RING_MAIN : VBI_RING_OTHER, &sq));
    int rc = vbi_qp_init(sq->qp, link->base.device, &link->base.path);
    if (rc < 0) {
        vbi_sq_destroy_qp(sq);
        vbi_sq_free(sq);
        return rc;
    }
    sq->xrc_destination = destination;
    sq->psn = vbi_random() & VBI_PSN_MASK;
    vbi_append(&link->card->xrc_senders, &sq->xrc_node);
    *out = sq;
    return 0;
}

int vbi_xrc_attach(struct vbi_verbs_link *link, uint64_t destination)
{
    struct vbi_link *base = &link->base;
    destination = vbi_hash(destination, base->path.gid, sizeof base->path.gid) + base->path.port;
    destination =
        vbi_hash(destination + base->path.pkey, base->path.peer_gid, sizeof base->path.peer_gid);
    struct vbi_sq *sq;
    VBI_TRY(find_sender(link, destination, &sq));
    sq->users++;
    for (unsigned i = 0; i < base->lane_count; i++) {
        base->lanes[i].queue = &sq->base;
        base->lanes[i].max_inline = sq->max_inline;
    }
    /* A link that receives no frames needs a shared queue too, for reads and writes to name. */
    for (unsigned i = 0; i < base->lane_count; i++) {
        const struct vbi_buffers *buffers = base->lanes[i].buffers;
        int err = ibv_get_srq_num((buffers ? vbi_rq_of(buffers) : link->empty_queue)->srq,
                                  &link->addresses[i]);
        if (err)
            return vbi_fail_errno(err, "cannot learn the number of an XRC queue");
    }
    return 0;
}

void vbi_xrc_describe(const struct vbi_verbs_link *link, struct vbi_wire *out)
{
    const struct vbi_lane *lane = link->base.lanes;
    VBI_PUT(out, vbi_sq_of(lane)->qp->qp_num);
    VBI_PUT(out, vbi_sq_of(lane)->psn);
    VBI_PUT(out, vbi_sq_of(lane)->peer_qpn);
    VBI_PUT(out, lane->address);
}

static void hold_receiver(struct vbi_verbs_link *link, struct ibv_qp *qp)
{
    if (link->xrc_receiver)
        ibv_destroy_qp(link->xrc_receiver);
    link->xrc_receiver = qp;
    link->base.receives_after_stop = qp;
    for (unsigned i = 0; i < VBI_QUEUES_MAX && qp; i++)
        link->base.lanes[i].address = qp->qp_num;
}

/* A stopped queue pair drops all packets, which its sender would learn only after every retry. */
static bool is_stopped(struct ibv_qp *qp)
{
    struct ibv_qp_attr attr;
    struct ibv_qp_init_attr init;
    return ibv_query_qp(qp, &attr, IBV_QP_STATE, &init) == 0 && attr.qp_state == IBV_QPS_ERR;
}

static int open_receiver(struct vbi_verbs_link *link, uint32_t qpn)
{
    struct ibv_qp_open_attr attr = {
        .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE |
                     IBV_QP_OPEN_ATTR_CONTEXT,
        .qp_context = &link->receiver_health,
        .qp_num = qpn,
        .xrcd = link->card->xrcd,
        .qp_type = IBV_QPT_XRC_RECV,
    };
    struct ibv_qp *qp = ibv_open_qp(link->card->device->context, &attr);
    if (!qp && errno == EINVAL)
        return vbi_fail(VB_EAGAIN, "again", "the XRC receive queue pair %u has gone", qpn);
    if (!qp)
        return vbi_fail_verb(errno, link->base.device->name,
                             "cannot open the XRC receive queue pair %u", qpn);
    hold_receiver(link, qp);
    if (is_stopped(qp))
        return vbi_fail(VB_EAGAIN, "again", "the XRC receive queue pair %u has failed", qpn);
    return 0;
}

static int create_receiver(struct vbi_verbs_link *link, uint32_t send_qpn, uint32_t psn)
{
    const struct vbi_link *base = &link->base;
    struct ibv_qp_init_attr_ex attr = {.qp_context = &link->receiver_health,
                                       .qp_type = IBV_QPT_XRC_RECV,
                                       .comp_mask = IBV_QP_INIT_ATTR_XRCD,
                                       .xrcd = link->card->xrcd};
    struct vbi_qp_terms terms = {
        .peer_qpn = send_qpn, .peer_psn = psn, .reads_in = vbi_reads_in(base->device)};
    struct ibv_qp *qp;
    VBI_TRY(vbi_qp_create(base->device, &attr, &qp));
    hold_receiver(link, qp);
    VBI_TRY(vbi_qp_init(qp, base->device, &base->path));
    return vbi_qp_connect(qp, base->device, &base->path, &terms);
}

static int connect_sender(struct vbi_verbs_link *link, struct vbi_sq *sq, uint32_t qpn)
{
    const struct vbi_link *base = &link->base;
    struct vbi_qp_terms terms = {.peer_qpn = qpn,
                                 .psn = sq->psn,
                                 .reads_out =
                                     VBI_MIN(vbi_reads_out(base->device), link->peer_reads_in)};
    int rc = vbi_qp_connect(sq->qp, base->device, &base->path, &terms);
    if (rc < 0)
        vbi_sq_withdraw(sq);
    else
        sq->peer_qpn = qpn;
    return rc;
}

int vbi_xrc_advance(struct vbi_verbs_link *link, struct vbi_wire *in, bool is_last)
{
    struct vbi_link *base = &link->base;
    struct vbi_sq *sq = vbi_sq_of(base->lanes);
    uint32_t send_qpn, psn, chosen_qpn, held_qpn;
    VBI_GET(in, send_qpn);
    VBI_GET(in, psn);
    VBI_GET(in, chosen_qpn);
    VBI_GET(in, held_qpn);
    int rc = 0;
    if (in->bad || (is_last && !sq->peer_qpn && !held_qpn))
        rc = vbi_fail(VB_EPEER, "protocol", "the peer made no XRC receive queue pair");
    else if (chosen_qpn && chosen_qpn != base->lanes[0].address)
        rc = open_receiver(link, chosen_qpn);
    else if (!link->xrc_receiver)
        rc = create_receiver(link, send_qpn, psn);
    if (rc == 0 && !sq->peer_qpn && held_qpn)
        rc = connect_sender(link, sq, held_qpn);
    base->origin = sq->peer_qpn;
    return rc;
}

void vbi_xrc_detach(struct vbi_verbs_link *link)
{
    struct vbi_lane *lanes = link->base.lanes;
    struct vbi_sq *sq = vbi_sq_of(lanes);
    hold_receiver(link, NULL);
    pthread_mutex_lock(&sq->iface->setup_lock);
    bool is_last = --sq->users == 0;
    if (is_last)
        vbi_unlist(&sq->xrc_node);
    pthread_mutex_unlock(&sq->iface->setup_lock);
    if (is_last)
        vbi_sq_stop(sq);
    for (unsigned i = is_last; i < VBI_QUEUES_MAX; i++)
        lanes[i].queue = NULL;
}
