#include "discover/verbs.h"

#include "base/util.h"

enum {
    TO_INIT = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    PEER = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
    RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    REQUESTER = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC
};

/* What each kind of queue pair needs besides the bits that all do. A card refuses any other bit. */
static const struct masks {
    enum ibv_qp_type type;
    int init, rtr, rts;
} masks_by_type[] = {
    {IBV_QPT_RC, IBV_QP_ACCESS_FLAGS, PEER | RESPONDER, REQUESTER},
    {IBV_QPT_UC, IBV_QP_ACCESS_FLAGS, PEER, 0},
    {IBV_QPT_UD, IBV_QP_QKEY, 0, 0},
    {IBV_QPT_XRC_SEND, IBV_QP_ACCESS_FLAGS, PEER, REQUESTER},
    {IBV_QPT_XRC_RECV, IBV_QP_ACCESS_FLAGS, PEER | RESPONDER, IBV_QP_TIMEOUT},
};

int vbi_qp_mask(enum ibv_qp_type type, enum ibv_qp_state state)
{
    for (size_t i = 0; i < VBI_COUNT(masks_by_type); i++) {
        const struct masks *masks = &masks_by_type[i];
        if (masks->type == type && state == IBV_QPS_INIT)
            return IBV_QP_STATE | TO_INIT | masks->init;
        if (masks->type == type && state == IBV_QPS_RTR)
            return IBV_QP_STATE | masks->rtr;
        if (masks->type == type && state == IBV_QPS_RTS)
            return IBV_QP_STATE | IBV_QP_SQ_PSN | masks->rts;
    }
    return 0;
}

uint32_t vbi_mtu_bytes(unsigned mtu)
{
    return 128u << VBI_CLAMP(mtu, IBV_MTU_256, IBV_MTU_4096);
}

enum ibv_mtu vbi_mtu_fitting(uint32_t bytes)
{
    enum ibv_mtu mtu = IBV_MTU_4096;
    while (mtu > IBV_MTU_256 && vbi_mtu_bytes(mtu) > bytes)
        mtu--;
    return mtu;
}

const vb_port *vbi_find_port(const vb_host *host, struct ibv_context *context, uint32_t number)
{
    VBI_WALK_PORTS (port, host)
        if (context && port->number == number && !strcmp(port->device->name, context->device->name))
            return port;
    return NULL;
}
