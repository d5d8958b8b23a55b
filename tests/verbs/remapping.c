/*
 * Registered memory whose pages are unmapped or replaced. Using those pages fails and is reported,
 * and nothing else is. Each case runs in a child, since a process reports only a few mistakes.
 */
#include "child.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    BYTES = 256 << 10, /* of a region; a case uses and loses only the second half */
    HALF = BYTES / 2,
    READ_WRITE = PROT_READ | PROT_WRITE,
    ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS,
    NEW_SEED = 77
};

static int file;
static uint8_t *block;

static uint8_t *map_at(void *address, size_t bytes, int flags, int fd, off_t offset)
{
    void *memory = mmap(address, bytes, READ_WRITE, flags, fd, offset);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static uint8_t *get_anonymous(void)
{
    return map_at(NULL, BYTES, ANONYMOUS, -1, 0);
}

static uint8_t *get_file(void)
{
    file = memfd_create("region", MFD_CLOEXEC);
    CHECK(file >= 0 && ftruncate(file, BYTES) == 0);
    return map_at(NULL, BYTES, MAP_SHARED, file, 0);
}

static uint8_t *get_segment(void)
{
    int id = shmget(IPC_PRIVATE, BYTES, 0600);
    uint8_t *memory = shmat(id, NULL, 0);
    CHECK(memory != MAP_FAILED && shmctl(id, IPC_RMID, NULL) == 0);
    return memory;
}

static uint8_t *get_mapped_block(void)
{
    mallopt(M_MMAP_THRESHOLD, HALF);
    return block = malloc(4 * BYTES);
}

/* The block must stay at the top of the heap, so a gap is left below it for later allocations. */
static uint8_t *get_top_of_heap(void)
{
    mallopt(M_MMAP_THRESHOLD, 16 * BYTES);
    mallopt(M_TRIM_THRESHOLD, HALF);
    void *volatile room_for_others = malloc(HALF / 2);
    block = malloc(8 * BYTES);
    free(room_for_others);
    return block + 6 * BYTES;
}

static void *get_in_thread(void *unused)
{
    (void)unused;
    return block = malloc(8 * BYTES);
}

static uint8_t *get_top_of_thread_heap(void)
{
    mallopt(M_MMAP_THRESHOLD, 16 * BYTES);
    mallopt(M_TRIM_THRESHOLD, HALF);
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, get_in_thread, NULL) && !pthread_join(thread, NULL));
    return block + 6 * BYTES;
}

/* These return whether the program can read and write @half afterwards. */

static bool unmap(uint8_t *half)
{
    CHECK(munmap(half, HALF) == 0);
    return false;
}

static bool map_over(uint8_t *half)
{
    return map_at(half, HALF, ANONYMOUS | MAP_FIXED, -1, 0);
}

static bool unmap_and_map(uint8_t *half)
{
    unmap(half);
    return map_over(half);
}

static bool map_other_offset(uint8_t *half)
{
    return map_at(half, HALF, MAP_SHARED | MAP_FIXED, file, 0);
}

static bool move_away(uint8_t *half)
{
    CHECK(mremap(half, HALF, HALF, MREMAP_MAYMOVE | MREMAP_FIXED, get_anonymous()) != MAP_FAILED);
    return false;
}

static bool move_over(uint8_t *half)
{
    CHECK(mremap(get_anonymous(), HALF, HALF, MREMAP_MAYMOVE | MREMAP_FIXED, half) == half);
    return true;
}

static bool shrink(uint8_t *half)
{
    CHECK(mremap(half - HALF, BYTES, HALF, 0) != MAP_FAILED);
    return false;
}

static bool discard(uint8_t *half)
{
    CHECK(madvise(half, HALF, MADV_DONTNEED) == 0);
    return true;
}

/* These two fail at the last page, having changed the others. */

static bool discard_up_to_a_gap(uint8_t *half)
{
    CHECK(munmap(half + HALF - getpagesize(), getpagesize()) == 0);
    CHECK(madvise(half, HALF, MADV_DONTNEED) != 0 && errno == ENOMEM);
    return false;
}

