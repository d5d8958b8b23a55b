/* What the library asks of libibverbs in this process. The calls go on to the real functions. */
#ifndef SPY_H
#define SPY_H

#include "support/support.h"

struct card_use {
    unsigned opens, open_now;
    size_t pinned_bytes;
};

struct card_use use_of(const char *card);

/* Each snapshot lists the cards once. */
unsigned card_listings(void);

/* How many registrations hold the byte at @address, and how many of those are relaxed. */
unsigned registrations_of(const void *address);
unsigned relaxed_registrations_of(const void *address);

/* Relaxed registrations of any memory. */
unsigned relaxed_registrations(void);

/* The RDMA reads posted so far, on cards that were opened after count_reads(). */
void count_reads(void);
unsigned reads_posted(void);

/* Make each registration of @len bytes or more on @card take @ms longer. */
void slow_down_registrations(const char *card, size_t len, int ms);

#endif
