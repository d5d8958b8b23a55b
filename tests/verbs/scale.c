/* 64 processes with 10,240 queue pairs among them, and an idle fabric. */
#include "child.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    PROCESSES = 64,
    LANES = 160, /* queue pairs of each process; every peer gets two or three */
    RECEIVES = 256
};

static struct peer_info (*cards)[LANES];
static unsigned rank;

static unsigned peer_of(unsigned lane)
{
    return rank ^ (1 + lane % (PROCESSES - 1));
}

static void run_rank(int socket)
{
    struct end *end = end_create((struct end_options){.srq = create_srq(device_open(0), RECEIVES),
                                                      .cq_depth = 2 * RECEIVES,
                                                      .in_file = rank % 2});
    static struct end lanes[LANES];
    for (unsigned lane = 0; lane < LANES; lane++) {
        struct ibv_qp_init_attr attr = {.send_cq = end->cq,
                                        .recv_cq = end->cq,
                                        .srq = end->qp->srq,
                                        .cap = {.max_send_wr = DEPTH},
                                        .qp_type = IBV_QPT_RC};
        lanes[lane] = *end;
        lanes[lane].qp = fixture_keep(OBJECT_QP, ibv_create_qp(end->device->pd, &attr));
        cards[rank][lane] = end_info(&lanes[lane]);
        receive(end, 256 + lane * 256, 256);
    }
    fill(end->buffer, 256, rank);
    socket_barrier(socket);
    socket_barrier(socket);
    for (unsigned lane = 0; lane < LANES; lane++)
        end_connect(&lanes[lane], cards[peer_of(lane)][lane]);
    socket_barrier(socket);
    socket_barrier(socket);

    for (unsigned lane = 0; lane < LANES; lane++) {
        struct work work = work_for(&lanes[lane], IBV_WR_SEND_WITH_IMM, lane + 1);
        work.wr.imm_data = lane;
        CHECK_EQ(try_post(&lanes[lane], work), 0);
    }
    for (unsigned i = 0; i < 2 * LANES; i++) {
        struct ibv_wc wc = expect(end, IBV_WC_SUCCESS);
        if (wc.opcode != IBV_WC_RECV)
            continue;
        CHECK(wc.imm_data < LANES && wc.qp_num == lanes[wc.imm_data].qp->qp_num);
        CHECK(is_filled(end->buffer + wc.wr_id, wc.imm_data + 1, peer_of(wc.imm_data)));
    }
    socket_barrier(socket);
    socket_barrier(socket);
}

TEST(sixty_four_processes_use_ten_thousand_queue_pairs)
{
    struct child children[PROCESSES];
    cards = mmap(NULL, PROCESSES * sizeof(*cards), PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(cards != MAP_FAILED);
    for (rank = 0; rank < PROCESSES; rank++)
        children[rank] = child_start(run_rank);
    for (int step = 0; step < 6; step++) /* Two rounds with each child make one barrier for all. */
        for (size_t i = 0; i < PROCESSES; i++)
            socket_barrier(children[i].socket);
    for (size_t i = 0; i < PROCESSES; i++)
        child_join(children[i]);
}

/* The context switches of the fabric's threads. A sanitizer's threads do not count. */
static long switches_of_fabric_threads(void)
{
    glob_t tasks;
    long switches = 0;
    CHECK(glob("/proc/self/task/*/status", 0, NULL, &tasks) == 0);
    for (size_t i = 0; i < tasks.gl_pathc; i++) {
        char line[256];
        FILE *status = fopen(tasks.gl_pathv[i], "r");
        CHECK(status && fgets(line, sizeof(line), status));
        for (bool is_ours = strstr(line, "verbena"); is_ours && fgets(line, sizeof(line), status);)
            if (strstr(line, "ctxt_switches:"))
                switches += strtol(strchr(line, ':') + 1, NULL, 10);
        fclose(status);
    }
    globfree(&tasks);
    CHECK(switches > 0);
    return switches;
}

static bool nothing_wakes_for_a_while(void)
{
    long before = switches_of_fabric_threads();
    clock_t spent = clock();
    usleep(1100 * 1000);
    return clock() - spent < CLOCKS_PER_SEC / 100 && switches_of_fabric_threads() == before;
}

TEST(an_idle_fabric_wakes_no_thread)
{
    struct pair p = pair_connect((struct end_options){.with_channel = true});
    post(p.a, IBV_WR_SEND, 8); /* It needs a timer, which must then stop. */
    receive(p.b, 0, 8);
    expect(p.a, IBV_WC_SUCCESS);
    usleep(20 * 1000);
    AWAIT(nothing_wakes_for_a_while());
}
