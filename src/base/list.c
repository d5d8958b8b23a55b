#include "base/list.h"

void *vbi_list_take(struct vbi_list *list, size_t offset)
{
    void *item = vbi_item(list, list->ends.next, offset);
    if (item)
        vbi_unlist(list->ends.next);
    return item;
}

unsigned vbi_list_count(const struct vbi_list *list)
{
    unsigned count = 0;
    for (const struct vbi_node *node = list->ends.next; node != &list->ends; node = node->next)
        count++;
    return count;
}

void vbi_lists_init(struct vbi_list **lists)
{
    while (*lists)
        vbi_list_init(*lists++);
}
