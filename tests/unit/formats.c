/* What the library parses: queue notation, control messages, profiles and datagram pieces. */
#include "connect/fragment.h"
#include "connect/profile.h"
#include "harness/harness.h"

#include <stdlib.h>

TEST(queues_take_open_mpis_defaults)
{
    struct vbi_queues queues;
    char text[VBI_QUEUES_TEXT_MAX];
    CHECK_EQ(vbi_queues_parse("p, 128, 256 : S,2048,1024,128,32,256,48:S,64K,1024", &queues), 0);
    CHECK_STR(vbi_queues_text(&queues, text),
              "P,128,256,192,128,4:S,2048,1024,128,32:S,65536,1024,768,192");
}

TEST(a_wrong_queue_names_its_field)
{
    static const char *const cases[][2] = {
        {"", "the type must be P, S or X"},
        {"Q,128,4", "the type must be P, S or X"},
        {"P,128", "num is missing"},
        {"P,128,4:", "receive queue 2"},
        {"P,12q,4", "size must be a whole number"},
        {"P,128,-4", "num must be a whole number"},
        {"P,128,99999999999999999999", "num must be a whole number"},
        {"P,8,4", "size is 8"},
        {"P,128,4,4", "low is 4"},
        {"P,128,4,2,0", "win is 0"},
        {"P,128,4,2,1,1,1", "too many fields"},
        {"S,128,4,2,0", "sd_max is 0"},
        {"S,128,4,2,1,5", "init is 5"},
        {"S,128,4,2,1,1,5", "limit is 5"},
        {"X,128,4:S,256,4", "X cannot be mixed"},
        {"S,256,4:S,128,4", "size must be above"},
    };
    for (size_t i = 0; i < VBI_COUNT(cases); i++) {
        struct vbi_queues queues;
        CHECK_EQ(vbi_queues_parse(cases[i][0], &queues), VB_EINVAL);
        CHECK_STR(strstr(vb_error(), cases[i][1]) ? cases[i][1] : vb_error(), cases[i][1]);
    }
}

TEST(the_largest_profile_fits_a_reply_and_every_cut_of_it_is_refused)
{
    static struct vbi_profile profile = {.port_count = VBI_PROFILE_PORTS,
                                         .address_count = VBI_PROFILE_ADDRESSES},
                              back;
    static const uint8_t data[256];
    memset(profile.host, 'h', sizeof profile.host - 1);
    profile.addresses[7].pkey = 0x8001;
    profile.pkey_count = VBI_PROFILE_PKEYS;
    uint8_t written[VBI_PROFILE_MAX], bytes[VBI_MESSAGE_MAX];
    struct vbi_message read, reply = {.type = VBI_MSG_REPLY,
                                      .link.lane_count = VBI_QUEUES_MAX,
                                      .data = {data, sizeof data},
                                      .profile = {written, vbi_profile_write(&profile, written)}};
    size_t len = vbi_message_write(&reply, 0, bytes);
    CHECK_EQ(vbi_message_read(bytes, len, &read), 0);
    CHECK_EQ(vbi_profile_read(read.profile.at, read.profile.len, &back), 0);
    CHECK_EQ(back.port_count, VBI_PROFILE_PORTS);
    CHECK_EQ(back.addresses[7].pkey, 0x8001);
    while (len--) {
        CHECK_EQ(vbi_message_read(bytes, len, &read), VB_EPEER);
        if (len < reply.profile.len)
            CHECK_EQ(vbi_profile_read(written, len, &back), VB_EPEER);
    }
}

TEST(pieces_add_up_in_any_order_and_with_repeats)
{
    uint8_t message[VBI_MESSAGE_MAX], packet[VBI_MESSAGE_MAX], whole[VBI_MESSAGE_MAX];
    struct vbi_reassembly *reassembly = vbi_reassembly_create();
    for (size_t len = 1; len <= sizeof message; len += 117) {
        for (size_t i = 0; i < len; i++)
            message[i] = (uint8_t)(i * len);
        for (unsigned index = vbi_fragment_count(len, 256); index-- > 0;) {
            size_t packet_len = vbi_fragment_write(message, len, 256, index, packet);
            CHECK_RANGE(packet_len, 1, 256);
            CHECK_EQ(vbi_reassemble(reassembly, packet, packet_len - 1, whole), 0);
            if (index)
                CHECK_EQ(vbi_reassemble(reassembly, packet, packet_len, whole), 0);
            CHECK_EQ(vbi_reassemble(reassembly, packet, packet_len, whole), index ? 0 : len);
        }
        CHECK_MEM(whole, message, len);
    }
    free(reassembly);
}
