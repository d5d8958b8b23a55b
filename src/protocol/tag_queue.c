#include "protocol/tag_queue.h"

#include "base/error.h"

enum {
    /* Each index costs memory and time for every message. Under further masks, receives scan. */
    MESSAGE_INDEXES_MAX = 16,
    STALE_AFTER_SEARCHES = 256 /* then an unused index makes way for another */
};

struct vbi_tag_entry {
    struct vbi_tag_link link;
    struct vbi_tag_place *place;
    struct vbi_tag_entry *next; /* of the same place */
};

static void init_queue(struct vbi_tag_queue *queue)
{
    *queue = (struct vbi_tag_queue){0};
    VBI_LISTS_INIT(&queue->receives, &queue->messages, &queue->receive_indexes,
                   &queue->message_indexes);
}

static void free_queue(struct vbi_tag_queue *queue)
{
    VBI_EACH_SAFE (index, &queue->receive_indexes, struct vbi_tag_index, node)
        vbi_tag_index_free(index);
    VBI_EACH_SAFE (index, &queue->message_indexes, struct vbi_tag_index, node)
        vbi_tag_index_free(index);
}

void vbi_conn_tags_init(struct vbi_conn_tags *tags)
{
    init_queue(&tags->queue);
    tags->gap_at = UINT64_MAX;
    VBI_LISTS_INIT(&tags->in_window, &tags->taken_in, &tags->large);
}

void vbi_conn_tags_free(struct vbi_conn_tags *tags)
{
    free_queue(&tags->queue);
    vbi_map_free(&tags->by_rts);
    vbi_unlist(&tags->group_node);
    vbi_tag_group_drop(tags->group);
}

int vbi_tag_group_create(int own_rank, struct vbi_tag_group **out)
{
    struct vbi_tag_group *group = *out = calloc(1, sizeof *group);
    if (!group)
        return vbi_no_memory();
    group->refs = 1;
    group->own_rank = own_rank;
    init_queue(&group->queue);
    VBI_LISTS_INIT(&group->crowded, &group->lost, &group->others);
    return 0;
}

void vbi_tag_group_drop(struct vbi_tag_group *group)
{
    if (group && --group->refs == 0) {
        free_queue(&group->queue);
        free(group);
    }
}

static struct vbi_tag_index *index_for(const struct vbi_list *indexes, uint64_t ignore)
{
    VBI_EACH (index, indexes, struct vbi_tag_index, node) {
        if (index->ignore == ignore)
            return index;
    }
    return NULL;
}

static struct vbi_tag_index *add_index(struct vbi_tag_queue *queue, struct vbi_list *indexes,
                                       uint64_t ignore)
{
    for (size_t i = 0; i < VBI_COUNT(queue->secret); i++)
        if (!queue->secret[i])
            queue->secret[i] = vbi_random();
    struct vbi_tag_index *index = vbi_tag_index_create(ignore, queue->secret);
    if (index)
        vbi_append(indexes, &index->node);
    return index;
}

int vbi_tag_receive_add(struct vbi_tag_queue *queue, struct vbi_tag_receive *receive, uint64_t tag,
                        uint64_t ignore, uint64_t order)
{
    struct vbi_tag_index *index = index_for(&queue->receive_indexes, ignore);
    if (!index && !(index = add_index(queue, &queue->receive_indexes, ignore)))
        return vbi_no_memory();
    vbi_tag_index_add(index, &receive->link, tag);
    vbi_append(&queue->receives, &receive->node);
    queue->receive_count++;
    receive->queue = queue;
    receive->order = order;
    return 0;
}

void vbi_tag_receive_remove(struct vbi_tag_receive *receive)
{
    struct vbi_tag_index *index = receive->link.index;
    vbi_tag_index_remove(&receive->link);
    vbi_unlist(&receive->node);
    receive->queue->receive_count--;
    /* The last index stays, since the next receive is likely to have the same mask. */
    if (!index->keys && !vbi_list_empty(&receive->queue->receives))
        vbi_tag_index_free(index);
}

struct vbi_tag_receive *vbi_tag_receive_find(const struct vbi_tag_queue *queue, uint64_t tag,
                                             struct vbi_tag_receive *best)
{
    VBI_EACH (index, &queue->receive_indexes, struct vbi_tag_index, node) {
        struct vbi_tag_link *link = vbi_tag_index_find(index, tag);
        struct vbi_tag_receive *found = link ? VBI_OWNER(link, struct vbi_tag_receive, link) : NULL;
        if (found && (!best || found->order < best->order))
            best = found;
    }
    return best;
}

