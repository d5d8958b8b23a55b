#include "transport/xrc.h"

#include "base/fork.h"
#include "base/log.h"
#include "base/settings.h"
#include "transport/resend.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SHARED_DEPTH = 256,
    PSN_MASK = 0xffffff
};

struct vbi_xrc_file {
    int fd; /* -1 outside a job: the domain is then private */
    uint64_t id;
    char path[PATH_MAX];
};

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

int vbi_xrc_file_open(struct vbi_engine *engine)
{
    struct vbi_xrc_file *file = engine->xrc_file = malloc(sizeof *file);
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

void vbi_xrc_file_close(struct vbi_engine *engine)
{
    struct vbi_xrc_file *file = engine->xrc_file;
    if (file && file->fd >= 0) {
        if (flock(file->fd, LOCK_EX | LOCK_NB) == 0)
            unlink(file->path);
        vbi_fd_close(file->fd);
    }
    free(file);
}

uint64_t vbi_xrc_domain_id(const struct vbi_engine *engine)
{
    return engine->xrc_file ? engine->xrc_file->id : 0;
}

int vbi_xrc_open_domain(struct vbi_station *station)
{
    struct ibv_xrcd_init_attr attr = {
        .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
        .fd = station->engine->xrc_file->fd,
        .oflags = O_CREAT,
    };
    if (!station->xrcd)
        station->xrcd = ibv_open_xrcd(station->device->context, &attr);
    return station->xrcd ? 0 : vbi_fail_to_create(errno, "an XRC domain", station->device);
}

static int find_sender(struct vbi_link *link, uint64_t destination, struct vbi_sq **out)
{
    struct vbi_station *station = link->station;
    VBI_EACH (sq, &station->xrc_senders, struct vbi_sq, xrc_node) {
        if (sq->xrc_destination == destination) {
            *out = sq;
            return 0;
        }
    }
    struct ibv_qp_init_attr_ex attr = {.qp_type = IBV_QPT_XRC_SEND};
    struct vbi_sq *sq;
    int rc = vbi_sq_create(station, &attr, SHARED_DEPTH, station->engine->inline_bytes, &sq);
    if (rc < 0)
        return rc;
    rc = vbi_qp_init(sq->qp, link->device, &link->path);
    if (rc < 0) {
        vbi_sq_destroy_qp(sq);
        vbi_sq_free(sq);
        return rc;
    }
    sq->xrc_destination = destination;
    sq->psn = vbi_random() & PSN_MASK;
    vbi_append(&station->xrc_senders, &sq->xrc_node);
    *out = sq;
    return 0;
}

int vbi_xrc_attach(struct vbi_link *link, uint64_t destination)
{
    const struct vbi_path *path = &link->path;
    destination = vbi_hash(destination, path->gid, sizeof path->gid) + path->ah.port_num;
    destination = vbi_hash(destination + path->pkey, &path->ah.grh.dgid, sizeof path->ah.grh.dgid);
    struct vbi_sq *sq;
    int rc = find_sender(link, destination, &sq);
    if (rc < 0)
        return rc;
    sq->users++;
    for (unsigned i = 0; i < link->lanes_made; i++)
        link->lanes[i].sq = sq;
    /* A rail receives no frames, but reads and writes too must name a shared queue. */
    for (unsigned i = 0; i < link->lanes_made; i++) {
        const struct vbi_rq *rq =
            link->lanes[i].rq ? link->lanes[i].rq : link->station->shared[1][0];
        int err = ibv_get_srq_num(rq->srq, &link->own.lanes[i].address);
        if (err)
            return vbi_fail_errno(err, "cannot learn the number of an XRC queue");
    }
    return 0;
}

/* NULL for an RC link. */
static struct vbi_sq *sender_of(const struct vbi_link *link)
{
    struct vbi_sq *sq = link->lanes[0].sq;
    return sq && !sq->link ? sq : NULL;
}

uint32_t vbi_xrc_target(const struct vbi_link *link)
{
    return sender_of(link) ? sender_of(link)->peer_qpn : 0;
}

void vbi_xrc_describe(struct vbi_link *link, struct vbi_xrc_offer *own)
{
    const struct vbi_sq *sq = sender_of(link);
    *own = (struct vbi_xrc_offer){0};
    if (sq)
        *own = (struct vbi_xrc_offer){sq->qp->qp_num, sq->psn, sq->peer_qpn, link->lanes[0].qpn};
}

static void hold_receiver(struct vbi_link *link, struct ibv_qp *qp)
{
    if (link->xrc_receiver)
        ibv_destroy_qp(link->xrc_receiver);
    link->xrc_receiver = qp;
    for (unsigned i = 0; i < link->lanes_made && qp; i++)
        link->lanes[i].qpn = qp->qp_num;
}

static int open_receiver(struct vbi_link *link, uint32_t qpn)
{
    struct ibv_qp_open_attr attr = {
        .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
        .qp_num = qpn,
        .xrcd = link->station->xrcd,
        .qp_type = IBV_QPT_XRC_RECV,
    };
    struct ibv_qp *qp = ibv_open_qp(link->device->context, &attr);
    if (!qp && errno == EINVAL)
        return vbi_fail(VB_EAGAIN, "again", "the XRC receive queue pair %u has gone", qpn);
    if (!qp)
        return vbi_fail_errno(errno, "cannot open the XRC receive queue pair %u", qpn);
    hold_receiver(link, qp);
    return 0;
}

static int create_receiver(struct vbi_link *link, const struct vbi_xrc_offer *peer)
{
    struct ibv_qp_init_attr_ex attr = {.qp_type = IBV_QPT_XRC_RECV,
                                       .comp_mask = IBV_QP_INIT_ATTR_XRCD,
                                       .xrcd = link->station->xrcd};
    struct vbi_qp_terms terms = {
        .peer_qpn = peer->send_qpn, .peer_psn = peer->psn, .reads_in = link->own.reads_in};
    struct ibv_qp *qp;
    int rc = vbi_qp_create(link->device, &attr, &qp);
    if (rc < 0)
        return rc;
    hold_receiver(link, qp);
    rc = vbi_qp_init(qp, link->device, &link->path);
    return rc < 0 ? rc : vbi_qp_connect(qp, link->device, &link->path, &terms);
}

static int connect_sender(struct vbi_link *link, struct vbi_sq *sq, uint32_t qpn)
{
    struct vbi_qp_terms terms = {.peer_qpn = qpn,
                                 .psn = sq->psn,
                                 .reads_out =
                                     VBI_MIN(vbi_reads_out(link->device), link->peer.reads_in)};
    int rc = vbi_qp_connect(sq->qp, link->device, &link->path, &terms);
    if (rc < 0)
        vbi_xrc_forget(link);
    else
        sq->peer_qpn = qpn;
    return rc;
}

int vbi_xrc_advance(struct vbi_link *link, const struct vbi_xrc_offer *peer)
{
    struct vbi_sq *sq = sender_of(link);
    if (!sq)
        return 0;
    int rc = 0;
    if (peer->chosen_qpn && peer->chosen_qpn != link->lanes[0].qpn)
        rc = open_receiver(link, peer->chosen_qpn);
    else if (!link->xrc_receiver)
        rc = create_receiver(link, peer);
    if (rc == 0 && !sq->peer_qpn && peer->held_qpn)
        rc = connect_sender(link, sq, peer->held_qpn);
    return rc;
}

static void forget(struct vbi_sq *sq)
{
    pthread_mutex_lock(&sq->engine->setup_lock);
    vbi_unlist(&sq->xrc_node);
    pthread_mutex_unlock(&sq->engine->setup_lock);
}

void vbi_xrc_forget(struct vbi_link *link)
{
    if (sender_of(link))
        forget(sender_of(link));
}

void vbi_xrc_retire(struct vbi_sq *sq)
{
    forget(sq);
    vbi_sq_stop(sq);
}

/*
 * An inline frame touches no memory of ours, and the peer drops a repeated one. So it can stay in
 * the queue, ownerless, while its connection keeps a copy to send again. Stopping the queue for
 * such frames would let the connections that share it break each other's recovery without end.
 */
static bool leave_behind(struct vbi_sq *sq, struct vbi_work *work)
{
    struct vbi_work *copy =
        work->kind == VBI_WORK_FRAME && !work->bounce ? vbi_work_take(sq->engine) : NULL;
    if (!copy)
        return false;
    *copy = *work;
    copy->wr.sg_list = &copy->sge;
    vbi_conn_take_back(copy->conn, copy);
    work->conn = NULL;
    work->open = &sq->ownerless;
    sq->ownerless++;
    return true;
}

void vbi_xrc_leave(struct vbi_link *link)
{
    struct vbi_sq *sq = sender_of(link);
    if (!sq || !link->conn)
        return;
    bool must_stop = sq->failure;
    for (struct vbi_work *work = sq->oldest; work && !must_stop; work = work->next)
        must_stop = work->conn == link->conn && !leave_behind(sq, work);
    if (!must_stop)
        return;
    vbi_sq_fail(sq, IBV_WC_WR_FLUSH_ERR, VBI_SQ_ALIGN); /* The other links must hear of it. */
    vbi_xrc_retire(sq);
}

void vbi_xrc_shut_out(const struct vbi_link *link)
{
    if (link->xrc_receiver)
        vbi_qp_stop(link->xrc_receiver);
}

void vbi_xrc_shut_out_session(struct vbi_engine *engine, const void *session)
{
    for (unsigned id = 0; id < VBI_LINKS_MAX; id++)
        if (engine->links[id] && engine->links[id]->session == session)
            vbi_xrc_shut_out(engine->links[id]);
}

void vbi_xrc_detach(struct vbi_link *link)
{
    struct vbi_sq *sq = sender_of(link);
    if (!sq)
        return;
    hold_receiver(link, NULL);
    pthread_mutex_lock(&sq->engine->setup_lock);
    bool is_last = --sq->users == 0;
    if (is_last)
        vbi_unlist(&sq->xrc_node);
    pthread_mutex_unlock(&sq->engine->setup_lock);
    if (is_last)
        vbi_sq_stop(sq);
    for (unsigned i = is_last; i < link->lanes_made; i++)
        link->lanes[i].sq = NULL;
}
