#include "mcast/tally.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum {
    SENDERS_MAX = 4096, /* the packets of any more are only counted */
    WINDOW = 4096,      /* duplicates are detected among this many newest sequence numbers */
    SEQUENCE_MASK = 0xffffff,
};

/* Sequence numbers are extended to 64 bits, so that they never wrap. */
struct tally_sender {
    uint8_t gid[16];
    uint32_t qpn;
    int64_t lowest, highest, count;
    uint8_t seen[WINDOW / 8];
};

static struct tally_sender *sender_of(struct tally *tally, const vb_source *source)
{
    struct tally_sender *sender = tally->senders;
    for (size_t i = 0; i < tally->sender_count; i++)
        if (sender[i].qpn == source->qpn && memcmp(sender[i].gid, source->gid, 16) == 0)
            return &sender[i];
    if (tally->sender_count == SENDERS_MAX ||
        !(sender = realloc(sender, (tally->sender_count + 1) * sizeof *sender)))
        return NULL;
    tally->senders = sender;
    sender += tally->sender_count++;
    *sender = (struct tally_sender){
        .qpn = source->qpn, .lowest = source->sequence, .highest = source->sequence};
    memcpy(sender->gid, source->gid, sizeof sender->gid);
    return sender;
}

/* Returns the bit's previous value. */
static bool set_seen(struct tally_sender *sender, int64_t number, bool is_seen)
{
    uint8_t *byte = &sender->seen[(uint64_t)number % WINDOW / 8], bit = 1u << (uint64_t)number % 8;
    bool was_seen = *byte & bit;
    *byte = is_seen ? *byte | bit : *byte & ~bit;
    return was_seen;
}

static bool is_repeat(struct tally *tally, struct tally_sender *sender, uint32_t sequence)
{
    int64_t ahead = (sequence - (uint64_t)sender->highest) & SEQUENCE_MASK;
    if (ahead > SEQUENCE_MASK / 2)
        ahead -= SEQUENCE_MASK + 1;
    int64_t number = sender->highest + ahead;
    for (int64_t i = 0; i < ahead && i < WINDOW; i++)
        set_seen(sender, number - i, false);
    if (ahead > -WINDOW && set_seen(sender, number, true))
        return true;
    tally->reordered += ahead < 0;
    sender->highest = ahead > 0 ? number : sender->highest;
    sender->lowest = number < sender->lowest ? number : sender->lowest;
    sender->count++;
    return false;
}

void tally_add(struct tally *tally, const vb_source *source)
{
    struct tally_sender *sender = source->is_numbered ? sender_of(tally, source) : NULL;
    if (sender && is_repeat(tally, sender, source->sequence)) {
        tally->repeated++;
        return;
    }
    tally->received++;
    tally->looped_back += source->is_own_host;
}

uint64_t tally_lost(const struct tally *tally)
{
    uint64_t lost = 0;
    for (size_t i = 0; i < tally->sender_count; i++) {
        const struct tally_sender *sender = &tally->senders[i];
        int64_t missing = sender->highest - sender->lowest + 1 - sender->count;
        lost += missing > 0 ? missing : 0;
    }
    return lost;
}

void tally_free(struct tally *tally)
{
    free(tally->senders);
}
