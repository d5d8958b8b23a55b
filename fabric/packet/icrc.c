#include "packet/icrc.h"

#include "packet/bytes.h"
#include "packet/crc32.h"

#include <pthread.h>

enum {
    LRH_BYTES = 8, /* InfiniBand's link header, for which RoCE v2 counts ones */
    IPV4_BYTES = 20,
    IPV6_BYTES = 40,
    UDP_BYTES = 8,
    IDENTIFICATION_OFFSET = 4,
    DONT_FRAGMENT = 0x4000,
    CONGESTION_OFFSET = 4 /* in the BTH */
};

/* Polynomials are held as the CRC holds them, with x^0 in the top bit. */
#define POLYNOMIAL 0xedb88320U
#define ONE 0x80000000U
#define MASKED UINT64_MAX

static void put_address(uint8_t **at, const struct model_ip *ip, size_t bytes)
{
    *at = mempcpy(*at, ip->bytes + sizeof(ip->bytes) - bytes, bytes);
}

static void put_ipv4(uint8_t **at, const struct icrc_headers *headers, size_t udp_length)
{
    put_field(at, 1, 0x45);
    put_field(at, 1, MASKED); /* type of service */
    put_field(at, 2, IPV4_BYTES + udp_length);
    put_field(at, 2, headers->identification);
    put_field(at, 2, DONT_FRAGMENT);
    put_field(at, 1, MASKED); /* time to live */
    put_field(at, 1, IPPROTO_UDP);
    put_field(at, 2, MASKED); /* checksum */
    put_address(at, &headers->source, 4);
    put_address(at, &headers->destination, 4);
}

static void put_ipv6(uint8_t **at, const struct icrc_headers *headers, size_t udp_length)
{
    put_field(at, 4, 0x6fffffff); /* the traffic class and flow label are masked */
    put_field(at, 2, udp_length);
    put_field(at, 1, IPPROTO_UDP);
    put_field(at, 1, MASKED); /* hop limit */
    put_address(at, &headers->source, 16);
    put_address(at, &headers->destination, 16);
}

static uint32_t compute(const struct icrc_headers *headers, const uint8_t *packet, size_t size)
{
    uint8_t masked[LRH_BYTES + IPV6_BYTES + UDP_BYTES + BTH_BYTES], *at = masked;
    size_t udp_length = UDP_BYTES + size + ICRC_BYTES;
    put_field(&at, LRH_BYTES, MASKED);
    if (model_ip_is_v4(headers->source))
        put_ipv4(&at, headers, udp_length);
    else
        put_ipv6(&at, headers, udp_length);
    put_field(&at, 2, headers->source_port);
    put_field(&at, 2, ROCE_UDP_PORT);
    put_field(&at, 2, udp_length);
    put_field(&at, 2, MASKED); /* checksum */
    memcpy(at, packet, BTH_BYTES);
    at[CONGESTION_OFFSET] = 0xff;
    uint32_t crc = crc32_add(0, masked, at + BTH_BYTES - masked);
    return crc32_add(crc, packet + BTH_BYTES, size - BTH_BYTES);
}

void icrc_append(const struct icrc_headers *headers, uint8_t *packet, size_t size)
{
    uint32_t icrc = htole32(compute(headers, packet, size));
    memcpy(packet + size, &icrc, ICRC_BYTES);
}

static uint32_t multiply(uint32_t a, uint32_t b)
{
    uint32_t product = 0;
    for (; a; a <<= 1, b = b >> 1 ^ (b & 1 ? POLYNOMIAL : 0))
        product ^= a & ONE ? b : 0;
    return product;
}

static uint32_t divide_by_x(uint32_t value, unsigned times)
{
    while (times--)
        value = value & ONE ? (value ^ POLYNOMIAL) << 1 | 1 : value << 1;
    return value;
}

/* For each size of packet, x^-n, where n counts the bits from the identification to the ICRC. */
static uint32_t inverses[MAX_PACKET_BYTES + 1];

static void compute_inverses(void)
{
    inverses[0] = divide_by_x(ONE, 8 * (IPV4_BYTES - IDENTIFICATION_OFFSET + UDP_BYTES));
    for (size_t size = 1; size < COUNT_OF(inverses); size++)
        inverses[size] = divide_by_x(inverses[size - 1], 8);
}

/*
 * A CRC is linear: changing a field changes it by the field's difference times x^n. Dividing by
 * that gives the difference back. If it does not fit in 16 bits, something else has changed.
 */
static bool solve_identification(uint16_t *identification, uint32_t crc_difference, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, compute_inverses);
    uint32_t difference = multiply(crc_difference, inverses[size]);
    if (difference > UINT16_MAX)
        return false;
    *identification ^= __builtin_bswap16(difference);
    return true;
}

bool icrc_check(struct icrc_headers *headers, const uint8_t *packet, size_t size)
{
    if (size < BTH_BYTES || size > MAX_PACKET_BYTES)
        return false;
    uint32_t icrc;
    memcpy(&icrc, packet + size, ICRC_BYTES);
    uint32_t difference = le32toh(icrc) ^ compute(headers, packet, size);
    return !difference || (model_ip_is_v4(headers->source) &&
                           solve_identification(&headers->identification, difference, size));
}
