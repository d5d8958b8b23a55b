/*
 * The handshake and a memory key, byte for byte in version 2 of the wire. A later release with that
 * version must read them, and may only write more after them.
 */
#include "connect/profile.h"
#include "protocol/memory.h"
#include "unit.h"

#define MAGIC "5652424e 02"
#define PORT_NAME \
    "a100000003c90200 fe800000000000000002c903000000a1 11000000 0200 ffff 0008 00 01 01 00"
#define LINK_OFFER                                                                             \
    "00 2100000000000000 0000004000000000 22000000 00000800 00 01 01 02 01 00800000 20000000 " \
    "0100 23"

#define CALL                                                                               \
    "0200000000000000 0300000000000000 0400000000000000 0500000000000000 0600000000000000" \
    "07000000 08000000 01 03" PORT_NAME

static const char request[] =
    MAGIC "01 0000 0100000000000000 02" CALL PORT_NAME LINK_OFFER "0200 6869"
          "0100 61";

static const char reply[] = MAGIC "03 0000 0100000000000000 00" PORT_NAME LINK_OFFER "0000"
                                  "0100 70";

static const char bye[] = MAGIC "08 0000 0100000000000000 08 06 09000000 0200 6f6b";

static const char claim[] = MAGIC "09 0000 0100000000000000 04 0500000000000000 01";

static const char profile[] = MAGIC "0100000000000000 0200000000000000 0300000000000000"
                                    "2f1d 301d 01 01 0100 62" PORT_NAME "01 01 01 02 0300 030201"
                                    "00000000000000000000ffff0a000002 0580 00 08 01";

static const char key[] =
    "02 03 01 00 0100000000000000 0010000000000000 0020000000000000 0500000000000000 2a000000";

static uint8_t frozen[VBI_MESSAGE_MAX], written[VBI_MESSAGE_MAX];

static size_t thaw(const char *hex)
{
    return unit_thaw(hex, frozen);
}

/* Each is also written again, so a field that is not named below cannot change its width. */
static struct vbi_message read_message(const char *hex, uint8_t type)
{
    struct vbi_message message;
    size_t len = thaw(hex);
    assert_int_equal(vbi_message_read(frozen, len, &message), 0);
    assert_int_equal(message.type, type);
    assert_in_range(vbi_message_write(&message, 0, written), len, sizeof written);
    assert_memory_equal(written, frozen, len);
    return message;
}

#define ASSERT_FIELDS(expected, ...)                     \
    do {                                                 \
        const uint64_t fields[] = {__VA_ARGS__};         \
        for (size_t i = 0; i < VBI_COUNT(fields); i++)   \
            assert_int_equal(fields[i], (expected) + i); \
    } while (0)

TEST(a_request_of_version_2_is_understood)
{
    struct vbi_message got = read_message(request, VBI_MSG_REQUEST);
    ASSERT_FIELDS(1, got.recipient, got.session, got.main_rail, got.token, got.incarnation,
                  got.xrc_domain, got.attempt, got.rank);
    ASSERT_FIELDS(0x21, got.link.domain_id, got.link.id, got.link.address.bytes[0]);
    assert_int_equal(got.link.transport, VBI_VERBS);
    assert_int_equal(got.flags, VBI_WANTS_PROFILE);
    assert_int_equal(got.service_level, 3);
    assert_int_equal(got.from.guid, 0x0002c903000000a1);
    assert_int_equal(got.from.lid, 2);
    assert_int_equal(got.to.mtu, 2048);
    assert_int_equal(got.link.lanes[0].size, 32768);
    assert_memory_equal(got.data.at, "hi", 2);
    assert_string_equal(got.text, "a");
}

TEST(a_reply_a_farewell_and_a_claim_of_version_2_are_understood)
{
    assert_memory_equal(read_message(reply, VBI_MSG_REPLY).profile.at, "p", 1);
    struct vbi_message got = read_message(bye, VBI_MSG_BYE);
    assert_int_equal(got.flags, VBI_TELLS_EXPECTED);
    assert_int_equal(got.reason, VBI_WHY_CLOSED);
    assert_int_equal(got.expected, 9);
    got = read_message(claim, VBI_MSG_PING);
    assert_int_equal(got.atomic_region, 5);
    assert_int_equal(got.atomic_card, 1);
}

TEST(a_later_release_may_add_features_and_fields)
{
    struct vbi_message got;
    size_t len = thaw(request);
    frozen[6] = frozen[7] = 0xff;
    memset(frozen + len, 0xff, 16);
    assert_int_equal(vbi_message_read(frozen, len + 16, &got), 0);
    assert_string_equal(got.text, "a");
}

TEST(an_earlier_or_later_version_is_refused)
{
    struct vbi_message got;
    size_t len = thaw(request);
    for (frozen[4] = 1; frozen[4] <= 3; frozen[4] += 2) {
        assert_int_equal(vbi_message_read(frozen, len, &got), VB_EREFUSED);
        assert_string_equal(vb_error_id(), "version");
    }
}

TEST(a_profile_of_version_2_is_understood)
{
    static struct vbi_profile got;
    size_t len = thaw(profile);
    assert_int_equal(vbi_profile_read(frozen, len, &got), 0);
    ASSERT_FIELDS(1, got.incarnation, got.token, got.xrc_domain);
    ASSERT_FIELDS(7471, got.tcp_port, got.cm_port);
    assert_int_equal(got.ports[0].queue_count, 2);
    assert_int_equal(got.addresses[0].pkey, 0x8005);
    assert_in_range(vbi_profile_write(&got, written), len, sizeof written);
    assert_memory_equal(written, frozen, len);
}

TEST(a_key_of_version_2_is_understood)
{
    struct vbi_remote remote;
    struct vbi_key_owner owner;
    uint64_t region_len;
    assert_int_equal(vb_key_check(frozen, thaw(key), &region_len), 0);
    assert_int_equal(region_len, 0x2000);
    assert_int_equal(vbi_key_locate(frozen, VB_MEM_PUT, 8, 8, &remote, &owner), 0);
    assert_int_equal(remote.address, 0x1008);
    assert_int_equal(owner.domain, 1);
    assert_int_equal(owner.region, 5);
    assert_int_equal(vbi_key_locate(frozen, VB_MEM_ATOMIC, 8, 8, &remote, &owner), VB_EACCESS);
}

int test_frozen(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_of_version_2_is_understood),
        cmocka_unit_test(a_reply_a_farewell_and_a_claim_of_version_2_are_understood),
        cmocka_unit_test(a_later_release_may_add_features_and_fields),
        cmocka_unit_test(an_earlier_or_later_version_is_refused),
        cmocka_unit_test(a_profile_of_version_2_is_understood),
        cmocka_unit_test(a_key_of_version_2_is_understood),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
