/* What one member has received, by sender: enough to count lost and repeated packets. */
#ifndef CLI_MCAST_TALLY_H
#define CLI_MCAST_TALLY_H

#include <verbena.h>

/* All zeros is an empty one. */
struct tally {
    uint64_t received; /* not counting repeats */
    uint64_t repeated, reordered, looped_back;
    struct tally_sender *senders;
    size_t sender_count;
};

void tally_add(struct tally *tally, const vb_source *source);

/* The numbers that are missing between each sender's lowest and highest. */
uint64_t tally_lost(const struct tally *tally);

void tally_free(struct tally *tally);

#endif
