/*
 * Atomics on one word through two cards. The fabric remembers the latest use of each word in a
 * small table that all processes share. An entry is two words, each with a tag of the address, so
 * that one torn by two writers matches nothing.
 */
#include "model/hash.h"
#include "strict/plan.h"

/* After a failover, or with the memory registered anew, the old card has finished with the word. */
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

void atomics_check_card(const struct request *request, const struct plan *plan)
{
    const struct link *link = &request->qp->link;
    uint64_t hash = model_mix(model_mix(plan->target) + plan->remote.start), tag = hash >> 32;
    _Atomic uint64_t *use = shared->atomic_uses[hash % ATOMIC_USES];
    uint64_t key = atomic_exchange(&use[0], tag << 32 | request->wr->wr.atomic.rkey);
    uint64_t qpn = atomic_exchange(&use[1], tag << 32 | status_number(link->status));
    const struct model_port *other;
    if (key >> 32 == tag && qpn >> 32 == tag && is_still_usable(key, qpn, &other) &&
        other->device != link->to->device)
        model_mistake(MISTAKE_TWO_CARDS,
                      "ibv_post_send: " LABEL " reaches the word at %#llx through %s, and the last "
                      "atomic did through %s",
                      LABEL_ARGS(plan->label), (unsigned long long)plan->remote.start,
                      MODEL_PORT_TEXT(link->to), MODEL_PORT_TEXT(other));
}
