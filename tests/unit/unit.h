#ifndef UNIT_H
#define UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define TEST(name) static void name(void **unused __attribute__((unused)))

/* Pairs of hex digits, with spaces anywhere between them. Returns the length. */
static inline size_t unit_thaw(const char *hex, uint8_t *bytes)
{
    size_t len = 0;
    for (; *(hex += strspn(hex, " ")); hex += 2)
        bytes[len++] = strtoul((char[]){hex[0], hex[1], 0}, NULL, 16);
    return len;
}

int test_containers(void);
int test_copy(void);
int test_formats(void);
int test_frozen(void);
int test_placement(void);

#endif
