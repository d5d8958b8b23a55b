/* Send up to 64 arguments to a group, and print each once, although the network repeats some. */
#include "../helloib.h"

#include <verbena.h>

static bool is_new(const vb_event *message)
{
    /* Your turn: equal texts may be different messages. See message->source. */
    (void)message;
    return true;
}

int main(int argc, char **argv)
{
    vb_ctx *ctx;
    vb_ep *group;
    vb_event event;

    if (argc > 65)
        die("usage", "exercise WORD...");
    MUST(vb_open(NULL, &ctx));
    MUST(vb_multicast_join(ctx, "239.1.2.3", NULL, &group));
    for (int i = 1; i < argc; i++)
        MUST(vb_send(group, argv[i], strlen(argv[i]), NULL));
    while (vb_poll(ctx, &event, 1, 200) == 1) /* until the group falls quiet */
        if (event.kind == VB_EV_MESSAGE && is_new(&event))
            printf("%.*s\n", (int)event.len, (char *)event.data);
    MUST(vb_close(ctx));
}