static bool forbid_up_to_a_gap(uint8_t *half)
{
    CHECK(munmap(half + HALF - getpagesize(), getpagesize()) == 0);
    CHECK(mprotect(half, HALF, PROT_NONE) != 0 && errno == ENOMEM);
    return false;
}

static bool punch(uint8_t *half)
{
    CHECK(madvise(half, HALF, MADV_REMOVE) == 0);
    return true;
}

static bool detach(uint8_t *half)
{
    CHECK(shmdt(half - HALF) == 0);
    return false;
}

static bool cut_file(uint8_t *half)
{
    CHECK(half && ftruncate(file, HALF) == 0);
    return false;
}

static bool forbid(uint8_t *half)
{
    CHECK(mprotect(half, HALF, PROT_NONE) == 0);
    return false;
}

static bool free_and_allocate(uint8_t *half)
{
    size_t bytes = malloc_usable_size(block) - 64;
    free(block);
    block = malloc(bytes);
    return (uintptr_t)half - (uintptr_t)block <= bytes - HALF;
}

static bool reallocate(uint8_t *half)
{
    CHECK(half && (block = realloc(block, 16)));
    return false;
}

static const struct loss {
    uint8_t *(*get)(void);
    bool (*lose)(uint8_t *half);
    const char *named;
    bool loses_all, needs_glibc;
} losses[] = {
    {get_anonymous, unmap, "unmapped by munmap", false, false},
    {get_anonymous, unmap_and_map, "unmapped by munmap", false, false},
    {get_file, unmap_and_map, "unmapped by munmap", false, false},
    {get_anonymous, map_over, "MAP_FIXED", false, false},
    {get_file, map_other_offset, "MAP_FIXED", false, false},
    {get_anonymous, move_away, "by mremap", false, false},
    {get_anonymous, move_over, "by mremap", false, false},
    {get_anonymous, shrink, "by mremap", false, false},
    {get_anonymous, discard, "MADV_DONTNEED", false, false},
    {get_anonymous, discard_up_to_a_gap, "MADV_DONTNEED", false, false},
    {get_anonymous, forbid_up_to_a_gap, "by mprotect", false, false},
    {get_file, punch, "MADV_REMOVE", false, false},
    {get_segment, detach, "by shmdt", true, false},
    {get_file, cut_file, "truncated", false, false},
    {get_anonymous, forbid, "by mprotect", false, false},
    {get_mapped_block, free_and_allocate, "unmapped by free", true, true},
    {get_mapped_block, reallocate, "by realloc", true, true},
    {get_top_of_heap, free_and_allocate, "as the heap shrank", true, true},
    {get_top_of_thread_heap, free_and_allocate, "as the heap shrank", true, true},
};

static const struct use {
    enum ibv_wr_opcode opcode;
    uint32_t length;
    bool is_remote;
} uses[] = {
    {IBV_WR_SEND, 8, false},        {IBV_WR_RDMA_WRITE, 20000, false},
    {IBV_WR_RDMA_READ, 100, false}, {IBV_WR_SEND, 8, true},
    {IBV_WR_SEND, 20000, true},     {IBV_WR_RDMA_WRITE, 100, true},
    {IBV_WR_RDMA_READ, 100, true},  {IBV_WR_ATOMIC_FETCH_AND_ADD, 8, true},
};

static const struct loss *loss;
static const struct use *use;
static int errors; /* a file that is the children's standard error */

static bool has_glibc_allocator(void)
{
    return mallinfo2().arena;
}

static void take_memory(struct end *end, uint8_t *memory)
{
    end->mr = register_mr(end->device, memory, BYTES, ALL_ACCESS | IBV_ACCESS_MW_BIND);
    end->buffer = memory + HALF;
}

