/* udcm: the request and the reply are datagrams on the control channel. It needs no IP address. */
#include "connect/wireup.h"

static int dial(struct vbi_wireup *rail)
{
    return vbi_wireup_aim_control(rail, rail->route.to.control_qpn);
}

const struct vbi_method vbi_udcm = {"udcm", dial, NULL};
