/* Rank 1 reads, writes and adds in rank 0's memory. */
#include "../helloib.h"

#include <verbena.h>

int main(void)
{
    vb_ctx *ctx;
    vb_group *group;
    vb_ep *peer;
    struct {
        uint64_t counter;
        char text[32];
    } shared = {41, "old text"}, copy;

    MUST(vb_open(NULL, &ctx));
    MUST(vb_group_join(ctx, NULL, &group));
    MUST(vb_group_ep(group, 1 - vb_group_rank(group), &peer));
    if (vb_group_rank(group) == 0) {
        vb_mem *mem;
        size_t length;
        MUST(vb_mem_register(ctx, &shared, sizeof shared,
                             VB_MEM_OPTIONS(.flags = VB_MEM_GET | VB_MEM_PUT | VB_MEM_ATOMIC),
                             &mem));
        const void *key = vb_mem_key(mem, &length);
        MUST(vb_send(peer, key, length, NULL));
        MUST(vb_recv(peer, NULL, 0, NULL, NULL)); /* an empty message: "done" */
        printf("the owner finds \"%s\" and the count %d\n", shared.text, (int)shared.counter);
    } else {
        char key[VB_KEY_MAX];
        MUST(vb_recv(peer, key, sizeof key, NULL, NULL));
        MUST(vb_get(peer, copy.text, sizeof copy.text, key, 8, NULL));
        MUST(vb_put(peer, "new text", 9, key, 8, NULL));
        MUST(vb_fetch_add(peer, 1, &copy.counter, key, 0, NULL));
        printf("the requester read \"%s\" and added 1 to %d\n", copy.text, (int)copy.counter);
        MUST(vb_send(peer, NULL, 0, NULL));
    }
    MUST(vb_close(ctx));
}
