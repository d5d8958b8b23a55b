#include "strict/hazards.h"

#include "base/hash.h"
#include "memory/key_check.h"

/* Returns false if a buffer's key is bad, which the request itself will report. */
static bool sum_source(struct request *request, uint64_t *sum)
{
    const struct ibv_send_wr *wr = request->wr;
    struct accessor *accessor = accessor_get();
    if (!accessor)
        return false;
    bool found = true;
    *sum = 0;
    access_begin(accessor, model_self, 0, 0);
    for (int i = 0; found && i < wr->num_sge; i++) {
        const struct ibv_sge *buffer = &wr->sg_list[i];
        struct place place = {.address = buffer->addr};
        found = !buffer->length || (wr->send_flags & IBV_SEND_INLINE) ||
                key_find(&request->qp->scope, buffer, ACCESS_LOCAL, &place);
        if (found && buffer->length)
            *sum = checksum_add(*sum, (const char *)place.address, buffer->length);
    }
    access_end(accessor);
    return found;
}

static void locate_target(const struct request *request, struct plan *plan)
{
    const struct ibv_send_wr *wr = request->wr;
    bool is_atomic = request->operation->required_access == IBV_ACCESS_REMOTE_ATOMIC;
    uint32_t key = is_atomic ? wr->wr.atomic.rkey : wr->wr.rdma.rkey;
    if (!key_is_valid(key))
        return;
    uint64_t iova = is_atomic ? wr->wr.atomic.remote_addr : wr->wr.rdma.remote_addr;
    plan->target = key_record(key)->owner;
    plan->remote = range_of(&(struct ibv_sge){iova, request->length, key});
}

void hazards_measure(struct request *request, struct plan *plan)
{
    const struct operation *operation = request->operation;
    if (operation->required_access)
        locate_target(request, plan);
    plan->may_change = !(request->wr->send_flags & IBV_SEND_INLINE);
    if (request->length && !operation->is_rd_atomic)
        plan->has_checksum = sum_source(request, &plan->checksum);
}

void hazards_check_source(struct request *request, const struct plan *plan)
{
    uint64_t sum;
    if (!plan->has_checksum || !plan->may_change)
        return;
    if (!sum_source(request, &sum))
        model_note_reordering(MISTAKE_SEND_BUFFER,
                              "ibv_post_send: the buffer of " LABEL
                              " lost its registration before the card read it",
                              LABEL_ARGS(plan->label));
    else if (sum != plan->checksum)
        model_mistake(MISTAKE_SEND_BUFFER,
                      "ibv_post_send: the buffer of " LABEL
                      ", %u bytes at %#llx, was changed before the card had read it",
                      LABEL_ARGS(plan->label), request->length,
                      (unsigned long long)request->wr->sg_list->addr);
}

void hazards_check_depth(const struct request *request, const struct plan *plan)
{
    const struct qp *qp = request->qp;
    if (qp->settings.max_rd_atomic > qp->path.settings.max_dest_rd_atomic)
        model_mistake(MISTAKE_RD_ATOMIC,
                      "ibv_modify_qp: " LABEL
                      " may be one of %u in flight, but QP %#x answers only "
                      "%u at once",
                      LABEL_ARGS(plan->label), qp->settings.max_rd_atomic, qp->settings.dest_qpn,
                      qp->path.settings.max_dest_rd_atomic);
}

static bool buffers_overlap(const struct ibv_send_wr *a, const struct ibv_send_wr *b)
{
    for (int i = 0; i < a->num_sge; i++)
        for (int j = 0; j < b->num_sge; j++)
            if (ranges_overlap(range_of(&a->sg_list[i]), range_of(&b->sg_list[j])))
                return true;
    return false;
}

static void report_conflict(enum model_mistake mistake, const struct plan *plan, const char *action,
                            const struct plan *earlier)
{
    model_mistake(mistake, "ibv_post_send: " LABEL " %s " LABEL ", which has not completed",
                  LABEL_ARGS(plan->label), action, LABEL_ARGS(earlier->label));
}

