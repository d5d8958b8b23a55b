#include "rails.h"

struct report_text rails_settings(const vb_rail *rail)
{
    struct report_text result;
    int len =
        snprintf(result.text, sizeof result.text, "traffic class %u", (uint8_t)rail->traffic_class);
    if (rail->ack_timeout) /* iWARP has none of these */
        snprintf(result.text + len, sizeof result.text - len,
                 ", service level %u, P_Key 0x%04x, ACK timeout %u", rail->service_level,
                 rail->pkey, rail->ack_timeout);
    return result;
}

void rails_print(const vb_rail *rails)
{
    for (const vb_rail *rail = rails; rail; rail = rail->next)
        printf("  %s:%u, MTU %u, GID %s to %s\n    %s\n", rail->device, rail->port, rail->mtu,
               report_gid(rail->gid).text, report_gid(rail->peer_gid).text,
               rails_settings(rail).text);
}

json_t *rails_json(const vb_rail *rails)
{
    json_t *list = json_array();
    for (const vb_rail *rail = rails; rail; rail = rail->next)
        json_array_append_new(list, json_pack("{s:o, s:i, s:s, s:s, s:i, s:i, s:i, s:i, s:i}",
                                              "device", report_string(rail->device), "port",
                                              rail->port, "gid", report_gid(rail->gid).text,
                                              "peer_gid", report_gid(rail->peer_gid).text, "mtu",
                                              rail->mtu, "traffic_class", rail->traffic_class,
                                              "service_level", rail->service_level, "pkey",
                                              rail->pkey, "ack_timeout", rail->ack_timeout));
    return list;
}
