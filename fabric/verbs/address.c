/* Address handles and multicast attachments. */
#include "control/address.h"
#include "model/explain.h"
#include "queues/qp.h"
#include "verbs/entry.h"

#include <netinet/ip.h>
#include <string.h>

enum {
    REPLY_HOP_LIMIT = 0xff
};

struct attachment {
    struct node node;
    struct reference *reference;
};

static int create_handle(struct ah *ah, struct ibv_pd *pd, const struct ibv_ah_attr *attr)
{
    struct context *context = context_of(pd->context);
    if (context->device->is_iwarp)
        return model_refuse(EOPNOTSUPP, "ibv_create_ah: iWARP has no datagrams");
    int error = check_feature("ibv_create_ah", pd->context, MODEL_UD);
    if (error || (error = check_address("ibv_create_ah", context, attr)))
        return error;
    ah->id = shared_serial();
    ah->ibv = (struct ibv_ah){pd->context, pd, ah->id};
    ah->address = *attr;
    ((struct pd *)pd)->object.users++;
    object_add(&ah->object, KIND_AH, context);
    return 0;
}

MODEL_EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    neighbour_await(context_of(pd->context)->device, attr);
    if (ENTER_TO_CREATE(ibv_create_ah, pd->context, KIND_AH))
        return NULL;
    struct ah *ah = calloc(1, sizeof(*ah));
    return verb_leave_with(ah, ah ? create_handle(ah, pd, attr) : ENOMEM);
}

MODEL_EXPORT int ibv_destroy_ah(struct ibv_ah *ibv)
{
    struct ah *ah = (struct ah *)ibv;
    int result;
    if (!verb_enter_to_destroy("ibv_destroy_ah", &ah->object, &result))
        return result;
    ((struct pd *)ibv->pd)->object.users--;
    object_remove(&ah->object);
    free(ah);
    return verb_leave(0);
}

static union ibv_gid gid_of_ipv4(uint32_t network_order)
{
    return model_ip_to_gid(model_ip_v4(ntohl(network_order)));
}

/* Fill in the route back to a header's source. Returns the index of its destination GID, or -1. */
static int reverse_route(const struct model_port *port, const struct ibv_grh *grh,
                         struct ibv_global_route *route)
{
    uint32_t first_word = ntohl(grh->version_tclass_flow);
    if (first_word >> 28 == 6) {
        int roce_type = grh->next_hdr == IPPROTO_UDP ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
        *route = (struct ibv_global_route){grh->sgid, first_word & IB_GRH_FLOWLABEL_MASK, 0,
                                           REPLY_HOP_LIMIT, first_word >> 20};
        return model_gid_index(port, &grh->dgid, port->link == MODEL_IB ? -1 : roce_type);
    }
    struct iphdr header;
    memcpy(&header, (const char *)(grh + 1) - sizeof(header), sizeof(header));
    union ibv_gid local = gid_of_ipv4(header.daddr);
    *route =
        (struct ibv_global_route){gid_of_ipv4(header.saddr), 0, 0, REPLY_HOP_LIMIT, header.tos};
    return model_gid_index(port, &local, IBV_GID_TYPE_ROCE_V2);
}

MODEL_EXPORT int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t number, struct ibv_wc *wc,
                                     struct ibv_grh *grh, struct ibv_ah_attr *attr)
{
    const struct model_port *port = model_device_port(context_of(context)->device, number);
    *attr = (struct ibv_ah_attr){.dlid = wc->slid,
                                 .sl = wc->sl,
                                 .src_path_bits = wc->dlid_path_bits,
                                 .is_global = !!(wc->wc_flags & IBV_WC_GRH),
                                 .port_num = number};
    if (!attr->is_global)
        return 0;
    int index = port && grh ? reverse_route(port, grh, &attr->grh) : -1;
    attr->grh.sgid_index = index;
    if (index < 0)
        model_refuse(EINVAL, "ibv_init_ah_from_wc: the header's destination is no GID of port %u",
                     number);
    return index < 0 ? -1 : 0;
}

MODEL_EXPORT struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc,
                                                  struct ibv_grh *grh, uint8_t number)
{
    struct ibv_ah_attr attr;
    return ibv_init_ah_from_wc(pd->context, number, wc, grh, &attr) ? NULL
                                                                    : ibv_create_ah(pd, &attr);
}

/* Before INIT a queue pair has no port, so use its device's first. */
static const struct model_port *port_of(const struct qp *qp)
{
    return qp->port ? qp->port : model_device_port(qp->object.context->device, 1);
}

static struct attachment *find_attachment(struct qp *qp, const union ibv_gid *gid, uint16_t lid)
{
    LIST_EACH (struct attachment, attachment, qp->attachments, node)
        if (reference_number(attachment->reference, group_name(port_of(qp), gid, lid)))
            return attachment;
    return NULL;
}

static int attach(struct qp *qp, const union ibv_gid *gid, uint16_t lid)
{
    static const char call[] = "ibv_attach_mcast";
    if (check_feature(call, qp->ibv.context, MODEL_MULTICAST))
        return EOPNOTSUPP;
    if (qp->ibv.qp_type != IBV_QPT_UD)
        return model_refuse(EINVAL, "%s: QP %#x is not UD", call, qp->ibv.qp_num);
    if (!model_ip_is_multicast(model_gid_to_ip(gid)))
        return model_refuse(EINVAL, "%s: %s is no multicast GID", call, GID_TEXT(gid));
    if (port_of(qp)->link == MODEL_IB &&
        check_limit(call, "the LID", lid, FIRST_MULTICAST_LID, PERMISSIVE_LID - 1))
        return EINVAL;
    if (find_attachment(qp, gid, lid))
        return 0;

    struct attachment *attachment = calloc(1, sizeof(*attachment));
    if (attachment)
        attachment->reference =
            reference_add(TABLE_ATTACHMENTS, qp->ibv.qp_num, group_name(port_of(qp), gid, lid));
    if (!attachment || !attachment->reference) {
        free(attachment);
        return refuse_no_memory(call);
    }
    list_add(&qp->attachments, &attachment->node);
    qp->object.users++;
    return 0;
}

MODEL_EXPORT int ibv_attach_mcast(struct ibv_qp *ibv, const union ibv_gid *gid, uint16_t lid)
{
    struct qp *qp = (struct qp *)ibv;
    int error = ENTER_OBJECT(ibv_attach_mcast, &qp->object);
    return error ? error : verb_leave(attach(qp, gid, lid));
}

MODEL_EXPORT int ibv_detach_mcast(struct ibv_qp *ibv, const union ibv_gid *gid, uint16_t lid)
{
    struct qp *qp = (struct qp *)ibv;
    if (object_is_inherited(&qp->object))
        return refuse_inherited("ibv_detach_mcast");
    control_lock();
    struct attachment *attachment = find_attachment(qp, gid, lid);
    if (!attachment)
        return verb_leave(model_refuse(EINVAL, "ibv_detach_mcast: QP %#x is not attached to %s",
                                       ibv->qp_num, GID_TEXT(gid)));
    reference_drop(TABLE_ATTACHMENTS, attachment->reference);
    list_remove(&attachment->node);
    free(attachment);
    qp->object.users--;
    return verb_leave(0);
}
