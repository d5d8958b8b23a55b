/* MADs that Linux sent through rxe, without their trailing zeros. */
#include "packet/mad.h"

#include "harness/harness.h"
#include "harness/hex.h"

/* Writing it again must give the same bytes. */
static struct mad parsed(const char *hex, enum mad_type type)
{
    uint8_t bytes[MAD_BYTES] = {0}, again[MAD_BYTES];
    struct mad mad;
    parse_hex(hex, bytes);
    CHECK(mad_parse_bytes(bytes, &mad));
    CHECK_EQ(mad.type, type);
    mad_write(&mad, again);
    CHECK_MEM(again, bytes, MAD_BYTES);
    return mad;
}

static void expect_ip_header(const struct mad *mad, const char *source, unsigned port,
                             const char *destination)
{
    struct mad_ip_header header;
    struct mad again = {0};
    CHECK(mad_parse_ip_header(mad, &header));
    CHECK_STR(MODEL_IP_TEXT(header.source), source);
    CHECK_STR(MODEL_IP_TEXT(header.destination), destination);
    CHECK_EQ(header.source_port, port);
    mad_write_ip_header(&header, &again);
    CHECK_MEM(again.private_data, mad->private_data, MAD_IP_HEADER_BYTES);
}

/* Its flow label, which we have no use for, is cleared. */
TEST(the_kernels_req_is_read)
{
    struct mad req =
        parsed("01070203 00000000 00000002 7ac75ec0 00100000 00000000 c05ec77a 00000000"
               "00000000 01061c06 c0d11dff fecf422a 00000000 00000000 00001201 00000001"
               "000000a0 1a084da7 ffff37f0 ffffffff 00000000 00000000 0000ffff 0a580001"
               "00000000 00000000 0000ffff 0a580002 00000000 00400098 00000000 00000000"
               "00000000 00000000 00000000 00000000 00000000 00000000 00000000 00000000"
               "00000000 0040e952 00000000 00000000 00000000 0a580001 00000000 00000000"
               "00000000 0a580002",
               MAD_REQ);
    CHECK_EQ(req.transaction, 0x27ac75ec0);
    CHECK_EQ(req.local_id, 0xc05ec77a);
    CHECK_EQ(req.service_id, 0x1061c06);
    CHECK_EQ(req.qpn, 0x12);
    CHECK_EQ(req.psn, 0x1a084d);
    CHECK(req.responder_resources == 1 && req.initiator_depth == 1 && req.transport == MAD_RC);
    CHECK(req.local_response_time == 20 && req.remote_response_time == 20 && req.max_retries == 15);
    CHECK(req.retry_count == 7 && req.rnr_retry_count == 7 && req.pkey == 0xffff);
    CHECK(req.mtu == 3 && req.hop_limit == 64 && req.ack_timeout == 19);
    CHECK_STR(MODEL_IP_TEXT(req.local_gid), "10.88.0.1");
    CHECK_STR(MODEL_IP_TEXT(req.remote_gid), "10.88.0.2");
    expect_ip_header(&req, "10.88.0.1", 0xe952, "10.88.0.2");
}

/* Its ACK delay is cleared likewise. */
TEST(the_kernels_rep_and_dreq_are_read)
{
    struct mad rep =
        parsed("01070203 00000000 2ebe5c79 1cac1b68 00130000 00000000 c25ec77a 73c3490d"
               "00000000 00001100 00000000 af818d00 010100e0 c0d11dff fecf422a",
               MAD_REP);
    CHECK(rep.local_id == 0xc25ec77a && rep.remote_id == 0x73c3490d);
    CHECK(rep.qpn == 0x11 && rep.psn == 0xaf818d && rep.guid == 0xc0d11dfffecf422a);
    CHECK(rep.responder_resources == 1 && rep.rnr_retry_count == 7);
    struct mad dreq =
        parsed("01070203 00000000 00000002 7ac75ec0 00150000 00000000 c05ec77a 3df5103d"
               "f40012",
               MAD_DREQ);
    CHECK_EQ(dreq.qpn, 0xf40012);
}

TEST(the_kernels_datagram_lookup_is_read)
{
    struct mad req =
        parsed("01070203 00000000 00000002 7ac75edb 00170000 00000000 db5ec77a ffff0000"
               "00000000 01111c06 0060aacf fd880000 00000000 00000000 00000001 fd880000"
               "00000000 00000000 00000002",
               MAD_SIDR_REQ);
    CHECK(req.local_id == 0xdb5ec77a && req.service_id == 0x1111c06);
    expect_ip_header(&req, "fd88::1", 0xaacf, "fd88::2");
    struct mad rep =
        parsed("01070203 00000000 d68ac662 9843cbe9 00180000 00000000 01b56e39 00000000"
               "00001900 00000000 01111c06 01234567",
               MAD_SIDR_REP);
    CHECK(rep.remote_id == 0x1b56e39 && rep.reason == MAD_SIDR_SUCCESS);
    CHECK(rep.qpn == 0x19 && rep.qkey == 0x1234567);
}
