/* Rank 1 copies a word within rank 0's memory, and then tells rank 0. */
#include "../helloib.h"

#include <verbena.h>

int main(void)
{
    vb_ctx *ctx;
    vb_group *group;
    vb_ep *peer;
    uint64_t words[2] = {42, 0}, word;

    MUST(vb_open(NULL, &ctx));
    MUST(vb_group_join(ctx, NULL, &group));
    MUST(vb_group_ep(group, 1 - vb_group_rank(group), &peer));
    if (vb_group_rank(group) == 0) {
        vb_mem *mem;
        size_t length;
        MUST(vb_mem_register(ctx, words, sizeof words,
                             VB_MEM_OPTIONS(.flags = VB_MEM_GET | VB_MEM_PUT), &mem));
        const void *key = vb_mem_key(mem, &length);
        MUST(vb_send(peer, key, length, NULL));
        MUST(vb_recv(peer, NULL, 0, NULL, NULL));
        printf("the copy is %d\n", (int)words[1]);
    } else {
        char key[VB_KEY_MAX];
        MUST(vb_recv(peer, key, sizeof key, NULL, NULL));
        MUST(vb_get(peer, &word, sizeof word, key, 0, NULL)); /* returns with the word here */
        MUST(vb_put(peer, &word, sizeof word, key, 8, NULL)); /* returns with the buffer free */
        word = 0;
        MUST(vb_send(peer, NULL, 0, NULL)); /* arrives after the put */
    }
    MUST(vb_close(ctx));
}
