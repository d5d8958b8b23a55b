/* Expected bytes, written as text. */
#ifndef HARNESS_HEX_H
#define HARNESS_HEX_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Pairs of hex digits, with spaces anywhere between them. Returns the length. */
static inline size_t parse_hex(const char *hex, uint8_t *bytes)
{
    size_t len = 0;
    for (; *(hex += strspn(hex, " ")); hex += 2)
        bytes[len++] = strtoul((char[]){hex[0], hex[1], 0}, NULL, 16);
    return len;
}

#endif
