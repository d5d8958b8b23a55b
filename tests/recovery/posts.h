/* Every ibv_post_send() of this program passes through a hook, once a test has set one. */
#ifndef RECOVERY_POSTS_H
#define RECOVERY_POSTS_H

#include <infiniband/verbs.h>

typedef int post_send_call(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);

/* Set it before any context is opened. */
extern post_send_call *post_hook;
extern post_send_call *_Atomic real_post_send;

#endif
