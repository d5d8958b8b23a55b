/* A doubly linked list. A zeroed list is empty, and a zeroed node is on no list. */
#ifndef FABRIC_BASE_LIST_H
#define FABRIC_BASE_LIST_H

#include <stddef.h>

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

struct node {
    struct node *next, **link;
};

static inline void list_add(struct node **list, struct node *node)
{
    node->next = *list;
    node->link = list;
    if (*list)
        (*list)->link = &node->next;
    *list = node;
}

static inline void list_remove(struct node *node)
{
    if (!node->link)
        return;
    *node->link = node->next;
    if (node->next)
        node->next->link = node->link;
    *node = (struct node){0};
}

/* The loop's body must not remove @item. */
#define LIST_EACH(type, item, list, member)                                       \
    for (struct node *at_##item = (list); at_##item; at_##item = at_##item->next) \
        for (type * (item) = CONTAINER_OF(at_##item, type, member); (item); (item) = NULL)

#endif