static bool enter(struct vbi_tag_index *index, struct vbi_tag_place *place)
{
    struct vbi_tag_entry *entry = malloc(sizeof *entry);
    if (!entry)
        return false;
    entry->place = place;
    entry->next = place->entries;
    place->entries = entry;
    vbi_tag_index_add(index, &entry->link, place->message->tag);
    return true;
}

/* From @index, or from all if that is NULL. */
static void leave(const struct vbi_tag_index *index, struct vbi_tag_place *place)
{
    for (struct vbi_tag_entry **at = &place->entries, *entry; (entry = *at);) {
        if (index && entry->link.index != index) {
            at = &entry->next;
            continue;
        }
        *at = entry->next;
        vbi_tag_index_remove(&entry->link);
        free(entry);
    }
}

/* An index only saves time, so one that cannot be kept whole is dropped. */
static void drop_index(struct vbi_tag_queue *queue, struct vbi_tag_index *index)
{
    VBI_EACH (place, &queue->messages, struct vbi_tag_place, node)
        leave(index, place);
    vbi_tag_index_free(index);
}

static bool has_room_for_index(struct vbi_tag_queue *queue)
{
    if (vbi_list_count(&queue->message_indexes) < MESSAGE_INDEXES_MAX)
        return true;
    VBI_EACH (index, &queue->message_indexes, struct vbi_tag_index, node) {
        if (queue->searches - index->used_at > STALE_AFTER_SEARCHES) {
            drop_index(queue, index);
            return true;
        }
    }
    return false;
}

static struct vbi_tag_index *index_messages(struct vbi_tag_queue *queue, uint64_t ignore)
{
    struct vbi_tag_index *index =
        has_room_for_index(queue) ? add_index(queue, &queue->message_indexes, ignore) : NULL;
    if (!index)
        return NULL;
    VBI_EACH (place, &queue->messages, struct vbi_tag_place, node) {
        if (!enter(index, place)) {
            drop_index(queue, index);
            return NULL;
        }
    }
    return index;
}

void vbi_tag_message_add(struct vbi_tag_queue *queue, struct vbi_tag_message *message,
                         struct vbi_tag_place *place)
{
    /* Most receives have no mask, and the first of them should not pay for a long backlog. */
    if (!vbi_list_empty(&queue->messages) && vbi_list_empty(&queue->message_indexes))
        index_messages(queue, 0);
    *place = (struct vbi_tag_place){.message = message, .queue = queue};
    queue->message_count++;
    vbi_append(&queue->messages, &place->node);
    VBI_EACH_SAFE (index, &queue->message_indexes, struct vbi_tag_index, node) {
        if (!enter(index, place))
            drop_index(queue, index);
    }
}

static void remove_place(struct vbi_tag_place *place)
{
    if (!place->queue)
        return;
    leave(NULL, place);
    vbi_unlist(&place->node);
    place->queue->message_count--;
    place->queue = NULL;
}

void vbi_tag_message_remove(struct vbi_tag_message *message)
{
    remove_place(&message->own);
    remove_place(&message->in_group);
    vbi_unlist(&message->rts_node);
}

static bool matches(const struct vbi_tag_place *place, uint64_t tag, uint64_t ignore)
{
    return !((place->message->tag ^ tag) & ~ignore);
}

struct vbi_tag_message *vbi_tag_message_find(struct vbi_tag_queue *queue, uint64_t tag,
                                             uint64_t ignore)
{
    struct vbi_tag_place *place = VBI_FIRST(&queue->messages, struct vbi_tag_place, node);
    if (!place || matches(place, tag, ignore))
        return place ? place->message : NULL;
    queue->searches++;
    struct vbi_tag_index *index = index_for(&queue->message_indexes, ignore);
    if (index || (index = index_messages(queue, ignore))) {
        index->used_at = queue->searches;
        struct vbi_tag_link *link = vbi_tag_index_find(index, tag);
        return link ? VBI_OWNER(link, struct vbi_tag_entry, link)->place->message : NULL;
    }
    while (place && !matches(place, tag, ignore))
        place = VBI_NEXT(&queue->messages, place, struct vbi_tag_place, node);
    return place ? place->message : NULL;
}
