/* What the manual's fragments of C take for granted. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <verbena_verbs.h>

extern vb_ctx *ctx;
extern vb_ep *ep;
extern vb_group *group;
extern vb_mem *mem;
extern vb_event events[16];
extern struct epoll_event *ready;
extern void *buf, *pointer, *request;
extern void *pages[];
extern vb_piece *pieces;
extern const void *peer_key;
extern uint64_t slots[];
extern char text[64];
extern size_t len, key_len;
extern uint64_t offset, region_len;
extern int count, fd, loop, max_ready;

void handle(vb_event *batch, int batch_count);
struct ibv_qp *make_my_queue_pair(const char *device);
