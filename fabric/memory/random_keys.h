/*
 * The keys of a fabric with a wire, where strangers can try them. All 32 bits are random, so no key
 * says anything about another. The index bits name a slot, which holds the record's index.
 */
#ifndef FABRIC_MEMORY_RANDOM_KEYS_H
#define FABRIC_MEMORY_RANDOM_KEYS_H

#include <stdint.h>

/* A new key for a record that this process owns, and that grants nothing. Returns 0 on failure. */
uint32_t random_key(uint32_t index);

#endif
