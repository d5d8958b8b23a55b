#include "protocol/tag_index.h"

static inline uint64_t rotate(uint64_t word, unsigned bits)
{
    return word << bits | word >> (64 - bits);
}

static inline void sip_round(uint64_t v[4])
{
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[0] = rotate(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[2] = rotate(v[2], 32);
}

static inline void absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    sip_round(v);
    v[0] ^= word;
}

static uint64_t hash_of(const uint64_t secret[2], uint64_t key)
{
    uint64_t v[4] = {secret[0] ^ 0x736f6d6570736575, secret[1] ^ 0x646f72616e646f6d,
                     secret[0] ^ 0x6c7967656e657261, secret[1] ^ 0x7465646279746573};
    absorb(v, key);
    absorb(v, (uint64_t)sizeof key << 56);
    v[2] ^= 0xff;
    for (int i = 0; i < 3; i++)
        sip_round(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

struct vbi_tag_index *vbi_tag_index_create(uint64_t ignore, const uint64_t secret[2])
{
    struct vbi_tag_index *index = malloc(sizeof *index);
    if (index)
        *index = (struct vbi_tag_index){.ignore = ignore,
                                        .secret = {secret[0], secret[1]},
                                        .capacity = VBI_COUNT(index->first_slots),
                                        .slots = index->first_slots};
    return index;
}

void vbi_tag_index_free(struct vbi_tag_index *index)
{
    vbi_unlist(&index->node);
    free(index); /* An empty one has only its first slots. */
}

static void chain(struct vbi_tag_link **place, struct vbi_tag_link *link)
{
    if ((link->next = *place))
        link->next->place = &link->next;
    *place = link;
    link->place = place;
}

static void grow(struct vbi_tag_index *index)
{
    size_t capacity = 4 * index->capacity;
    struct vbi_tag_link **slots = calloc(capacity, sizeof(struct vbi_tag_link *));
    if (!slots)
        return;
    for (size_t i = 0; i < index->capacity; i++) {
        for (struct vbi_tag_link *link; (link = index->slots[i]);) {
            index->slots[i] = link->next;
            chain(&slots[link->hash & (capacity - 1)], link);
        }
    }
    if (index->slots != index->first_slots)
        free(index->slots);
    index->slots = slots;
    index->capacity = capacity;
}

static struct vbi_tag_link *find(const struct vbi_tag_index *index, uint64_t key, uint64_t hash)
{
    struct vbi_tag_link *link = index->slots[hash & (index->capacity - 1)];
    while (link && link->key != key)
        link = link->next;
    return link;
}

struct vbi_tag_link *vbi_tag_index_find(const struct vbi_tag_index *index, uint64_t tag)
{
    uint64_t key = tag & ~index->ignore;
    return index->keys ? find(index, key, hash_of(index->secret, key)) : NULL;
}

void vbi_tag_index_add(struct vbi_tag_index *index, struct vbi_tag_link *link, uint64_t tag)
{
    uint64_t key = tag & ~index->ignore, hash = hash_of(index->secret, key);
    struct vbi_tag_link *oldest = find(index, key, hash);
    *link = (struct vbi_tag_link){
        .queue = {&link->queue, &link->queue}, .key = key, .hash = hash, .index = index};
    if (oldest) {
        vbi_insert_before(&oldest->queue, &link->queue);
        return;
    }
    if (2 * ++index->keys > index->capacity)
        grow(index);
    chain(&index->slots[hash & (index->capacity - 1)], link);
}

void vbi_tag_index_remove(struct vbi_tag_link *link)
{
    struct vbi_tag_index *index = link->index;
    struct vbi_tag_link *heir = VBI_OWNER(link->queue.next, struct vbi_tag_link, queue);
    vbi_unlist(&link->queue);
    if (!link->place)
        return;
    if ((*link->place = link->next))
        link->next->place = link->place;
    if (heir != link) {
        chain(link->place, heir);
    } else if (--index->keys == 0 && index->slots != index->first_slots) {
        free(index->slots);
        index->slots = index->first_slots;
        index->capacity = VBI_COUNT(index->first_slots);
    }
}
