/* rdma_cm on host alpha of lab.yaml, with peers that die or stop, faults, and many clients. */
#include "cm_fixture.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static struct rdma_cm_id *dial(struct rdma_cm_id *id)
{
    OK(rdma_connect(id, &(struct rdma_conn_param){0}));
    return id;
}

static struct rdma_cm_id *routed_to_beta(void)
{
    return route_to(new_id(RDMA_PS_TCP), address_of("10.1.0.2", PORT));
}

TEST(a_peers_death_disconnects_and_frees_its_port)
{
    for (int round = 0; round < 2; round++) {
        struct peer server = peer_start("beta", "accept_all", "0.0.0.0");
        struct rdma_cm_id *id = connected_to("10.1.0.2");
        peer_expect(server, "ESTABLISHED");
        kill(server.pid, SIGSTOP);
        struct rdma_cm_id *waiting = dial(routed_to_beta());
        /* In the second round no launcher is left to announce the death. */
        kill(round ? server.launcher : server.pid, SIGKILL);
        expect(id, RDMA_CM_EVENT_DISCONNECTED, 0);
        expect(waiting, RDMA_CM_EVENT_REJECTED, 28);
        peer_stop(server);
    }
}

TEST(a_child_of_fork_can_connect_and_its_exec_counts_as_death)
{
    struct rdma_cm_id *listener = listener_at(address_of("10.1.0.1", PORT), RDMA_PS_TCP);
    pid_t child = fork();
    if (child == 0) {
        connected_to("10.1.0.1");
        execlp("sleep", "sleep", "100", NULL);
        _exit(1);
    }
    OK(rdma_accept(expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).cm.id,
                   &(struct rdma_conn_param){0}));
    expect(listener, RDMA_CM_EVENT_ESTABLISHED, 0);
    expect(listener, RDMA_CM_EVENT_DISCONNECTED, 0);
    CHECK_EQ(waitpid(child, NULL, WNOHANG), 0);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

TEST(a_child_of_fork_cannot_touch_its_parents_ids)
{
    struct rdma_cm_id *listener = listener_at(address_of("10.1.0.1", PORT), RDMA_PS_TCP);
    int status;
    pid_t child = fork();
    if (child == 0) {
        bool refused = rdma_destroy_id(listener) && errno == EACCES;
        close(listener->channel->fd);
        _exit(!refused);
    }
    waitpid(child, &status, 0);
    CHECK_EQ(status, 0);
    connect_pair(listener, address_of("10.1.0.1", PORT));
}

static void use_a_channel(void)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();
    CHECK(channel);
    rdma_destroy_event_channel(channel);
}

/* Peers are forked too, so the handler acts only when it is asked to. */
static bool handler_uses_cm;

static void before_fork(void)
{
    if (handler_uses_cm)
        use_a_channel();
}

/* Before any use of rdma_cm, as a library's handler would be. */
__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before_fork, NULL, NULL);
}

