#include "packet/probe.h"

#include "model/wire.h"
#include "packet/bytes.h"
#include "packet/socket.h"

#include <errno.h>

#define MARK UINT64_C(0xffff766270726f62) /* ending in "vbprob" */

void probe_write(const struct probe *probe, uint8_t out[PROBE_BYTES])
{
    put_field(&out, 8, MARK);
    put_field(&out, 1, probe->is_answer);
    put_field(&out, 1, probe->mtu);
    put_field(&out, 6, probe->token);
    memcpy(out, &probe->source, sizeof probe->source);
    memcpy(out + sizeof probe->source, &probe->destination, sizeof probe->destination);
}

bool probe_parse(const uint8_t *bytes, size_t size, struct probe *probe)
{
    if (size < PROBE_BYTES || get_field(&bytes, 8) != MARK)
        return false;
    probe->is_answer = get_field(&bytes, 1);
    probe->mtu = get_field(&bytes, 1);
    probe->token = get_field(&bytes, 6);
    memcpy(&probe->source, bytes, sizeof probe->source);
    memcpy(&probe->destination, bytes + sizeof probe->source, sizeof probe->destination);
    return !probe->is_answer || (probe->mtu >= IBV_MTU_256 && probe->mtu <= IBV_MTU_4096);
}

void probe_answer(int fd, uint8_t *bytes, size_t size, struct model_ip source, uint16_t port)
{
    struct probe probe;
    if (!probe_parse(bytes, size, &probe) || probe.is_answer)
        return;
    int saved = errno;
    probe_write(
        &(struct probe){true, probe.token, model_port_at(0)->mtu, source, model_wire_address()},
        bytes);
    socket_send_to(fd, &(struct udp_route){.address = source}, port,
                   (struct datagram){bytes, size, 0}, MSG_DONTWAIT);
    errno = saved;
}
