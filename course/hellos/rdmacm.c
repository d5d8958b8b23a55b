/* Hello by rdma_cm, in its blocking form.   server: rdmacm   client: rdmacm HOST */
#include "hello.h"

#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

int main(int argc, char **argv)
{
    static char text[64];
    struct rdma_addrinfo *found, hints = {.ai_family = AF_INET, .ai_port_space = RDMA_PS_TCP};
    struct ibv_qp_init_attr attr = {.cap = {1, 1, .max_send_sge = 1, .max_recv_sge = 1}};
    struct rdma_cm_id *id, *listener = NULL;

    hints.ai_flags = argc > 1 ? 0 : RAI_PASSIVE;
    TRY(rdma_getaddrinfo(argc > 1 ? argv[1] : NULL, PORT, &hints, &found));
    TRY(rdma_create_ep(&id, found, NULL, &attr));
    rdma_freeaddrinfo(found);
    if (argc == 1) {
        listener = id;
        TRY(rdma_listen(listener, 1));
        puts("listening");
        TRY(rdma_get_request(listener, &id));
    }
    struct ibv_mr *mr = NEW(rdma_reg_msgs(id, text, sizeof text));
    if (argc > 1) {
        TRY(rdma_connect(id, NULL));
        TRY(rdma_post_send(id, NULL, text, sprintf(text, "hello"), mr, IBV_SEND_SIGNALED));
        await(id->send_cq);
        TRY(rdma_disconnect(id));
    } else {
        TRY(rdma_post_recv(id, NULL, text, sizeof text, mr));
        TRY(rdma_accept(id, NULL));
        printf("%.*s by rdma_cm\n", (int)await(id->recv_cq).byte_len, text);
        struct rdma_cm_event *goodbye; /* Disconnecting first could lose our acknowledgement. */
        TRY(rdma_get_cm_event(id->channel, &goodbye));
        TRY(rdma_ack_cm_event(goodbye));
    }
    TRY(rdma_dereg_mr(mr));
    rdma_destroy_ep(id);
    if (listener)
        rdma_destroy_ep(listener);
}
