#include "connect/quota.h"

enum {
    DISCARDS_FREELY = 512,
    DISCARDS_MAX = 3 * DISCARDS_FREELY,
    DISCARD_SHARE = 8,
    DESCRIPTOR_SHARE = 8, /* A handshake holds up to three. */
    OVER_SOCKETS_MIN = 2
};

int vbi_quota_get(struct vbi_agent *agent, const uint8_t source[16], bool uses_sockets,
                  struct vbi_quota **out)
{
    /* Any local user can call from any loopback address, so they all count as one. */
    uint64_t key = vbi_ip_is_loopback(agent->host, source) ? 2 : vbi_hash(0, source, 16) | 1;
    key = key << 1 | uses_sockets;
    struct vbi_quota *quota = vbi_map_get(&agent->quotas.by_source, key);
    if (!quota) {
        quota = calloc(1, sizeof *quota);
        int rc = quota ? vbi_map_put(&agent->quotas.by_source, key, quota) : vbi_no_memory();
        if (rc < 0) {
            free(quota);
            return rc;
        }
        quota->key = key;
        quota->uses_sockets = uses_sockets;
        vbi_list_init(&quota->slots);
        vbi_append(&agent->quotas.all, &quota->node);
    }
    quota->refs++;
    *out = quota;
    return 0;
}

void vbi_quota_drop(struct vbi_agent *agent, struct vbi_quota *quota)
{
    if (!quota || --quota->refs)
        return;
    vbi_map_remove(&agent->quotas.by_source, quota->key);
    vbi_unlist(&quota->node);
    free(quota);
}

/*
 * Only the data path frees links, so nobody can be made to give them back. Instead, once there
 * are many, a source may hold only a share of the room that is left.
 */
static bool has_room_for_discards(const struct vbi_agent *agent, const struct vbi_quota *quota)
{
    return agent->quotas.discards < DISCARDS_FREELY ||
           agent->quotas.discards + DISCARD_SHARE * (quota->discards + quota->handshakes) <
               DISCARDS_MAX;
}

int vbi_quota_admit(const struct vbi_agent *agent, const struct vbi_quota *quota,
                    struct vbi_slot **victim)
{
    *victim = NULL;
    if (!has_room_for_discards(agent, quota))
        return vbi_fail(VB_EAGAIN, "again", "%u failed handshakes wait there to be freed",
                        agent->quotas.discards);
    bool lacks_descriptors =
        quota->uses_sockets &&
        agent->quotas.over_sockets >=
            VBI_MAX(vbi_descriptor_limit() / DESCRIPTOR_SHARE, OVER_SOCKETS_MIN);
    if (agent->quotas.handshakes < VBI_HANDSHAKES_MAX && !lacks_descriptors)
        return 0;
    const struct vbi_quota *largest = quota;
    VBI_EACH (other, &agent->quotas.all, struct vbi_quota, node) {
        if (other->handshakes > largest->handshakes && (other->uses_sockets || !lacks_descriptors))
            largest = other;
    }
    /* With a difference of one, two sources would take the same slot from each other in turn. */
    if (largest->handshakes < quota->handshakes + 2)
        return vbi_fail(VB_EAGAIN, "again", "it has %u handshakes under way%s",
                        agent->quotas.handshakes,
                        lacks_descriptors ? ", and its `ulimit -n` allows no more" : "");
    *victim = VBI_FIRST(&largest->slots, struct vbi_slot, node);
    return 0;
}

void vbi_quota_take_slot(struct vbi_agent *agent, struct vbi_slot *slot)
{
    vbi_append(&slot->quota->slots, &slot->node);
    slot->quota->handshakes++;
    agent->quotas.handshakes++;
    agent->quotas.over_sockets += slot->quota->uses_sockets;
}

void vbi_quota_free_slot(struct vbi_agent *agent, struct vbi_slot *slot)
{
    if (!vbi_listed(&slot->node))
        return;
    vbi_unlist(&slot->node);
    slot->quota->handshakes--;
    agent->quotas.handshakes--;
    agent->quotas.over_sockets -= slot->quota->uses_sockets;
}
