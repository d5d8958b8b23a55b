#include "base/list.h"

void *vbi_list_take(struct vbi_list *list, size_t offset)
{
    void *item = vbi_item(list, list->ends.next, offset);
    if (item)
        vbi_unlist(list->ends.next);
    return item;
}
