/* The four patterns, one call each. */
#include "../helloib.h"

#include <verbena.h>

enum {
    N = 4
};

int main(void)
{
    vb_ctx *ctx;
    vb_group *group;
    char mine[N], heard[4][N];
    struct iovec out[N], in[N];

    MUST(vb_open(NULL, &ctx));
    MUST(vb_group_join(ctx, NULL, &group));
    if (vb_group_size(group) != N)
        die("usage", "verbena run -n 4 -- easy");
    int me = vb_group_rank(group);
    memset(mine, '0' + me, sizeof mine);
    memset(heard, '.', sizeof heard);
    for (int peer = 0; peer < N; peer++) { /* Ranks 0 and 1 send to ranks 2 and 3. */
        out[peer] = (struct iovec){mine, me < 2 && peer >= 2};
        in[peer] = (struct iovec){&heard[2][peer], peer < 2 && me >= 2};
    }
    MUST(vb_scatter(group, mine, heard[0], 1, 0, NULL));
    MUST(vb_gather(group, mine, heard[1], 1, 0, NULL));
    MUST(vb_all_to_all_varying(group, out, in, NULL));
    MUST(vb_all_to_all(group, mine, heard[3], 1, NULL));
    printf("rank %d heard from:   1->N [%.4s]   N->1 [%.4s]   M->N [%.4s]   all [%.4s]\n", me,
           heard[0], heard[1], heard[2], heard[3]);
    MUST(vb_close(ctx));
}
