/* Stream small puts with the same optimisations, in one line. */
#include "../helloib.h"

#include <verbena.h>

int main(void)
{
    vb_ctx *ctx;
    vb_group *group;
    vb_ep *self;
    vb_mem *mem;
    size_t length;

    MUST(vb_open(NULL, &ctx));
    MUST(vb_group_join(ctx, NULL, &group));
    MUST(vb_group_ep(group, vb_group_rank(group), &self));
    MUST(vb_mem_alloc(ctx, 1024, VB_MEM_OPTIONS(.flags = VB_MEM_PUT), &mem));
    const void *key = vb_mem_key(mem, &length);
    char *from = memset(vb_mem_base(mem), 'x', 512), *to = from + 512;

    const vb_op *fast = VB_OP(.flags = VB_ASYNC | VB_QUIET | VB_MORE, .mem = mem);
    for (int offset = 0; offset < 512; offset += 32)
        MUST(vb_put(self, from + offset, 32, key, 512 + offset, fast));
    MUST(vb_flush(self, NULL));
    printf("16 puts and one wait: %s\n", memcmp(from, to, 512) == 0 ? "all arrived" : "lost");
    MUST(vb_close(ctx));
}
