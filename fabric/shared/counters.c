#include "shared/counters.h"

#include "shared/objects.h"

/* Add what a requester counted to the total of its own port, or of the port at the other end. */
static void add_traffic(struct traffic *total, struct traffic *part, bool other_end)
{
    total->packets_out += other_end ? part->packets_in : part->packets_out;
    total->bytes_out += other_end ? part->bytes_in : part->bytes_out;
    total->packets_in += other_end ? part->packets_out : part->packets_in;
    total->bytes_in += other_end ? part->bytes_out : part->bytes_in;
}

void counters_fold(struct qp_record *record)
{
    struct traffic *traffic = &record->traffic;
    if (!traffic->packets_out && !traffic->packets_in)
        return;
    if (record->traffic_from != MODEL_NONE)
        add_traffic(&shared->ports[record->traffic_from].traffic, traffic, false);
    if (record->traffic_to != MODEL_NONE)
        add_traffic(&shared->ports[record->traffic_to].traffic, traffic, true);
    WRITE_ONCE(traffic->packets_out, 0);
    WRITE_ONCE(traffic->bytes_out, 0);
    WRITE_ONCE(traffic->packets_in, 0);
    WRITE_ONCE(traffic->bytes_in, 0);
}

void counters_set_ports(struct qp_record *record, uint32_t from, uint32_t to)
{
    if (READ_ONCE(record->traffic_from) == from && READ_ONCE(record->traffic_to) == to)
        return;
    counters_fold(record);
    WRITE_ONCE(record->traffic_from, from);
    WRITE_ONCE(record->traffic_to, to);
}

void counters_read(const struct model_port *port, struct port_counters *counters)
{
    *counters = (struct port_counters){0};
    control_lock();
    int error = shared_attach();
    control_unlock();
    if (error)
        return;

    struct traffic total = {0};
    add_traffic(&total, &shared->ports[port->index].traffic, false);
    TABLE_EACH (record, qps, TABLE_QPS) {
        if (record->traffic_from == port->index)
            add_traffic(&total, &record->traffic, false);
        if (record->traffic_to == port->index)
            add_traffic(&total, &record->traffic, true);
    }
    counters->xmit_packets = total.packets_out;
    counters->xmit_bytes = total.bytes_out;
    counters->rcv_packets = total.packets_in;
    counters->rcv_bytes = total.bytes_in;
}
