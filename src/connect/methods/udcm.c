/* udcm: the request and the reply are datagrams on the control channel. It needs no IP address. */
#include "connect/methods/methods.h"
#include "connect/methods/path_lookup.h"
#include "connect/wireup_steps.h"

static int open_channel(struct vbi_wireup *wireup)
{
    return vbi_wireup_address_control(wireup, wireup->route.to.control_qpn);
}

static int dial(struct vbi_wireup *wireup)
{
    return vbi_path_look_up(wireup, open_channel);
}

const struct vbi_method vbi_udcm = {VBI_UDCM, .dial = dial};

void vbi_udcm_receive(struct vbi_agent *agent, struct vbi_wireup *wireup,
                      const struct vbi_message *message)
{
    if (!wireup)
        wireup = vbi_map_get(&agent->wireups.by_name, message->recipient);
    /* An unknown sender gets no answer, since its address may be forged. Real ones send again. */
    if (!wireup && message->type == VBI_MSG_REQUEST && message->method == VBI_UDCM &&
        message->incarnation == agent->incarnation)
        vbi_wireup_await(agent, message->recipient, &vbi_udcm, message->source, &wireup);
    if (wireup && vbi_wireup_is_rdma(wireup))
        vbi_wireup_dispatch(wireup, message);
}
