/*
 * The handshake and a memory key, byte for byte in version 2 of the wire. A later release with that
 * version must read them, and may only write more after them.
 */
#include "connect/profile.h"
#include "connect/transports.h"
#include "harness/harness.h"
#include "harness/hex.h"
#include "protocol/memory.h"

#define MAGIC "5652424e 02"
#define PORT_NAME \
    "a100000003c90200 fe800000000000000002c903000000a1 11000000 0200 ffff 0008 0000 00 01 01 00"
#define LINK_OFFER                                                                                \
    "00 2100000000000000 0000004000000000 22000000 00000800 00 01 01 01 02 01 00800000 20000000 " \
    "0100 23"

#define CALL                                                                               \
    "0200000000000000 0300000000000000 0400000000000000 0500000000000000 0600000000000000" \
    "07000000 08000000 01 03 6a 00" PORT_NAME

static const char request[] =
    MAGIC "01 0000 0100000000000000 02" CALL PORT_NAME LINK_OFFER "0200 6869"
          "0100 61 07";

static const char reply[] = MAGIC "03 0000 0100000000000000 00" PORT_NAME LINK_OFFER "0000"
                                  "0100 70 0b00000000000000";

static const char bye[] = MAGIC "08 0000 0100000000000000 08 06 09000000 0200 6f6b";

static const char claim[] = MAGIC "09 0000 0100000000000000 04 0500000000000000 01 07";

static const char profile[] = MAGIC "0100000000000000 0200000000000000 0300000000000000"
                                    "0400000000000000 86"
                                    "2f1d 301d 311d 321d 0300 10 07 01 01 01 0100 62 0580" PORT_NAME
                                    "a0860100 3412 01 01 00 01 02 01 0300 030201"
                                    "00000000000000000000ffff0a000002 0580 0000 00 08 01";

static const char key[] =
    "02 03 01 00 0100000000000000 0010000000000000 0020000000000000 0500000000000000"
    "0600000000000000 2a000000 00000000 0000000000000000";

static uint8_t frozen[VBI_MESSAGE_MAX], written[VBI_MESSAGE_MAX];

static size_t load_hex(const char *hex)
{
    return parse_hex(hex, frozen);
}

/* Each is also written again, so a field that is not named below cannot change its width. */
static struct vbi_message read_message(const char *hex, uint8_t type)
{
    struct vbi_message message;
    size_t len = load_hex(hex);
    CHECK_EQ(vbi_message_read(frozen, len, &message), 0);
    CHECK_EQ(message.type, type);
    CHECK_RANGE(vbi_message_write(&message, 0, written), len, sizeof written);
    CHECK_MEM(written, frozen, len);
    return message;
}

#define EXPECT_FIELDS(expected, ...)                   \
    do {                                               \
        const uint64_t fields[] = {__VA_ARGS__};       \
        for (size_t i = 0; i < VBI_COUNT(fields); i++) \
            CHECK_EQ(fields[i], (expected) + i);       \
    } while (0)

TEST(a_request_of_version_2_is_understood)
{
    struct vbi_message got = read_message(request, VBI_MSG_REQUEST);
    EXPECT_FIELDS(1, got.recipient, got.session, got.main_rail, got.token, got.incarnation,
                  got.xrc_domain, got.attempt, got.rank);
    EXPECT_FIELDS(0x21, got.link.domain_id, got.link.id, got.link.address.bytes[0]);
    CHECK_EQ(got.link.transport, VBI_VERBS);
    CHECK(got.link.has_host_access);
    CHECK_EQ(got.flags, VBI_WANTS_PROFILE);
    CHECK_EQ(got.service_level, 3);
    CHECK_EQ(got.traffic_class, 106);
    CHECK_EQ(got.from.guid, 0x0002c903000000a1);
    CHECK_EQ(got.from.lid, 2);
    CHECK_EQ(got.to.mtu, 2048);
    CHECK_EQ(got.link.lanes[0].size, 32768);
    CHECK_MEM(got.data.at, "hi", 2);
    CHECK_EQ(got.transports, VBI_HAS_ALL);
    CHECK_STR(got.text, "a");
}

TEST(a_reply_a_bye_and_a_claim_of_version_2_are_understood)
{
    CHECK_MEM(read_message(reply, VBI_MSG_REPLY).profile.at, "p", 1);
    struct vbi_message got = read_message(bye, VBI_MSG_BYE);
    CHECK_EQ(got.flags, VBI_TELLS_EXPECTED);
    CHECK_EQ(got.reason, VBI_WHY_CLOSED);
    CHECK_EQ(got.expected, 9);
    got = read_message(claim, VBI_MSG_PING);
    CHECK_EQ(got.atomic_region, 5);
    CHECK_EQ(got.atomic_card, 1);
}

TEST(a_later_release_may_add_features_and_fields)
{
    struct vbi_message got;
    size_t len = load_hex(request);
    frozen[6] = frozen[7] = 0xff;
    memset(frozen + len, 0xff, 16);
    CHECK_EQ(vbi_message_read(frozen, len + 16, &got), 0);
    CHECK_STR(got.text, "a");
}

TEST(an_earlier_or_later_version_is_refused)
{
    struct vbi_message got;
    size_t len = load_hex(request);
    for (frozen[4] = 1; frozen[4] <= 3; frozen[4] += 2) {
        CHECK_EQ(vbi_message_read(frozen, len, &got), VB_EREFUSED);
        CHECK_STR(vb_error_id(), "version");
    }
}

TEST(a_profile_of_version_2_is_understood)
{
    static struct vbi_profile got;
    size_t len = load_hex(profile);
    CHECK_EQ(vbi_profile_read(frozen, len, &got), 0);
    EXPECT_FIELDS(1, got.incarnation, got.token, got.xrc_domain, got.shm_name);
    CHECK_EQ(got.transports, VBI_HAS_SHM | VBI_HAS_TCP | VBI_NO_CARD);
    EXPECT_FIELDS(7471, got.tcp.open, got.cm.open, got.tcp.spare, got.cm.spare);
    CHECK_EQ(got.ports[0].speed_mbps, 100000);
    CHECK_EQ(vbi_profile_find_pkey(&got, got.ports, 5), 0x8005);
    CHECK_EQ(got.ports[0].queue_count, 2);
    CHECK_EQ(got.addresses[0].pkey, 0x8005);
    CHECK_RANGE(vbi_profile_write(&got, written), len, sizeof written);
    CHECK_MEM(written, frozen, len);
}

TEST(a_key_of_version_2_is_understood)
{
    struct vbi_remote remote;
    struct vbi_key_owner owner;
    uint64_t region_len;
    CHECK_EQ(vb_key_check(frozen, load_hex(key), &region_len), 0);
    CHECK_EQ(region_len, 0x2000);
    CHECK_EQ(vbi_key_locate(frozen, VB_MEM_PUT, 8, 8, &remote, &owner), 0);
    CHECK_EQ(remote.address, 0x1008);
    CHECK_EQ(owner.domain, 1);
    CHECK_EQ(owner.region, 5);
    CHECK_EQ(remote.secret, 6);
    CHECK_EQ(vbi_key_locate(frozen, VB_MEM_ATOMIC, 8, 8, &remote, &owner), VB_EACCESS);
}
