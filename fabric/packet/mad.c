#include "packet/mad.h"

#include "packet/bytes.h"

enum {
    COMMON_HEADER_BYTES = 24,
    SEND_OF_CM = 0x01070203, /* base version 1, class 7, class version 2, method 3 */
    FIRST_ATTRIBUTE = 0x10,
    DEFAULT_PKEY = 0xffff,
    REQ_GIDS_OFFSET = COMMON_HEADER_BYTES + 56
};

/* Bytes count from the end of the common header, and bits from the most significant. */
struct field {
    uint16_t member;
    uint8_t byte, bit, width;
};

#define FIELD(name, byte, bit, width)                \
    {                                                \
        offsetof(struct mad, name), byte, bit, width \
    }
#define IDS FIELD(local_id, 0, 0, 32), FIELD(remote_id, 4, 0, 32)

static const struct field req_fields[] = {
    FIELD(local_id, 0, 0, 32),
    FIELD(service_id, 8, 0, 64),
    FIELD(guid, 16, 0, 64),
    FIELD(qpn, 32, 0, 24),
    FIELD(responder_resources, 35, 0, 8),
    FIELD(initiator_depth, 39, 0, 8),
    FIELD(remote_response_time, 43, 0, 5),
    FIELD(transport, 43, 5, 2),
    FIELD(flow_control, 43, 7, 1),
    FIELD(psn, 44, 0, 24),
    FIELD(local_response_time, 47, 0, 5),
    FIELD(retry_count, 47, 5, 3),
    FIELD(pkey, 48, 0, 16),
    FIELD(mtu, 50, 0, 4),
    FIELD(rnr_retry_count, 50, 5, 3),
    FIELD(max_retries, 51, 0, 4),
    FIELD(has_srq, 51, 4, 1),
    FIELD(extended_transport, 51, 5, 3),
    FIELD(local_lid, 52, 0, 16),
    FIELD(remote_lid, 54, 0, 16),
    FIELD(rate, 91, 2, 6),
    FIELD(traffic_class, 92, 0, 8),
    FIELD(hop_limit, 93, 0, 8),
    FIELD(service_level, 94, 0, 4),
    FIELD(is_subnet_local, 94, 4, 1),
    FIELD(ack_timeout, 95, 0, 5),
};

static const struct field mra_fields[] = {
    IDS,
    FIELD(subject, 8, 0, 2),
    FIELD(service_time, 9, 0, 5),
};

static const struct field rej_fields[] = {
    IDS,
    FIELD(subject, 8, 0, 2),
    FIELD(info_bytes, 9, 0, 7),
    FIELD(reason, 10, 0, 16),
    FIELD(info, 12, 0, 64),
};

static const struct field rep_fields[] = {
    IDS,
    FIELD(qpn, 12, 0, 24),
    FIELD(eecn, 16, 0, 24),
    FIELD(psn, 20, 0, 24),
    FIELD(responder_resources, 24, 0, 8),
    FIELD(initiator_depth, 25, 0, 8),
    FIELD(flow_control, 26, 7, 1),
    FIELD(rnr_retry_count, 27, 0, 3),
    FIELD(has_srq, 27, 3, 1),
    FIELD(guid, 28, 0, 64),
};

static const struct field id_fields[] = {IDS};
static const struct field dreq_fields[] = {IDS, FIELD(qpn, 8, 0, 24)};

static const struct field sidr_req_fields[] = {
    FIELD(local_id, 0, 0, 32),
    FIELD(pkey, 4, 0, 16),
    FIELD(service_id, 8, 0, 64),
};

static const struct field sidr_rep_fields[] = {
    FIELD(remote_id, 0, 0, 32),   FIELD(reason, 4, 0, 8), FIELD(qpn, 8, 0, 24),
    FIELD(service_id, 12, 0, 64), FIELD(qkey, 20, 0, 32),
};

