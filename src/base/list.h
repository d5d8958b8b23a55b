/* Intrusive, circular, doubly linked lists. A node that is in no list is all zeros. */
#pragma once

#include "base/util.h"

struct vbi_node {
    struct vbi_node *next, *prev;
};

struct vbi_list {
    struct vbi_node ends;
};

static inline void vbi_list_init(struct vbi_list *list)
{
    list->ends.next = list->ends.prev = &list->ends;
}

#define VBI_LISTS_INIT(...) vbi_lists_init((struct vbi_list *[]){__VA_ARGS__, NULL})
void vbi_lists_init(struct vbi_list **lists);

static inline bool vbi_list_empty(const struct vbi_list *list)
{
    return list->ends.next == &list->ends;
}

static inline bool vbi_listed(const struct vbi_node *node)
{
    return node->next;
}

static inline void vbi_insert_before(struct vbi_node *place, struct vbi_node *node)
{
    *node = (struct vbi_node){place, place->prev};
    place->prev->next = node;
    place->prev = node;
}

static inline void vbi_append(struct vbi_list *list, struct vbi_node *node)
{
    vbi_insert_before(&list->ends, node);
}

static inline void vbi_prepend(struct vbi_list *list, struct vbi_node *node)
{
    vbi_insert_before(list->ends.next, node);
}

static inline void vbi_append_once(struct vbi_list *list, struct vbi_node *node)
{
    if (!vbi_listed(node))
        vbi_append(list, node);
}

/* Take @node out of the list that it is in. */
static inline void vbi_remove(struct vbi_node *node)
{
    struct vbi_node *next = node->next, *prev = node->prev;
    prev->next = next;
    next->prev = prev;
    *node = (struct vbi_node){0};
}

/* The same for the first node of @list, which is not empty. */
static inline void vbi_remove_first(struct vbi_list *list)
{
    struct vbi_node *node = list->ends.next, *next = node->next;
    list->ends.next = next;
    next->prev = &list->ends;
    *node = (struct vbi_node){0};
}

/* Take @node out of its list, if it is in one. */
static inline void vbi_unlist(struct vbi_node *node)
{
    if (vbi_listed(node))
        vbi_remove(node);
}

/* Take @node out of any list that it is in, and append it to @list. */
static inline void vbi_move(struct vbi_list *list, struct vbi_node *node)
{
    vbi_unlist(node);
    vbi_append(list, node);
}

static inline void *vbi_item(const struct vbi_list *list, struct vbi_node *node, size_t offset)
{
    return node == &list->ends ? NULL : (char *)node - offset;
}

unsigned vbi_list_count(const struct vbi_list *list);

/* Take the first item out; NULL if there is none. Out of line, which also keeps analysers sane. */
void *vbi_list_take(struct vbi_list *list, size_t offset);

#define VBI_FIRST(list, type, member) \
    ((type *)vbi_item(list, (list)->ends.next, offsetof(type, member)))
#define VBI_NEXT(list, item, type, member) \
    ((type *)vbi_item(list, (item)->member.next, offsetof(type, member)))
#define VBI_LAST(list, type, member) \
    ((type *)vbi_item(list, (list)->ends.prev, offsetof(type, member)))
#define VBI_PREVIOUS(list, item, type, member) \
    ((type *)vbi_item(list, (item)->member.prev, offsetof(type, member)))
#define VBI_TAKE(list, type, member) ((type *)vbi_list_take(list, offsetof(type, member)))

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types
#define VBI_EACH(item, list, type, member)                 \
    for (type *item = VBI_FIRST(list, type, member); item; \
         item = VBI_NEXT(list, item, type, member))

/* The same, where the body may remove or free the current item (and no other). */
#define VBI_EACH_SAFE(item, list, type, member)                    \
    for (type *item = VBI_FIRST(list, type, member), *item##_next; \
         item && (item##_next = VBI_NEXT(list, item, type, member), true); item = item##_next)
// NOLINTEND(bugprone-macro-parentheses)
