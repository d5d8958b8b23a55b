/* XRC: domains that processes share, and receive QPs that last while anyone holds them. */
#include "child.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static int domain_file;

/* A receiving process: its end has the XRC receive QP. */
struct receiver {
    struct end *end;
    struct ibv_xrcd *xrcd;
    struct ibv_srq *srq;
    uint32_t number;
};

static struct ibv_xrcd *try_domain(int fd, int flags)
{
    struct ibv_xrcd_init_attr attr = {IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd, flags};
    return ibv_open_xrcd(device_open(0)->context, &attr);
}

static struct receiver receiver_create(int fd)
{
    struct receiver receiver = {.xrcd = fixture_keep(OBJECT_XRCD, try_domain(fd, O_CREAT))};
    receiver.end =
        end_create((struct end_options){.type = IBV_QPT_XRC_RECV, .xrcd = receiver.xrcd});
    struct ibv_srq_init_attr_ex attr = {.attr = {.max_wr = DEPTH, .max_sge = 1},
                                        .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                                     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                                        .srq_type = IBV_SRQT_XRC,
                                        .pd = receiver.end->device->pd,
                                        .xrcd = receiver.xrcd,
                                        .cq = receiver.end->cq};
    receiver.srq =
        fixture_keep(OBJECT_SRQ, ibv_create_srq_ex(receiver.end->device->context, &attr));
    CHECK_EQ(ibv_get_srq_num(receiver.srq, &receiver.number), 0);
    for (size_t i = 0; i < DEPTH; i++) {
        struct ibv_sge sge = {(uintptr_t)receiver.end->buffer + 1000 + i * 100, 100,
                              receiver.end->mr->lkey};
        struct ibv_recv_wr wr = {.sg_list = &sge, .num_sge = 1}, *bad;
        CHECK_EQ(ibv_post_srq_recv(receiver.srq, &wr, &bad), 0);
    }
    return receiver;
}

static struct ibv_qp *try_open(struct ibv_xrcd *xrcd, uint32_t qpn)
{
    struct ibv_qp_open_attr attr = {.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD |
                                                 IBV_QP_OPEN_ATTR_TYPE,
                                    .qp_num = qpn,
                                    .xrcd = xrcd,
                                    .qp_type = IBV_QPT_XRC_RECV};
    return ibv_open_qp(xrcd->context, &attr);
}

static struct end *sender_to(struct end *receiver)
{
    struct end *sender = end_create((struct end_options){.type = IBV_QPT_XRC_SEND});
    end_connect(sender, end_info(receiver));
    end_connect(receiver, end_info(sender));
    return sender;
}

static enum ibv_wc_status send_to(struct end *sender, enum ibv_wr_opcode opcode, uint32_t srq)
{
    struct work work = work_for(sender, opcode, 8);
    work.wr.qp_type.xrc.remote_srqn = srq;
    return post_and_poll(sender, work);
}

SETUP(create_domain_file)
{
    domain_file = OK(memfd_create("domain", MFD_CLOEXEC));
}

TEST(a_domain_exists_while_someone_holds_it)
{
    CHECK(!try_domain(domain_file, 0) && errno == EAGAIN);
    struct ibv_xrcd *first = fixture_keep(OBJECT_XRCD, try_domain(domain_file, O_CREAT | O_EXCL));
    CHECK(!try_domain(domain_file, O_CREAT | O_EXCL) && errno == EINVAL);
    struct ibv_xrcd *second = fixture_keep(OBJECT_XRCD, try_domain(domain_file, 0));
    fixture_destroy(first);
    fixture_destroy(fixture_keep(OBJECT_XRCD, try_domain(domain_file, 0)));
    fixture_destroy(second);
    CHECK(!try_domain(domain_file, 0) && errno == EAGAIN);
}