static const struct layout {
    const char *name;
    const struct field *fields;
    unsigned count, private_bytes;
} layouts[MAD_TYPE_COUNT] = {
#define LAYOUT(name, fields, private_bytes) \
    [MAD_##name] = {#name, fields, COUNT_OF(fields), private_bytes}
    LAYOUT(REQ, req_fields, 92),
    LAYOUT(MRA, mra_fields, 222),
    LAYOUT(REJ, rej_fields, 148),
    LAYOUT(REP, rep_fields, 196),
    LAYOUT(RTU, id_fields, 224),
    LAYOUT(DREQ, dreq_fields, 220),
    LAYOUT(DREP, id_fields, 224),
    LAYOUT(SIDR_REQ, sidr_req_fields, 216),
    LAYOUT(SIDR_REP, sidr_rep_fields, 136),
#undef LAYOUT
};

const char *mad_name(enum mad_type type)
{
    return layouts[type].name;
}

unsigned mad_private_bytes(enum mad_type type)
{
    return layouts[type].private_bytes;
}

/* The eight bytes that start with the field's first. Private data follows the last field. */
static uint64_t word_of(const struct field *field, const uint8_t *bytes)
{
    const uint8_t *at = bytes + COMMON_HEADER_BYTES + field->byte;
    return get_field(&at, 8);
}

static void write_field(const struct field *field, const struct mad *mad, uint8_t *bytes)
{
    uint8_t *at = bytes + COMMON_HEADER_BYTES + field->byte;
    uint64_t value;
    memcpy(&value, (const char *)mad + field->member, sizeof value);
    put_field(&at, 8, word_of(field, bytes) | value << (64 - field->width) >> field->bit);
}

static void parse_field(const struct field *field, const uint8_t *bytes, struct mad *mad)
{
    uint64_t value = word_of(field, bytes) << field->bit >> (64 - field->width);
    memcpy((char *)mad + field->member, &value, sizeof value);
}

struct packet mad_write(const struct mad *mad, uint8_t bytes[MAD_BYTES])
{
    const struct layout *layout = &layouts[mad->type];
    uint8_t *at = memset(bytes, 0, MAD_BYTES);
    put_field(&at, 4, SEND_OF_CM);
    put_field(&at, 4, 0); /* status */
    put_field(&at, 8, mad->transaction);
    put_field(&at, 2, FIRST_ATTRIBUTE + mad->type);
    for (unsigned i = 0; i < layout->count; i++)
        write_field(&layout->fields[i], mad, bytes);
    if (mad->type == MAD_REQ) {
        memcpy(bytes + REQ_GIDS_OFFSET, &mad->local_gid, sizeof mad->local_gid);
        memcpy(bytes + REQ_GIDS_OFFSET + 16, &mad->remote_gid, sizeof mad->remote_gid);
    }
    memcpy(bytes + MAD_BYTES - layout->private_bytes, mad->private_data, layout->private_bytes);
    return (struct packet){.service = SERVICE_UD,
                           .operation = OP_SEND_ONLY,
                           .pkey = DEFAULT_PKEY,
                           .dest_qpn = MANAGEMENT_QPN,
                           .source_qpn = MANAGEMENT_QPN,
                           .qkey = MAD_QKEY,
                           .payload = bytes,
                           .payload_bytes = MAD_BYTES};
}

bool mad_parse_bytes(const uint8_t bytes[MAD_BYTES], struct mad *mad)
{
    const uint8_t *at = bytes;
    if (get_field(&at, 4) != SEND_OF_CM)
        return false;
    get_field(&at, 4); /* status */
    uint64_t transaction = get_field(&at, 8), type = get_field(&at, 2) - FIRST_ATTRIBUTE;
    if (type >= MAD_TYPE_COUNT)
        return false;
    const struct layout *layout = &layouts[type];
    *mad = (struct mad){.type = type, .transaction = transaction};
    for (unsigned i = 0; i < layout->count; i++)
        parse_field(&layout->fields[i], bytes, mad);
    if (type == MAD_REQ) {
        memcpy(&mad->local_gid, bytes + REQ_GIDS_OFFSET, sizeof mad->local_gid);
        memcpy(&mad->remote_gid, bytes + REQ_GIDS_OFFSET + 16, sizeof mad->remote_gid);
    }
    memcpy(mad->private_data, bytes + MAD_BYTES - layout->private_bytes, layout->private_bytes);
    return true;
}

bool mad_parse(const struct packet *packet, struct mad *mad)
{
    return packet->service == SERVICE_UD && packet->operation == OP_SEND_ONLY &&
           packet->dest_qpn == MANAGEMENT_QPN && packet->qkey == MAD_QKEY &&
           packet->payload_bytes == MAD_BYTES && mad_parse_bytes(packet->payload, mad);
}

/* An IPv4 address follows twelve zeros, not the prefix that it has in a GID. */
static void put_address(uint8_t **at, struct model_ip ip)
{
    if (model_ip_is_v4(ip))
        memset(ip.bytes, 0, 12);
    memcpy(*at, &ip, sizeof ip);
    *at += sizeof ip;
}

static struct model_ip get_address(const uint8_t **at, bool v4)
{
    struct model_ip ip;
    memcpy(&ip, *at, sizeof ip);
    *at += sizeof ip;
    return v4 ? model_ip_v4(model_ip_low_word(ip)) : ip;
}

void mad_write_ip_header(const struct mad_ip_header *header, struct mad *mad)
{
    uint8_t *at = mad->private_data;
    put_field(&at, 1, 0); /* the header's version */
    put_field(&at, 1, (model_ip_is_v4(header->source) ? 4 : 6) << 4);
    put_field(&at, 2, header->source_port);
    put_address(&at, header->source);
    put_address(&at, header->destination);
}

bool mad_parse_ip_header(const struct mad *mad, struct mad_ip_header *header)
{
    const uint8_t *at = mad->private_data;
    unsigned version = get_field(&at, 1), ip_version = get_field(&at, 1) >> 4;
    header->source_port = get_field(&at, 2);
    header->source = get_address(&at, ip_version == 4);
    header->destination = get_address(&at, ip_version == 4);
    return version == 0 && (ip_version == 4 || ip_version == 6);
}
