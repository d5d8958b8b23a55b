/* Sending from a read-only mapping, such as a file of a model's weights. */
#include "support/support.h"

#include <sys/mman.h>

ROLE(reader)
{
    uint8_t key[VB_KEY_MAX];
    struct end end = serve(NULL);
    void *bytes = allocate(MIB);
    recv_tagged(end.ep, MIB, 1);
    recv_tagged(end.ep, MIB, 1);
    recv_key(end.ep, key);
    OK(vb_get(end.ep, bytes, MIB, key, 0, NULL));
    verify(bytes, MIB, 1);
    send_tagged(end.ep, 0, 0);
    OK(vb_close(end.ctx));
    free(bytes);
}

TEST(read_only_memory_is_sent_with_or_without_a_region_and_serves_gets)
{
    void *bytes = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(bytes != MAP_FAILED);
    fill(bytes, MIB, 1);
    OK(mprotect(bytes, MIB, PROT_READ));
    struct peer *peer = peer_start(reader);
    struct end end = dial(peer, NULL);
    vb_mem *to_send, *to_get;

    OK(vb_send(end.ep, bytes, MIB, NULL));
    OK(vb_mem_register(end.ctx, bytes, MIB, NULL, &to_send));
    OK(vb_send(end.ep, bytes, MIB, VB_OP(.mem = to_send)));
    OK(vb_mem_register(end.ctx, bytes, MIB, VB_MEM_OPTIONS(.flags = VB_MEM_GET), &to_get));
    send_key(end.ep, to_get);
    recv_tagged(end.ep, 0, 0);
    OK(vb_close(end.ctx));
    peer_join(peer);
}