static struct pair pair_with(uint8_t *(*get)(void), bool is_remote)
{
    struct pair p = pair_connect((struct end_options){0});
    take_memory(is_remote ? p.b : p.a, get());
    p.a->peer = end_info(p.b);
    return p;
}

static enum ibv_wc_status try_use(struct pair p)
{
    if (use->opcode == IBV_WR_SEND)
        receive(p.b, 0, use->length);
    struct work work = work_for(p.a, use->opcode, use->length);
    work.wr.wr_id = 0x77;
    enum ibv_wc_status status = post_and_poll(p.a, work);
    if (use->opcode == IBV_WR_SEND && status != IBV_WC_LOC_PROT_ERR)
        expect(p.b, status ? IBV_WC_LOC_PROT_ERR : IBV_WC_SUCCESS);
    return status;
}

/* The first requests enable the fast path and fill its cache of keys. */
static void warm_up(struct pair p)
{
    for (int i = 0; i < 3; i++)
        CHECK_EQ(try_use(p), IBV_WC_SUCCESS);
}

static const char *written_errors(void)
{
    static char text[4096];
    ssize_t length = pread(errors, text, sizeof(text) - 1, 0);
    CHECK(length >= 0);
    text[length] = '\0';
    return text;
}

static void expect_named(const char *text)
{
    bool is_mistake = !strstr(written_errors(), "by mprotect");
    CHECK(is_mistake == !!strstr(written_errors(), "mistake (memory-remapped)"));
    CHECK(strstr(written_errors(), text));
}

static void expect_key_named(const char *kind, uint32_t key)
{
    char text[32];
    snprintf(text, sizeof(text), "%s %#x ", kind, key);
    expect_named(text);
}

static void (*child_body)(void);

static void run_child_body(int socket)
{
    (void)socket;
    CHECK(dup2(errors, STDERR_FILENO) == STDERR_FILENO);
    child_body();
}

/* Returns what the child wrote to standard error. */
static const char *in_child(void (*body)(void))
{
    errors = memfd_create("errors", MFD_CLOEXEC);
    child_body = body;
    struct child child = child_start(run_child_body);
    siginfo_t end;
    CHECK(waitid(P_PID, child.pid, &end, WEXITED | WNOWAIT) == 0);
    const char *text = written_errors();
    close(errors);
    if (end.si_status)
        fprintf(stderr, "%s\n", text);
    child_join(child);
    return text;
}

static void for_each_loss_and_use(void (*body)(void), bool is_right)
{
    for (loss = losses; loss < losses + COUNT(losses); loss++) {
        for (use = uses; use < uses + COUNT(uses); use++) {
            if (loss->needs_glibc && !has_glibc_allocator())
                continue;
            const char *text = in_child(body);
            if (is_right)
                CHECK_STR(text, "");
        }
    }
}

static void use_what_is_lost(void)
{
    struct pair p = pair_with(loss->get, use->is_remote);
    struct end *affected = use->is_remote ? p.b : p.a;
    warm_up(p);
    bool is_mapped = loss->lose(affected->buffer);
    if (is_mapped)
        fill(affected->buffer, use->length, NEW_SEED);
    CHECK_EQ(try_use(p), use->is_remote ? IBV_WC_REM_OP_ERR : IBV_WC_LOC_PROT_ERR);
    CHECK(!is_mapped || is_filled(affected->buffer, use->length, NEW_SEED));
    expect_named(loss->named);
    expect_named("(wr_id 0x77)");
    expect_key_named(use->is_remote && use->opcode != IBV_WR_SEND ? "rkey" : "lkey",
                     affected->mr->lkey);
}

SETUP(drop_privileges)
{
    drop_capabilities();
}

TEST(each_use_of_lost_pages_is_named_and_fails_and_spares_the_new_ones)
{
    for_each_loss_and_use(use_what_is_lost, false);
}

