#include "connect/message.h"

#include "base/error.h"

#include <verbena/endpoint.h>

static const char magic[4] = "VRBN";

enum part {
    CALL = 1,
    OFFER = 2,
    ADDRESS = 4,
    PROFILE = 8,
    REASON = 16,
    TEXT = 32,
    CLAIM = 64
};

static const uint8_t parts_of[VBI_MSG_TYPES] = {
    [VBI_MSG_REQUEST] = CALL | OFFER | TEXT,
    [VBI_MSG_REPLY] = OFFER | PROFILE,
    [VBI_MSG_PROBE] = ADDRESS,
    [VBI_MSG_PROOF] = ADDRESS,
    [VBI_MSG_REJECT] = REASON | TEXT,
    [VBI_MSG_BYE] = REASON | TEXT,
    [VBI_MSG_PING] = CLAIM,
    [VBI_MSG_PONG] = CLAIM,
    [VBI_MSG_PROFILE] = PROFILE,
};

void vbi_write_magic(struct vbi_writer *out)
{
    vbi_put_bytes(out, magic, sizeof magic);
    vbi_put_number(out, VBI_WIRE_VERSION, 1);
}

int vbi_read_magic(struct vbi_reader *in)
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

void vbi_port_name_write(struct vbi_writer *out, const struct vbi_port_name *name)
{
    VBI_PUT(out, name->guid);
    vbi_put_bytes(out, name->gid, sizeof name->gid);
    VBI_PUT(out, name->control_qpn);
    VBI_PUT(out, name->lid);
    VBI_PUT(out, name->pkey);
    VBI_PUT(out, name->mtu);
    VBI_PUT(out, name->card);
    VBI_PUT(out, name->number);
    VBI_PUT(out, name->gid_type);
    VBI_PUT(out, name->needs_grh);
}

void vbi_port_name_read(struct vbi_reader *in, struct vbi_port_name *name)
{
    VBI_GET(in, name->guid);
    vbi_get_bytes(in, name->gid, sizeof name->gid);
    VBI_GET(in, name->control_qpn);
    VBI_GET(in, name->lid);
    VBI_GET(in, name->pkey);
    VBI_GET(in, name->mtu);
    VBI_GET(in, name->card);
    VBI_GET(in, name->number);
    VBI_GET(in, name->gid_type);
    VBI_GET(in, name->needs_grh);
    name->mtu = VBI_CLAMP(name->mtu, 256, 4096);
}

static void write_call(struct vbi_writer *out, const struct vbi_message *message)
{
    VBI_PUT(out, message->session);
    VBI_PUT(out, message->main_rail);
    VBI_PUT(out, message->token);
    VBI_PUT(out, message->incarnation);
    VBI_PUT(out, message->xrc_domain);
    VBI_PUT(out, message->attempt);
    VBI_PUT(out, message->rank);
    VBI_PUT(out, message->method);
    VBI_PUT(out, message->service_level);
    vbi_port_name_write(out, &message->to);
}

static void read_call(struct vbi_reader *in, struct vbi_message *message)
{
    VBI_GET(in, message->session);
    VBI_GET(in, message->main_rail);
    VBI_GET(in, message->token);
    VBI_GET(in, message->incarnation);
    VBI_GET(in, message->xrc_domain);
    VBI_GET(in, message->attempt);
    VBI_GET(in, message->rank);
    VBI_GET(in, message->method);
    VBI_GET(in, message->service_level);
    vbi_port_name_read(in, &message->to);
    in->bad |= !message->session || !message->attempt || message->service_level > 15;
}

size_t vbi_message_write(const struct vbi_message *message, size_t pad_to,
                         uint8_t bytes[VBI_MESSAGE_MAX])
{
    struct vbi_writer out = vbi_writer(bytes, VBI_MESSAGE_MAX);
    unsigned parts = parts_of[message->type];
    vbi_write_magic(&out);
    VBI_PUT(&out, message->type);
    vbi_put_number(&out, 0, 2);
    VBI_PUT(&out, message->rail);
    VBI_PUT(&out, message->flags);
    if (parts & CALL)
        write_call(&out, message);
    if (parts & OFFER) {
        vbi_port_name_write(&out, &message->from);
        vbi_link_offer_write(&out, &message->link);
        vbi_put_blob(&out, message->data.at, message->data.len);
    }
    if (parts & ADDRESS)
        vbi_put_blob(&out, message->link.address.bytes, message->link.address.len);
    if (parts & PROFILE)
        vbi_put_blob(&out, message->profile.at, message->profile.len);
    if (parts & REASON) {
        VBI_PUT(&out, message->reason);
        VBI_PUT(&out, message->expected);
    }
    if (parts & CLAIM) {
        VBI_PUT(&out, message->atomic_region);
        VBI_PUT(&out, message->atomic_card);
    }
    if (parts & TEXT)
        vbi_put_blob(&out, message->text, strlen(message->text));
    size_t len = (size_t)(out.at - bytes);
    if (len < pad_to)
        memset(out.at, 0, pad_to - len);
    return out.bad ? 0 : VBI_MAX(len, pad_to);
}

int vbi_message_read(const uint8_t *bytes, size_t len, struct vbi_message *message)
{
    struct vbi_reader in = vbi_reader(bytes, len);
    *message = (struct vbi_message){0};
    int rc = vbi_read_magic(&in);
    if (rc < 0)
        return rc;
    VBI_GET(&in, message->type);
    vbi_get_number(&in, 2);
    VBI_GET(&in, message->rail);
    VBI_GET(&in, message->flags);
    in.bad |= !message->type || message->type >= VBI_MSG_TYPES;
    unsigned parts = in.bad ? 0 : parts_of[message->type];
    if (parts & CALL)
        read_call(&in, message);
    if (parts & OFFER) {
        vbi_port_name_read(&in, &message->from);
        vbi_link_offer_read(&in, &message->link);
        message->data.at = vbi_get_blob(&in, VB_DATA_MAX, &message->data.len);
    }
    if (parts & ADDRESS)
        vbi_link_address_read(&in, &message->link.address);
    if (parts & PROFILE)
        message->profile.at = vbi_get_blob(&in, VBI_MESSAGE_MAX, &message->profile.len);
    if (parts & REASON) {
        VBI_GET(&in, message->reason);
        VBI_GET(&in, message->expected);
        if (message->reason >= VBI_REASONS)
            message->reason = VBI_WHY_DECLINED;
    }
    if (parts & CLAIM) {
        VBI_GET(&in, message->atomic_region);
        VBI_GET(&in, message->atomic_card);
    }
    if (parts & TEXT)
        vbi_get_text(&in, message->text, sizeof message->text);
    return in.bad ? vbi_fail(VB_EPEER, "protocol", "the peer sent a malformed message") : 0;
}
