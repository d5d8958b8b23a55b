/* The handshake's messages, and the profiles in them. */
#include "fuzz.h"

#include "connect/profile.h"

#include <verbena/endpoint.h>

static bool is_refused(int rc)
{
    return is_plain(vb_error()) &&
           (rc == VB_EREFUSED ? failed_as(rc, "version")
                              : failed_as(rc, "protocol") || failed_as(rc, "not-verbena"));
}

static bool lies_within(struct vbi_bytes part, const uint8_t *bytes, size_t len)
{
    return !part.len || (part.at >= bytes && part.at + part.len <= bytes + len);
}

static void try_profile(const uint8_t *bytes, size_t len)
{
    static struct vbi_profile profile, again;
    int rc = vbi_profile_read(bytes, len, &profile);
    if (rc < 0) {
        CHECK(is_refused(rc));
        return;
    }
    CHECK(is_plain(profile.host));
    CHECK(profile.port_count <= VBI_PROFILE_PORTS);
    CHECK(profile.address_count <= VBI_PROFILE_ADDRESSES);
    for (unsigned i = 0; i < profile.port_count; i++)
        CHECK(profile.ports[i].name.mtu >= 256 && profile.ports[i].name.mtu <= 4096);
    for (unsigned i = 0; i < profile.address_count; i++)
        CHECK(profile.addresses[i].port < profile.port_count ||
              profile.addresses[i].port == VBI_NO_PORT);

    uint8_t written[VBI_PROFILE_MAX];
    size_t written_len = vbi_profile_write(&profile, written);
    CHECK(vbi_profile_read(written, written_len, &again) == 0);
    CHECK(memcmp((const char *)&profile, (const char *)&again, sizeof profile) == 0);
    CHECK(vbi_profile_read(written, written_len - 1, &again) < 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    struct vbi_message message, again;
    try_profile(bytes, len);
    int rc = vbi_message_read(bytes, len, &message);
    if (rc < 0 || len > VBI_MESSAGE_MAX) {
        CHECK(rc == 0 || is_refused(rc));
        return 0;
    }
    CHECK(message.type && message.type < VBI_MSG_TYPES && message.reason < VBI_REASONS);
    CHECK(message.link.lane_count <= VBI_QUEUES_MAX && message.data.len <= VB_DATA_MAX);
    CHECK(lies_within(message.data, bytes, len) && lies_within(message.profile, bytes, len));
    CHECK(is_plain(message.text));
    if (message.profile.len)
        try_profile(message.profile.at, message.profile.len);

    /* Decoding normalizes a message, so it is the two encodings that must be equal. */
    uint8_t first[VBI_MESSAGE_MAX], second[VBI_MESSAGE_MAX];
    size_t first_len = vbi_message_write(&message, 0, first);
    CHECK(first_len && first_len <= len);
    CHECK(vbi_message_read(first, first_len, &again) == 0);
    CHECK(vbi_message_write(&again, 0, second) == first_len);
    CHECK(memcmp(first, second, first_len) == 0);
    CHECK(vbi_message_read(first, first_len - 1, &again) < 0);
    return 0;
}