static void use_what_is_left(void)
{
    struct pair p = pair_with(loss->get, use->is_remote);
    struct end *affected = use->is_remote ? p.b : p.a;
    warm_up(p);
    bool is_mapped = loss->lose(affected->buffer);
    if (!loss->loses_all) {
        affected->buffer -= use->length + 8 - use->length % 8;
        p.a->peer = end_info(p.b);
        warm_up(p);
        affected->buffer = (uint8_t *)affected->mr->addr + HALF;
    }
    if (is_mapped) {
        affected->mr = register_mr(affected->device, affected->buffer, HALF, ALL_ACCESS);
        p.a->peer = end_info(p.b);
        warm_up(p);
    }
}

TEST(using_the_rest_registering_again_and_deregistering_late_are_right)
{
    for_each_loss_and_use(use_what_is_left, true);
}

static void keep_the_pages(void)
{
    struct pair p = pair_with(get_file, use->is_remote);
    uint8_t *half = (use->is_remote ? p.b : p.a)->buffer;
    discard(half);
    warm_up(p);
    map_at(half, HALF, MAP_SHARED | MAP_FIXED, file, HALF);
    warm_up(p);
    unmap(half);
    map_at(half, HALF, MAP_SHARED | MAP_FIXED, file, HALF);
    warm_up(p);
    CHECK(ftruncate(file, 2 * BYTES) == 0 && ftruncate(file, BYTES) == 0);
    forbid(half);
    CHECK(mprotect(half, HALF / 2, READ_WRITE) == 0);
    warm_up(p);
    CHECK(munmap(half + 1, HALF) != 0);
    CHECK(mmap(half, HALF, READ_WRITE, MAP_SHARED | MAP_FIXED, -1, 0) == MAP_FAILED);
    pid_t pid = fork();
    if (!pid)
        _exit(unmap(half));
    CHECK(waitpid(pid, NULL, 0) == pid);
    warm_up(p);
}

TEST(changes_that_keep_the_pages_are_right)
{
    for (use = uses; use < uses + COUNT(uses); use++)
        CHECK_STR(in_child(keep_the_pages), "");
}

static void destroy_after_a_raw_call(void)
{
    for (uint32_t length = 8; length <= 800; length *= 10) {
        struct pair p = pair_with(get_anonymous, true);
        receive(p.b, 0, length);
        CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, length)), IBV_WC_SUCCESS);
        CHECK(syscall(SYS_mprotect, p.b->buffer, HALF, PROT_NONE) == 0);
        fixture_destroy(p.b->qp);
    }
}

TEST(a_qp_can_be_destroyed_with_unpolled_messages_whose_buffers_have_gone_unseen)
{
    CHECK_STR(in_child(destroy_after_a_raw_call), "");
}

static void write_to_read_only_memory(void)
{
    struct pair p = pair_with(get_anonymous, true);
    CHECK(mprotect(p.b->buffer, HALF, PROT_READ) == 0);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_READ, 100)), IBV_WC_SUCCESS);
    CHECK_STR(written_errors(), "");
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 100)), IBV_WC_REM_OP_ERR);
    expect_named("made read-only");
}

TEST(read_only_memory_can_still_be_read)
{
    in_child(write_to_read_only_memory);
}

static void register_anew(void)
{
    struct pair p = pair_with(get_anonymous, false);
    unmap_and_map(p.a->buffer);
    CHECK_EQ(ibv_rereg_mr(p.a->mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, p.a->buffer, HALF, 0), 0);
    exchange(p.a, p.b, 100);
}

TEST(reregistering_takes_the_new_pages)
{
    CHECK_STR(in_child(register_anew), "");
}

static void change_only_the_access(void)
{
    struct pair p = pair_with(get_anonymous, false);
    unmap_and_map(p.a->buffer);
    CHECK_EQ(ibv_rereg_mr(p.a->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, ALL_ACCESS), 0);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 8)), IBV_WC_LOC_PROT_ERR);
    expect_named("unmapped by munmap");
}

TEST(reregistering_without_a_translation_takes_no_new_pages)
{
    in_child(change_only_the_access);
}