/* @earlier is a read or atomic. */
static void compare_buffers(const struct plan *earlier, struct plan *plan,
                            const struct ibv_send_wr *wr)
{
    if (!buffers_overlap(&earlier->wqe->wr, wr))
        return;
    if (wqe_operation(plan->wqe)->is_rd_atomic) {
        /* Atomics often share a buffer for results that nobody wants. */
        if (wr->opcode == IBV_WR_RDMA_READ && earlier->wqe->wr.opcode == IBV_WR_RDMA_READ &&
            plan->remote.end - plan->remote.start > sizeof(uint64_t) &&
            earlier->remote.start - range_of(earlier->wqe->wr.sg_list).start !=
                plan->remote.start - range_of(wr->sg_list).start)
            report_conflict(MISTAKE_POSTED_TWICE, plan, "reads other bytes into the buffer of",
                            earlier);
        return;
    }
    plan->has_checksum = false;
    bool could_be_fenced = plan->qp == earlier->qp && !(wr->send_flags & IBV_SEND_INLINE);
    if (!could_be_fenced || !earlier->is_fenced)
        report_conflict(could_be_fenced ? MISTAKE_FENCE : MISTAKE_EARLY_USE, plan,
                        "sends from the buffer of", earlier);
}

static bool conflict_across_qps(const struct plan *earlier, const struct plan *plan)
{
    unsigned first = wqe_operation(earlier->wqe)->required_access;
    unsigned second = wqe_operation(plan->wqe)->required_access;
    /* Once it has started, the program may have learned from its peer that it has executed. */
    if (earlier->has_started)
        return false;
    if (first != second)
        return (first | second) & IBV_ACCESS_REMOTE_WRITE;
    return first == IBV_ACCESS_REMOTE_WRITE && earlier->has_checksum && plan->has_checksum &&
           earlier->remote.start == plan->remote.start && earlier->remote.end == plan->remote.end &&
           earlier->checksum != plan->checksum;
}

static void compare_targets(const struct plan *earlier, const struct plan *plan)
{
    if (earlier->target != plan->target || !ranges_overlap(earlier->remote, plan->remote))
        return;
    const struct operation *first = wqe_operation(earlier->wqe), *second = wqe_operation(plan->wqe);
    if (plan->qp != earlier->qp) {
        if (conflict_across_qps(earlier, plan))
            report_conflict(MISTAKE_QP_ORDER, plan, "reaches the same remote bytes as", earlier);
    } else if (first->is_rd_atomic && !earlier->is_fenced &&
               second->required_access != first->required_access &&
               second->required_access != IBV_ACCESS_REMOTE_READ) {
        report_conflict(MISTAKE_FENCE, plan, "changes the remote bytes of", earlier);
    }
}

void hazards_compare(struct plan *earlier, struct plan *plan, const struct ibv_send_wr *wr)
{
    if (plan->qp == earlier->qp && (wr->send_flags & IBV_SEND_FENCE))
        earlier->is_fenced = true;
    if (wqe_operation(plan->wqe)->is_local)
        return;
    if (wqe_operation(earlier->wqe)->is_rd_atomic)
        compare_buffers(earlier, plan, wr);
    compare_targets(earlier, plan);
}

/* Whether the earlier atomic's key, QP and port still work. After a failover they do not. */
static bool is_still_usable(uint32_t key, uint32_t qpn, const struct model_port **port)
{
    uint64_t status;
    struct settings settings;
    struct qp_record *record = record_find(qpn, &status);
    if (!record || !state_receives(status_state(status)) || !key_is_valid(key))
        return false;
    record_load(record, &settings);
    *port = model_device_port(model_device_at(record->device), settings.port);
    return *port && model_port_is_up(*port);
}

/*
 * Detect atomics on one word through two cards. A small shared table has the latest use of each
 * word. Both halves of an entry have a tag of the address, so a torn entry matches nothing.
 */
void hazards_check_card(const struct request *request, const struct plan *plan)
{
    const struct path *path = &request->qp->path;
    uint64_t hash = hash_mix(hash_mix(plan->target) + plan->remote.start), tag = hash >> 32;
    _Atomic uint64_t *use = shared->atomic_uses[hash % ATOMIC_USES];
    uint64_t key = atomic_exchange(&use[0], tag << 32 | request->wr->wr.atomic.rkey);
    uint64_t qpn = atomic_exchange(&use[1], tag << 32 | status_number(path->status));
    const struct model_port *other;
    if (key >> 32 == tag && qpn >> 32 == tag && is_still_usable(key, qpn, &other) &&
        other->device != path->to->device)
        model_mistake(MISTAKE_TWO_CARDS,
                      "ibv_post_send: " LABEL " reaches the word at %#llx through %s, and the last "
                      "atomic did through %s",
                      LABEL_ARGS(plan->label), (unsigned long long)plan->remote.iova,
                      MODEL_PORT_TEXT(path->to), MODEL_PORT_TEXT(other));
}
