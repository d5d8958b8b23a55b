#include "connect/message.h"

#include <verbena/endpoint.h>

static const char magic[4] = "VRBN";

enum part {
    CALL = 1,
    OFFER = 2,
    ADDRESS = 4,
    PROFILE = 8,
    REASON = 16,
    TEXT = 32,
    CLAIM = 64,
    HISTORY = 128
};

static const uint8_t parts_of[VBI_MSG_TYPES] = {
    [VBI_MSG_REQUEST] = CALL | OFFER | TEXT,
    [VBI_MSG_REPLY] = OFFER | PROFILE | HISTORY,
    [VBI_MSG_PROBE] = ADDRESS,
    [VBI_MSG_PROOF] = ADDRESS,
    [VBI_MSG_REJECT] = REASON | TEXT,
    [VBI_MSG_BYE] = REASON | TEXT,
    [VBI_MSG_PING] = CLAIM,
    [VBI_MSG_PONG] = CLAIM,
    [VBI_MSG_PROFILE] = PROFILE,
};

void vbi_write_magic(struct vbi_wire *out)
{
    vbi_put_bytes(out, magic, sizeof magic);
    vbi_put_number(out, VBI_WIRE_VERSION, 1);
}

int vbi_read_magic(struct vbi_wire *in)
{
    char start[sizeof magic];
    vbi_get_bytes(in, start, sizeof start);
    unsigned version = vbi_get_number(in, 1);
    if (in->bad || memcmp(start, magic, sizeof magic) != 0)
        return vbi_fail(VB_EPEER, "not-verbena", "what answers there is not a Verbena program");
    if (version != VBI_WIRE_VERSION)
        return vbi_fail(VB_EREFUSED, "version",
                        "the peer speaks version %u of the wire protocol, and this library version "
                        "%d; upgrade the older of the two",
                        version, VBI_WIRE_VERSION);
    return 0;
}

void vbi_port_name_wire(struct vbi_wire *wire, struct vbi_port_name *name)
{
    VBI_FIELD(wire, name->guid);
    vbi_wire_bytes(wire, name->gid, sizeof name->gid);
    VBI_FIELD(wire, name->control_qpn);
    VBI_FIELD(wire, name->lid);
    VBI_FIELD(wire, name->pkey);
    VBI_FIELD(wire, name->mtu);
    VBI_FIELD(wire, name->interface);
    VBI_FIELD(wire, name->card);
    VBI_FIELD(wire, name->number);
    VBI_FIELD(wire, name->gid_type);
    VBI_FIELD(wire, name->needs_grh);
    if (wire->is_reader)
        name->mtu = VBI_CLAMP(name->mtu, 256, 4096);
}

static void wire_call(struct vbi_wire *wire, struct vbi_message *message)
{
    VBI_FIELD(wire, message->session);
    VBI_FIELD(wire, message->main_rail);
    VBI_FIELD(wire, message->token);
    VBI_FIELD(wire, message->incarnation);
    VBI_FIELD(wire, message->xrc_domain);
    VBI_FIELD(wire, message->attempt);
    VBI_FIELD(wire, message->rank);
    VBI_FIELD(wire, message->method);
    VBI_FIELD(wire, message->service_level);
    VBI_FIELD(wire, message->traffic_class);
    VBI_FIELD(wire, message->sibling);
    vbi_port_name_wire(wire, &message->to);
    wire->bad |=
        wire->is_reader && (!message->session || !message->attempt || message->service_level > 15 ||
                            message->sibling >= VBI_SIBLINGS_MAX);
}

static void wire_message(struct vbi_wire *wire, struct vbi_message *message)
{
    uint16_t features = 0;
    VBI_FIELD(wire, message->type);
    VBI_FIELD(wire, features);
    VBI_FIELD(wire, message->recipient);
    VBI_FIELD(wire, message->flags);
    wire->bad |= !message->type || message->type >= VBI_MSG_TYPES;
    unsigned parts = wire->bad ? 0 : parts_of[message->type];
    if (parts & CALL)
        wire_call(wire, message);
    if (parts & OFFER) {
        vbi_port_name_wire(wire, &message->from);
        vbi_link_offer_wire(wire, &message->link);
        vbi_wire_blob(wire, &message->data, VB_DATA_MAX);
    }
    if (parts & ADDRESS)
        vbi_link_address_wire(wire, &message->link.address);
    if (parts & PROFILE)
        vbi_wire_blob(wire, &message->profile, VBI_MESSAGE_MAX);
    if (parts & HISTORY)
        VBI_FIELD(wire, message->first_link);
    if (parts & REASON) {
        VBI_FIELD(wire, message->reason);
        VBI_FIELD(wire, message->expected);
    }
    if (parts & CLAIM) {
        VBI_FIELD(wire, message->atomic_region);
        VBI_FIELD(wire, message->atomic_card);
        VBI_FIELD(wire, message->ports_epoch);
    }
    if (parts & TEXT)
        vbi_wire_text(wire, message->text, sizeof message->text);
    if (parts & CALL)
        VBI_FIELD(wire, message->transports);
}

size_t vbi_message_write(const struct vbi_message *message, size_t pad_to,
                         uint8_t bytes[VBI_MESSAGE_MAX])
{
    struct vbi_wire out = vbi_writer(bytes, VBI_MESSAGE_MAX);
    vbi_write_magic(&out);
    wire_message(&out, (struct vbi_message *)message);
    size_t len = (size_t)(out.at - bytes);
    if (len < pad_to)
        memset(out.at, 0, pad_to - len);
    return out.bad ? 0 : VBI_MAX(len, pad_to);
}

int vbi_message_read(const uint8_t *bytes, size_t len, struct vbi_message *message)
{
    struct vbi_wire in = vbi_reader(bytes, len);
    *message = (struct vbi_message){0};
    VBI_TRY(vbi_read_magic(&in));
    wire_message(&in, message);
    if (message->reason >= VBI_REASONS)
        message->reason = VBI_WHY_DECLINED;
    return in.bad ? vbi_fail(VB_EPEER, "protocol", "the peer sent a malformed message") : 0;
}