TEST(one_pair_reaches_every_queue_of_its_domain_and_no_other)
{
    struct receiver near[] = {receiver_create(domain_file), receiver_create(domain_file)};
    struct receiver far = receiver_create(-1);
    struct end *sender = sender_to(near[0].end);
    for (int i = 0; i < 6; i++) {
        CHECK_EQ(send_to(sender, IBV_WR_SEND, near[i / 2 % 2].number), IBV_WC_SUCCESS);
        CHECK_EQ(expect(near[i / 2 % 2].end, IBV_WC_SUCCESS).qp_num, sender->peer.qpn);
    }
    CHECK_EQ(send_to(sender, IBV_WR_ATOMIC_FETCH_AND_ADD, near[0].number), IBV_WC_SUCCESS);
    CHECK_EQ(near[0].end->buffer[0], 1);
    CHECK_EQ(ibv_close_xrcd(near[0].xrcd), EBUSY);
    CHECK(!try_open(far.xrcd, sender->peer.qpn));
    CHECK_EQ(send_to(sender, IBV_WR_SEND, far.number), IBV_WC_REM_INV_REQ_ERR);
    CHECK_EQ(end_state(near[0].end), IBV_QPS_ERR);
}

static void create_the_receive_qp(int socket)
{
    struct receiver receiver = receiver_create(domain_file);
    connect_over(socket, receiver.end);
    socket_send(socket, &receiver.number, sizeof(receiver.number));
    socket_barrier(socket);
}

TEST(a_receive_qp_outlives_its_creator_until_its_last_holder_lets_go)
{
    for (int killed = 0; killed < 2; killed++) {
        struct child creator = child_start(create_the_receive_qp);
        struct receiver receiver = receiver_create(domain_file);
        struct end *sender = end_create((struct end_options){.type = IBV_QPT_XRC_SEND});
        connect_over(creator.socket, sender);
        socket_recv(creator.socket, &(uint32_t){0}, sizeof(uint32_t));
        struct ibv_qp *held = fixture_keep(OBJECT_QP, try_open(receiver.xrcd, sender->peer.qpn));
        CHECK_EQ(send_to(sender, IBV_WR_SEND, receiver.number), IBV_WC_SUCCESS);
        if (killed) {
            child_kill(creator);
        } else {
            socket_barrier(creator.socket);
            child_join(creator);
        }
        CHECK_EQ(send_to(sender, IBV_WR_SEND, receiver.number), IBV_WC_SUCCESS);

        fixture_destroy(held);
        CHECK(!try_open(receiver.xrcd, sender->peer.qpn) && errno == EINVAL);
        CHECK_EQ(send_to(sender, IBV_WR_SEND, receiver.number), IBV_WC_RETRY_EXC_ERR);
    }
}

TEST(a_message_for_a_dead_process_breaks_the_pair_for_every_holder)
{
    struct child creator = child_start(create_the_receive_qp);
    struct receiver receiver = receiver_create(domain_file);
    struct end *sender = end_create((struct end_options){.type = IBV_QPT_XRC_SEND});
    uint32_t theirs;
    connect_over(creator.socket, sender);
    socket_recv(creator.socket, &theirs, sizeof(theirs));
    struct ibv_qp *held = fixture_keep(OBJECT_QP, try_open(receiver.xrcd, sender->peer.qpn));
    CHECK_EQ(send_to(sender, IBV_WR_SEND, theirs), IBV_WC_SUCCESS);
    child_kill(creator);
    CHECK_EQ(send_to(sender, IBV_WR_SEND, theirs), IBV_WC_REM_INV_REQ_ERR);
    CHECK(await_event(sender->device, IBV_EVENT_QP_REQ_ERR).element.qp == held);
}

TEST(destroying_a_queue_deletes_its_completions)
{
    struct receiver receiver = receiver_create(-1);
    CHECK_EQ(send_to(sender_to(receiver.end), IBV_WR_SEND, receiver.number), IBV_WC_SUCCESS);
    fixture_destroy(receiver.srq);
    CHECK(is_empty(receiver.end->cq));
}
