/* Three ranks join a group, and rank 0 sends once. Give the IPv4 address of a port of this host. */
#include "../helloib.h"

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

static char recv_buf[sizeof(struct ibv_grh) + 32];

static struct sockaddr_in parse(const char *text)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    if (inet_pton(AF_INET, text, &address.sin_addr) != 1)
        die(text, "not an IPv4 address");
    return address;
}

/* Join in the network and attach our queue pair. Returns the group's address. */
static struct rdma_ud_param join(struct rdma_cm_id *id, struct sockaddr_in *group)
{
    struct rdma_cm_event *event;
    TRY(rdma_join_multicast(id, (struct sockaddr *)group, NULL));
    TRY(rdma_get_cm_event(id->channel, &event));
    if (event->event != RDMA_CM_EVENT_MULTICAST_JOIN)
        die("join", rdma_event_str(event->event));
    struct rdma_ud_param destination = event->param.ud;
    TRY(rdma_ack_cm_event(event));
    return destination;
}

static void send_to_group(struct rdma_cm_id *id, struct rdma_ud_param destination)
{
    static char text[] = "lunch";
    struct ibv_mr *mr = NEW(rdma_reg_msgs(id, text, sizeof text));
    struct ibv_ah *handle = NEW(ibv_create_ah(id->pd, &destination.ah_attr));

    TRY(rdma_post_ud_send(id, NULL, text, sizeof text, mr, IBV_SEND_SIGNALED, handle,
                          destination.qp_num));
    await(id->send_cq);
    TRY(ibv_destroy_ah(handle));
    TRY(rdma_dereg_mr(mr));
}

int main(int argc, char **argv)
{
    if (argc != 2)
        die("usage", "raw ADDRESS");
    struct sockaddr_in local = parse(argv[1]), group = parse("239.1.2.3");
    int me = spawn(3);

    struct rdma_event_channel *channel = NEW(rdma_create_event_channel());
    struct rdma_cm_id *id;
    struct ibv_qp_init_attr attr = {
        .qp_type = IBV_QPT_UD,
        .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
    };
    TRY(rdma_create_id(channel, &id, NULL, RDMA_PS_UDP));
    TRY(rdma_bind_addr(id, (struct sockaddr *)&local)); /* The address picks the port. */
    TRY(rdma_create_qp(id, NULL, &attr));
    struct ibv_mr *mr = NEW(rdma_reg_msgs(id, recv_buf, sizeof recv_buf));
    TRY(rdma_post_recv(id, NULL, recv_buf, sizeof recv_buf, mr));
    struct rdma_ud_param destination = join(id, &group);

    barrier();
    if (me == 0) {
        usleep(200000); /* Real switches may lag behind the join. */
        send_to_group(id, destination);
    }
    barrier();
    struct ibv_wc wc;
    bool heard = poll_for(id->recv_cq, 0.3, &wc) && wc.status == IBV_WC_SUCCESS;
    printf("rank %d heard: %s\n", me, heard ? recv_buf + sizeof(struct ibv_grh) : "nothing");

    TRY(rdma_leave_multicast(id, (struct sockaddr *)&group));
    rdma_destroy_qp(id);
    TRY(rdma_dereg_mr(mr));
    TRY(rdma_destroy_id(id));
    rdma_destroy_event_channel(channel);
}
