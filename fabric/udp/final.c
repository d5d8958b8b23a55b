#include "udp/final.h"

#include "model/process.h"
#include "packet/final_table.h"

#include <unistd.h>

bool final_packet_set(struct final_packet **slot, const struct udp_route *to,
                      const struct packet *packet)
{
    if (!*slot)
        *slot = final_table_claim();
    return *slot && final_table_store(*slot, to, packet);
}

void final_packet_drop(struct final_packet **slot)
{
    if (*slot)
        final_table_release(*slot);
    *slot = NULL;
}

/* The child of a vfork() shares this memory, but its end closes nothing. */
__attribute__((destructor)) static void send_at_exit(void)
{
    if (model_self && model_pid(model_self) == getpid())
        final_table_send_own();
}