static void unmap_page_by_page(void)
{
    struct pair p = pair_with(get_anonymous, false);
    size_t page = getpagesize();
    for (size_t first = 0; first < 2 * page; first += page)
        for (size_t at = first; at < HALF; at += 2 * page)
            CHECK(munmap(p.a->buffer + at, page) == 0);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 8)), IBV_WC_LOC_PROT_ERR);
    char text[64];
    snprintf(text, sizeof(text), "the %d bytes at %p were unmapped", HALF, (void *)p.a->buffer);
    expect_named(text);
}

TEST(adjacent_losses_are_one)
{
    in_child(unmap_page_by_page);
}

static bool binds_first;

static void write_through_a_window(void)
{
    struct pair p = pair_with(get_anonymous, true);
    struct ibv_mw *window = fixture_keep(OBJECT_MW, ibv_alloc_mw(p.b->device->pd, IBV_MW_TYPE_1));
    struct ibv_mw_bind bind = {
        0, IBV_SEND_SIGNALED, {p.b->mr, (uintptr_t)p.b->mr->addr, BYTES, IBV_ACCESS_REMOTE_WRITE}};
    if (!binds_first)
        unmap(p.b->buffer);
    CHECK_EQ(ibv_bind_mw(p.b->qp, window, &bind), 0);
    expect(p.b, IBV_WC_SUCCESS);
    p.a->peer.rkey = window->rkey;
    p.a->peer.buffer -= 8;
    for (int i = 0; i < 3; i++)
        CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 8)), IBV_WC_SUCCESS);
    if (binds_first)
        unmap(p.b->buffer);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 9)), IBV_WC_REM_OP_ERR);
    expect_key_named("rkey", window->rkey);
}

TEST(a_window_loses_what_its_region_does)
{
    binds_first = false;
    in_child(write_through_a_window);
    binds_first = true;
    in_child(write_through_a_window);
}

static struct pair remap_under_a_message(void)
{
    struct pair p = pair_with(get_anonymous, true);
    fill(p.a->buffer, 8, NEW_SEED);
    receive(p.b, 0, 8);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 8)), IBV_WC_SUCCESS);
    unmap_and_map(p.b->buffer);
    return p;
}

static void poll_the_message(void)
{
    struct pair p = remap_under_a_message();
    CHECK_EQ(expect(p.b, IBV_WC_SUCCESS).vendor_err, 0);
    CHECK_EQ(*(uint64_t *)p.b->buffer, 0);
    expect_named("ibv_poll_cq");
}

static void abandon_the_message(void)
{
    struct pair p = remap_under_a_message();
    fixture_destroy(p.b->qp);
    fixture_destroy(p.b->mr);
    CHECK_EQ(*(uint64_t *)p.b->buffer, 0);
}

TEST(a_message_that_came_before_the_change_is_named_only_if_it_is_polled)
{
    in_child(poll_the_message);
    CHECK_STR(in_child(abandon_the_message), "");
}

static const struct target {
    uint8_t *(*get)(void);
    bool (*lose)(uint8_t *half);
    bool is_undumpable;
} * target;

static void run_target(int socket)
{
    if (target->is_undumpable)
        prctl(PR_SET_DUMPABLE, 0);
    struct end *end = end_create((struct end_options){0});
    take_memory(end, target->get());
    connect_over(socket, end);
    socket_barrier(socket);
    bool is_mapped = target->lose(end->buffer);
    if (is_mapped)
        fill(end->buffer, 100, NEW_SEED);
    socket_barrier(socket);
    socket_barrier(socket);
    CHECK(!is_mapped || is_filled(end->buffer, 100, NEW_SEED));
}

static void write_to_another_process(void)
{
    struct child child = child_start(run_target);
    struct end *end = end_create((struct end_options){0});
    connect_over(child.socket, end);
    for (int i = 0; i < 3; i++)
        CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_RDMA_WRITE, 100)), IBV_WC_SUCCESS);
    socket_barrier(child.socket);
    socket_barrier(child.socket);
    CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_RDMA_WRITE, 100)), IBV_WC_REM_OP_ERR);
    socket_barrier(child.socket);
    child_join(child);
    expect_named("RDMA_WRITE");
}

