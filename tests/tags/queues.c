/* The queues agree with a plain search, and their work does not grow with their length. */
#include "harness/harness.h"
#include "protocol/tag_queue.h"

enum {
    MANY = 100000,
    ITEMS = 300,
    MASKS = 40 /* more than are indexed */
};

static struct vbi_conn_tags tags;
static struct vbi_tag_queue *const queue = &tags.queue;

SETUP(make_the_queue)
{
    vbi_conn_tags_init(&tags);
}

TEARDOWN(free_the_queue)
{
    vbi_conn_tags_free(&tags);
}

static uint64_t draw(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 33;
}

TEST(a_receive_finds_the_earliest_message_under_any_mask)
{
    static struct vbi_tag_message messages[ITEMS];
    for (uint64_t step = 1; step <= 30000; step++) {
        struct vbi_tag_message *added = &messages[draw() % ITEMS], *earliest = NULL;
        if (!added->order) {
            *added = (struct vbi_tag_message){.tag = draw() % 256, .order = step};
            vbi_tag_message_add(queue, added, &added->own);
        }
        /* The masks in use change, so that indexes become stale. */
        uint64_t tag = draw() % 512,
                 ignore = (draw() % MASKS) / (step / 5000 % 2 ? 4 : 1) + step / 5000;
        for (struct vbi_tag_message *m = messages; m < messages + ITEMS; m++)
            if (m->order && !((m->tag ^ tag) & ~ignore) &&
                (!earliest || m->order < earliest->order))
                earliest = m;
        CHECK(vbi_tag_message_find(queue, tag, ignore) == earliest);
        if (earliest) {
            vbi_tag_message_remove(earliest);
            earliest->order = 0;
        }
    }
    for (int i = 0; i < ITEMS; i++)
        if (messages[i].order)
            vbi_tag_message_remove(&messages[i]);
}

TEST(a_message_finds_the_earliest_receive_whatever_its_mask)
{
    static struct wanted {
        struct vbi_tag_receive receive;
        uint64_t tag, ignore, order;
    } receives[ITEMS];
    for (uint64_t step = 1; step <= 10000; step++) {
        struct wanted *other = &receives[draw() % ITEMS], *earliest = NULL;
        if (other->order && draw() % 8 == 0) { /* as when it is cancelled */
            vbi_tag_receive_remove(&other->receive);
            other->order = 0;
        } else if (!other->order) {
            *other = (struct wanted){.tag = draw() % 256, .ignore = draw() % 8, .order = step};
            OK(vbi_tag_receive_add(queue, &other->receive, other->tag, other->ignore, step));
        }
        uint64_t tag = draw() % 512;
        for (struct wanted *w = receives; w < receives + ITEMS; w++)
            if (w->order && !((w->tag ^ tag) & ~w->ignore) &&
                (!earliest || w->order < earliest->order))
                earliest = w;
        CHECK((void *)vbi_tag_receive_find(queue, tag, NULL) == earliest);
        if (earliest) {
            vbi_tag_receive_remove(&earliest->receive);
            earliest->order = 0;
        }
    }
    for (int i = 0; i < ITEMS; i++)
        if (receives[i].order)
            vbi_tag_receive_remove(&receives[i].receive);
}

/* A lookup compares the keys of one chain, so the longest chain bounds its work. */
static size_t longest_chain(const struct vbi_list *indexes)
{
    size_t longest = 0;
    VBI_EACH (index, indexes, struct vbi_tag_index, node) {
        for (size_t i = 0; i < index->capacity; i++) {
            size_t length = 0;
            for (const struct vbi_tag_link *link = index->slots[i]; link; link = link->next)
                length++;
            longest = VBI_MAX(longest, length);
        }
    }
    return longest;
}

/* Tags that differ only at one end, or not at all, defeat simple hashes. */
static uint64_t awkward_tag(uint64_t i)
{
    return i % 3 == 0 ? i : i % 3 == 1 ? i << 47 : 7;
}

TEST(a_lookup_among_100000_receives_compares_a_few_tags)
{
    static struct vbi_tag_receive receives[MANY];
    for (int i = 0; i < MANY; i++)
        OK(vbi_tag_receive_add(queue, &receives[i], awkward_tag(i), 0, i));
    CHECK_EQ(vbi_list_count(&queue->receive_indexes), 1);
    CHECK_RANGE(longest_chain(&queue->receive_indexes), 1, 16);
    CHECK(vbi_tag_receive_find(queue, 7, NULL) == &receives[2]);
    for (int i = 0; i < MANY; i++)
        vbi_tag_receive_remove(&receives[i]);
}

TEST(a_lookup_among_100000_messages_compares_a_few_tags)
{
    static struct vbi_tag_message messages[MANY];
    for (int i = 0; i < MANY; i++) {
        messages[i].tag = awkward_tag(i);
        vbi_tag_message_add(queue, &messages[i], &messages[i].own);
    }
    CHECK_EQ(vbi_list_count(&queue->message_indexes), 1);
    CHECK(vbi_tag_message_find(queue, MANY - 1, 0) == &messages[MANY - 1]);
    CHECK(vbi_tag_message_find(queue, MANY - 2, 1) == &messages[MANY - 1]);
    CHECK_EQ(vbi_list_count(&queue->message_indexes), 2);
    CHECK_RANGE(longest_chain(&queue->message_indexes), 1, 16);
    for (int i = 0; i < MANY; i++)
        vbi_tag_message_remove(&messages[i]);
}

TEST(each_queue_hashes_with_a_secret_of_its_own)
{
    struct vbi_conn_tags other = {0};
    struct vbi_tag_receive here, there;
    vbi_conn_tags_init(&other);
    OK(vbi_tag_receive_add(queue, &here, 5, 0, 1));
    OK(vbi_tag_receive_add(&other.queue, &there, 5, 0, 1));
    CHECK(here.link.hash != there.link.hash);
    vbi_tag_receive_remove(&here);
    vbi_tag_receive_remove(&there);
    vbi_conn_tags_free(&other);
}