TEST(calls_go_on_while_the_programs_fork_handlers_run)
{
    int status;
    use_a_channel();
    handler_uses_cm = true;
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    handler_uses_cm = false;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

TEST(a_request_waits_out_a_fault)
{
    static const char *const specs[] = {"partition alpha beta", "port-down hca0:1", "loss 1"};
    struct peer server = peer_start("beta", "accept_all", "10.1.0.2");
    for (size_t i = 0; i < sizeof specs / sizeof *specs; i++) {
        struct rdma_cm_id *id = routed_to_beta();
        fault("%s", specs[i]);
        dial(id);
        fault("duplicate 0"); /* time for an answer, were one to come */
        CHECK(!has_event(id));
        fault("clear");
        expect(id, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
    }
    peer_stop(server);
}

TEST(a_blocked_message_holds_up_no_later_id_with_the_same_handle)
{
    struct peer server = peer_start("beta", "accept_all", "0.0.0.0");
    struct rdma_cm_id *id = connected_to("10.1.0.2");
    fault("port-down beta/hca0:1");
    destroy_id(id);
    connected_to("10.3.0.2");
    fault("clear");
    peer_stop(server);
}

TEST(a_host_that_loses_power_says_nothing)
{
    struct peer server = peer_start("beta", "accept_all", "10.1.0.2");
    struct rdma_cm_id *id = connected_to("10.1.0.2");
    fault("power-off beta");
    peer_stop(server);
    fault("duplicate 0");
    CHECK(!has_event(id));
    fault("clear");
    expect(id, RDMA_CM_EVENT_DISCONNECTED, 0);
}

TEST(a_bond_fails_over)
{
    struct rdma_cm_id *id = listener_at(address_of("10.2.0.1", PORT), RDMA_PS_TCP);
    fault("port-down roce0:1");
    expect(id, RDMA_CM_EVENT_ADDR_CHANGE, 0);
    id = route_to(new_id(RDMA_PS_TCP), address_of("10.3.0.2", PORT));
    CHECK_STR(id->verbs->device->name, "roce1");
}

TEST(a_port_that_goes_down_loses_its_groups)
{
    struct rdma_cm_id *id = new_id(RDMA_PS_UDP);
    OK(rdma_bind_addr(id, address_of("10.1.0.1", 0)));
    OK(rdma_join_multicast(id, address_of("239.1.2.3", 0), NULL));
    expect(id, RDMA_CM_EVENT_MULTICAST_JOIN, 0);
    fault("port-down hca0:1");
    expect(id, RDMA_CM_EVENT_MULTICAST_ERROR, -ENETRESET);
    OK(rdma_leave_multicast(id, address_of("239.1.2.3", 0)));
}

TEST(the_nth_call_fails)
{
    fault("fail-call rdma_listen 2");
    listener_at(address_of("10.1.0.1", PORT), RDMA_PS_TCP);
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    FAILS_ERRNO(rdma_listen(id, 0), ENOMEM);
    OK(rdma_listen(id, 0));
}

/* While the server is stopped, more requests are sent than its mailbox holds. */
TEST(five_thousand_clients_need_no_descriptors)
{
    enum {
        CLIENTS = 5000,
        BURST = 500
    };
    struct peer server = peer_start("beta", "accept_all", "10.1.0.2");
    struct rdma_event_channel *channel = new_channel();
    for (int done = 0; done < CLIENTS; done += BURST) {
        kill(server.pid, SIGSTOP);
        struct rdma_cm_id *ids[BURST];
        for (int i = 0; i < BURST; i++)
            ids[i] = route_to(new_id_on(channel, RDMA_PS_TCP), address_of("10.1.0.2", PORT));
        for (int i = 0; i < BURST; i++)
            dial(ids[i]);
        kill(server.pid, SIGCONT);
        for (int i = 0; i < BURST; i++)
            OK(rdma_establish(expect(ids[i], RDMA_CM_EVENT_CONNECT_RESPONSE, 0).cm.id));
        for (int i = 0; i < BURST; i++)
            peer_expect(server, "ESTABLISHED");
    }
    int lowest_free = dup(0);
    CHECK_RANGE(lowest_free, 0, 32);
    close(lowest_free);
    peer_stop(server);
    for (int i = 0; i < CLIENTS; i++)
        CHECK_EQ(next_event(channel).cm.event, RDMA_CM_EVENT_DISCONNECTED);
}

TEST(removing_a_device_tells_both_ends)
{
    struct peer server = peer_start("beta", "accept_all", "10.1.0.2");
    struct rdma_cm_id *id = connected_to("10.1.0.2");
    peer_expect(server, "ESTABLISHED");
    fault("device-remove hca0");
    expect(id, RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
    FAILS_ERRNO(rdma_disconnect(id), ENXIO);
    peer_expect(server, "DISCONNECTED");
    peer_stop(server);
}

TEST(timer_a_full_backlog_delays_a_request)
{
    struct rdma_cm_id *listener = new_id(RDMA_PS_TCP), *clients[3];
    OK(rdma_bind_addr(listener, address_of("10.1.0.1", PORT)));
    OK(rdma_listen(listener, 1));
    for (int i = 0; i < 3;
         i++) /* the last finds no listener, and shows that the others have arrived */
        clients[i] = dial(route_to(new_id(RDMA_PS_TCP), address_of("10.1.0.1", PORT + i / 2)));
    expect(clients[2], RDMA_CM_EVENT_REJECTED, 8);
    expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    CHECK(!(has_event(listener) || has_event(clients[1])));
    expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
}

TEST(timer_silence_ends_in_a_time_out)
{
    struct peer server = peer_start("beta", "accept_all", "10.1.0.2");
    struct rdma_cm_id *leaving = connected_to("10.1.0.2"), *arriving = routed_to_beta();
    fault("partition alpha beta");
    OK(rdma_disconnect(leaving));
    expect(dial(arriving), RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
    expect(leaving, RDMA_CM_EVENT_DISCONNECTED, -ETIMEDOUT);
    peer_stop(server);
}