static bool unmap_unseen(uint8_t *half)
{
    CHECK(syscall(SYS_munmap, half, HALF) == 0);
    return false;
}

TEST(a_peer_reports_lost_pages_on_every_access_path)
{
    static const struct target targets[] = {
        {get_anonymous, unmap_and_map, false}, {get_file, unmap_and_map, false},
        {get_file, cut_file, false},           {get_anonymous, unmap, true},
        {get_anonymous, unmap_unseen, false},
    };
    for (target = targets; target < targets + COUNT(targets); target++)
        in_child(write_to_another_process);
}

/* Each thread's new mappings take the addresses that the others have just given up. */
static void *map_use_and_unmap(void *argument)
{
    struct end *end = argument;
    for (int i = 0; i < 300; i++) {
        uint8_t *memory = i % 2 ? get_anonymous() : malloc(BYTES);
        end->buffer = memory;
        end->mr = ibv_reg_mr(end->device->pd, memory, BYTES, 0);
        CHECK(end->mr && post_and_poll(end, work_for(end, IBV_WR_RDMA_WRITE, 8)) == IBV_WC_SUCCESS);
        if (i % 2)
            CHECK(munmap(mremap(memory, BYTES, 2 * BYTES, MREMAP_MAYMOVE), 2 * BYTES) == 0);
        else
            free(realloc(memory, 2 * BYTES));
        CHECK(ibv_dereg_mr(end->mr) == 0);
    }
    return NULL;
}

static void churn_in_threads(void)
{
    pthread_t threads[3];
    struct end *ends[COUNT(threads)];
    for (size_t i = 0; i < COUNT(threads); i++)
        ends[i] = pair_connect((struct end_options){0}).a;
    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, map_use_and_unmap, ends[i]) == 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

TEST(one_threads_unmapping_never_harms_anothers_new_region)
{
    CHECK_STR(in_child(churn_in_threads), "");
}

static uint8_t *_Atomic guarded;
static atomic_int signals_handled;

static void protect_and_restore(uint8_t *half)
{
    CHECK(mprotect(half, HALF, PROT_READ) == 0 && mprotect(half, HALF, READ_WRITE) == 0);
}

static void protect_in_handler(int signal)
{
    (void)signal;
    protect_and_restore(guarded);
    signals_handled++;
}

static void change_mappings_under_a_timer(void)
{
    struct pair p = pair_with(get_anonymous, false);
    uint8_t *unregistered = get_anonymous();
    guarded = unregistered;
    CHECK(!sigaction(SIGPROF, &(struct sigaction){.sa_handler = protect_in_handler}, NULL));
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    for (int round = 0; round < 2000; round++) {
        guarded = round % 2 ? p.a->buffer : unregistered;
        struct itimerspec once = {.it_value.tv_nsec = 20000 + 10 * round};
        CHECK(timer_settime(timer, 0, &once, NULL) == 0);
        while (signals_handled == round) {
            protect_and_restore(p.a->mr->addr);
            CHECK(ibv_dereg_mr(ibv_reg_mr(p.a->device->pd, p.a->mr->addr, 8, 0)) == 0);
        }
    }
    exchange(p.a, p.b, 100);
}

TEST(a_signal_handler_may_change_mappings)
{
    CHECK_STR(in_child(change_mappings_under_a_timer), "");
}

/* These must be the first calls of the replaced functions in this process. */
TEST(the_replaced_functions_keep_dlerror)
{
    CHECK(!dlopen("libverbena-absent.so", RTLD_NOW));
    block = realloc(block = malloc(1), 1000);
    free(block);
    CHECK(munmap(mremap(get_anonymous(), BYTES, HALF, 0), HALF) == 0);
    CHECK(dlerror());
}
