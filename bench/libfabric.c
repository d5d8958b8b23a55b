/*
 * 8-byte pingpong and stream on libfabric's "verbs;ofi_rxm", since fi_pingpong gives no rate. It
 * uses the provider's fastest path: one thread, and receives posted ahead.
 *
 * usage: bench_libfabric blocking|events TIME_MS server|client SERVER-HOST PORT
 *
 * Blocking sends are injected. With events each send has a completion, as each receive always has.
 */
#include "harness.h"

#include <netinet/in.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SIZE = 8,
    POSTED = 512,
    WINDOW = 128,
    SLOT_BYTES = 64, /* room for an address */
    BATCH = 16
};

#define MUST(call) must(call, #call)

static struct fid_ep *ep;
static struct fid_cq *cq;
static struct fid_av *av;
static fi_addr_t peer;
static bool is_server, has_events;

/* Messages fill the slots in turn. */
static char slots[POSTED][SLOT_BYTES];
static uint64_t posted, arrived, consumed, sending;

static inline long must(long rc, const char *call)
{
    if (rc < 0)
        harness_fail(call, fi_strerror((int)-rc));
    return rc;
}

static inline void progress(void)
{
    struct fi_cq_entry entries[BATCH];
    ssize_t count = fi_cq_read(cq, entries, BATCH);
    if (count == -FI_EAGAIN)
        return;
    for (long i = must(count, "fi_cq_read"); i--;)
        if (entries[i].op_context)
            sending--;
        else
            arrived++;
}

static inline void post_receives(void)
{
    for (; posted < consumed + POSTED; posted++)
        MUST(fi_recv(ep, slots[posted % POSTED], SLOT_BYTES, NULL, FI_ADDR_UNSPEC, NULL));
}

static inline void send_bytes(const void *bytes, size_t len)
{
    ssize_t rc;
    while ((rc = fi_inject(ep, bytes, len, peer)) == -FI_EAGAIN)
        progress();
    must(rc, "fi_inject");
}

static inline void send_message(size_t size)
{
    static const char out[SIZE];
    if (!has_events) {
        send_bytes(out, size);
        return;
    }
    ssize_t rc;
    while ((rc = fi_send(ep, out, size, NULL, peer, &sending)) == -FI_EAGAIN)
        progress();
    must(rc, "fi_send");
    sending++;
}

/* Receives are reposted first, so that reposting does not delay the reply to a message. */
static inline const void *receive(void)
{
    post_receives();
    while (consumed == arrived)
        progress();
    return slots[consumed++ % POSTED];
}

static uint64_t max_over_ranks(uint64_t ns)
{
    uint64_t theirs;
    while (sending)
        progress();
    send_bytes(&ns, sizeof ns);
    memcpy(&theirs, receive(), sizeof theirs);
    return theirs > ns ? theirs : ns;
}

static void pingpong(size_t size, uint64_t iters)
{
    uint64_t mark_ns = meter_now_ns();
    for (uint64_t i = 0; i < iters; i++) {
        if (is_server)
            receive();
        send_message(size);
        if (!is_server && i)
            mark_ns = histogram_lap(&harness_latencies, mark_ns);
        if (!is_server)
            receive();
    }
    histogram_lap(&harness_latencies, mark_ns);
}

/*
 * The server acknowledges every WINDOW messages, so the client never exceeds the posted receives.
 * rxm would otherwise keep each unexpected message in a buffer of 16 KiB, without limit.
 */
static void stream(size_t size, uint64_t iters)
{
    uint64_t acknowledged = 0;
    for (uint64_t i = 0; i < iters; i++)
        if (is_server) {
            receive();
            if ((i + 1) % WINDOW == 0)
                send_bytes(&i, size);
        } else {
            for (; i - acknowledged >= POSTED - 1; acknowledged += WINDOW)
                receive();
            send_message(size);
        }
    for (; !is_server && acknowledged + WINDOW <= iters; acknowledged += WINDOW)
        receive();
}

static struct fi_info *find_provider(const char *host, const char *port)
{
    struct fi_info *hints = fi_allocinfo(), *info;
    if (!hints)
        harness_fail("fi_allocinfo", "out of memory");
    hints->caps = FI_MSG;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    hints->fabric_attr->prov_name = strdup("verbs;ofi_rxm");
    MUST(fi_getinfo(FI_VERSION(1, 11), host, port, is_server ? FI_SOURCE : 0, hints, &info));
    fi_freeinfo(hints);
    return info;
}

static void open_endpoint(struct fi_info *info)
{
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
    MUST(fi_domain(fabric, info, &domain, NULL));
    MUST(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT}, &cq, NULL));
    MUST(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE, .count = 2}, &av, NULL));
    MUST(fi_endpoint(domain, info, &ep, NULL));
    MUST(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
    MUST(fi_ep_bind(ep, &av->fid, 0));
    MUST(fi_enable(ep));
}

static void exchange_addresses(const struct fi_info *info)
{
    struct sockaddr_in6 name; /* an IPv4 address has its port in the same place */
    size_t len = sizeof name;
    MUST(fi_getname(&ep->fid, &name, &len));
    if (is_server) {
        fprintf(stderr, "listening on port %u\n", ntohs(name.sin6_port));
        MUST(fi_av_insert(av, receive(), 1, &peer, 0, NULL));
        return;
    }
    MUST(fi_av_insert(av, info->dest_addr, 1, &peer, 0, NULL));
    send_bytes(&name, len);
}

int main(int argc, char **argv)
{
    if (argc != 6)
        harness_fail("usage", "blocking|events TIME_MS server|client SERVER-HOST PORT");
    is_server = strcmp(argv[3], "server") == 0;
    struct fi_info *info = find_provider(argv[4], argv[5]);
    open_endpoint(info);
    exchange_addresses(info);
    fi_freeinfo(info);
    has_events = strcmp(argv[1], "events") == 0;
    uint64_t time_ms = strtoull(argv[2], NULL, 10);
    harness_measure(&(struct harness){"pingpong", SIZE, pingpong, max_over_ranks, !is_server, 1},
                    time_ms / 3 + 1);
    harness_measure(&(struct harness){"stream", SIZE, stream, max_over_ranks, !is_server, 1},
                    time_ms);
    meter_sleep_ns(20 * NS_PER_MS); /* an injected send has no completion to wait for */
    return 0;
}
