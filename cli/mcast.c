/*
 * verbena mcast: send to a multicast group, or receive from it and count lost and repeated packets.
 */
#include "bench/meter.h"
#include "cli.h"
#include "interrupt.h"
#include "mcast/arguments.h"
#include "mcast/tally.h"

#include <inttypes.h>
#include <stdlib.h>

#define MS_NS ((int64_t)NS_PER_MS) /* signed, since a deadline may have passed */
#define LINGER_NS (20 * MS_NS)     /* wait for a last duplicate or looped-back packet */

enum {
    BUFFERS_MIN = 128,
    BUFFERS_MAX = 4096,
    EVENTS_AT_ONCE = 64,
    LAST_POLLS = 256,
    SENDS_PER_POLL = 16,
};

struct member {
    vb_ep *ep;
    struct tally tally;
};

struct session {
    struct mcast_arguments arguments;
    vb_ctx *ctx;
    struct member *members;
};

struct totals {
    uint64_t sent, received, lost, repeated, reordered, looped_back, withheld;
    uint64_t fewest; /* that one member received */
};

static int64_t now_ns(void)
{
    return (int64_t)meter_now_ns();
}

static int probe(const struct session *session)
{
    static const struct meaning {
        const char *key, *label;
    } meanings[] = {
        [VB_LOOPBACK_REFUSED] = {"refused", "the card will not create such a queue pair"},
        [VB_LOOPBACK_IGNORED] = {"ignored", "the sender hears itself all the same"},
        [VB_LOOPBACK_QP] = {"qp", "the sender does not hear itself, and others on its port do"},
        [VB_LOOPBACK_HOST] = {"host", "neither the sender nor others on its port hear it"},
    };
    const struct mcast_arguments *arguments = &session->arguments;
    int rc = vb_multicast_probe(session->ctx, arguments->group, &arguments->options);
    if (rc < 0)
        return report_failure(rc);
    if (arguments->json)
        return report_json(json_pack("{s:s, s:s}", "loopback_flag", meanings[rc].key, "meaning",
                                     meanings[rc].label));
    printf("%sIBV_QP_CREATE_BLOCK_SELF_MCAST_LB: %s: %s.\n"
           "Verbena's loopback choices do not use the flag, and work either way.\n",
           report_on_fabric() ? "On the software fabric:\n" : "", meanings[rc].key,
           meanings[rc].label);
    return CLI_OK;
}

static const vb_multicast_info *info_of(const struct member *member)
{
    const vb_multicast_info *info;
    vb_multicast_query(member->ep, &info);
    return info;
}

static int join(struct session *session)
{
    struct mcast_arguments *arguments = &session->arguments;
    vb_multicast_options options = arguments->options;
    uint64_t wanted = arguments->sends ? 0 : arguments->count;
    options.buffers = wanted < BUFFERS_MIN ? 0 : wanted < BUFFERS_MAX ? wanted : BUFFERS_MAX;
    for (uint64_t i = 0; i < arguments->members; i++) {
        struct member *member = options.user = &session->members[i];
        int rc = vb_multicast_join(session->ctx, arguments->group, &options, &member->ep);
        if (rc < 0)
            return report_failure(rc);
    }
    const vb_multicast_info *info = info_of(session->members);
    if (arguments->size > info->mtu)
        return cli_usage("-S %" PRIu64 " is above the MTU of %s:%u, which is %u bytes",
                         arguments->size, info->device, info->port, info->mtu);
    /* Scripts wait for this line, so it comes first, and with --json on standard error. */
    FILE *out = arguments->json ? stderr : stdout;
    fprintf(out, "joined %s on %s:%u%s: MLID %#x, service level %u, MTU %u\n",
            report_gid(info->mgid).text, info->device, info->port,
            report_on_fabric() ? " of the software fabric" : "", info->mlid, info->service_level,
            info->mtu);
    fflush(out);
    return CLI_OK;
}

static int poll_events(struct session *session, int64_t wait_ns)
{
    vb_event events[EVENTS_AT_ONCE];
    int timeout_ms = wait_ns > 0 ? (int)((wait_ns + MS_NS - 1) / MS_NS) : 0;
    int count = vb_poll(session->ctx, events, EVENTS_AT_ONCE, timeout_ms);
    for (const vb_event *event = events; event < events + count; event++) {
        if (event->kind == VB_EV_ENDED)
            return cli_fail("%s", vb_ep_error(event->ep));
        if (event->kind == VB_EV_MESSAGE)
            tally_add(&((struct member *)event->ep_user)->tally, event->source);
    }
    return count < 0 && count != VB_EINTR ? report_failure(count) : CLI_OK;
}

static int poll_until(struct session *session, int64_t deadline)
{
    int status = CLI_OK;
    for (int64_t left; !status && !is_interrupted && (left = deadline - now_ns()) > 0;)
        status = poll_events(session, left);
    return status;
}

static int send_all(struct session *session)
{
    const struct mcast_arguments *arguments = &session->arguments;
    uint8_t *packet = calloc(1, arguments->size + 1);
    if (!packet)
        return cli_fail("out of memory");
    int64_t start = now_ns();
    int status = CLI_OK;
    for (uint64_t i = 0; i < arguments->count * arguments->members && !is_interrupted; i++) {
        if (arguments->rate)
            status = poll_until(session, start + (int64_t)((double)i / arguments->rate * 1e9));
        if (!status && i % SENDS_PER_POLL == 0)
            status = poll_events(session, 0);
        if (status)
            break;
        int rc =
            vb_send(session->members[i % arguments->members].ep, packet, arguments->size, NULL);
        if (rc < 0 && rc != VB_EINTR) {
            status = report_failure(rc);
            break;
        }
    }
    free(packet);
    return status;
}

static int receive_all(struct session *session)
{
    const struct mcast_arguments *arguments = &session->arguments;
    int64_t deadline = now_ns() + arguments->timeout_ms * MS_NS;
    int status = CLI_OK;
    for (uint64_t i = 0; i < arguments->members && !status && !is_interrupted;) {
        int64_t left = arguments->timeout_ms ? deadline - now_ns() : 60000 * MS_NS;
        if (left <= 0)
            break;
        if (session->members[i].tally.received >= arguments->count)
            i++;
        else
            status = poll_events(session, left);
    }
    /* What had arrived before the signal still counts. */
    for (int polls = 0; is_interrupted && !status && polls < LAST_POLLS; polls++)
        status = poll_events(session, 0);
    return status;
}

static struct totals add_up(const struct session *session)
{
    struct totals totals = {.fewest = UINT64_MAX};
    for (uint64_t i = 0; i < session->arguments.members; i++) {
        const struct tally *tally = &session->members[i].tally;
        const vb_multicast_info *info = info_of(&session->members[i]);
        totals.sent += info->sent;
        totals.withheld += info->withheld;
        totals.received += tally->received;
        totals.lost += tally_lost(tally);
        totals.repeated += tally->repeated;
        totals.reordered += tally->reordered;
        totals.looped_back += tally->looped_back;
        totals.fewest = tally->received < totals.fewest ? tally->received : totals.fewest;
    }
    return totals;
}

static int print_totals(const struct session *session, const struct totals *totals)
{
    const struct {
        const char *key, *label;
        uint64_t value;
    } rows[] = {
        {"sent", "sent", totals->sent},
        {"received", "received", totals->received},
        {"lost", "lost", totals->lost},
        {"repeated", "repeated", totals->repeated},
        {"reordered", "reordered", totals->reordered},
        {"looped_back", "looped back", totals->looped_back},
        {"withheld", "withheld", totals->withheld},
    };
    const size_t count = sizeof rows / sizeof rows[0];
    if (!session->arguments.json) {
        for (size_t i = 0; i < count; i++)
            printf("%" PRIu64 " %s%s", rows[i].value, rows[i].label, i + 1 < count ? ", " : "\n");
        return CLI_OK;
    }
    const vb_multicast_info *info = info_of(session->members);
    json_t *report = json_pack("{s:s, s:i, s:o, s:i, s:i}", "mgid", report_gid(info->mgid).text,
                               "mlid", info->mlid, "device", report_string(info->device), "port",
                               info->port, "mtu", info->mtu);
    for (size_t i = 0; i < count; i++)
        json_object_set_new(report, rows[i].key, json_integer((json_int_t)rows[i].value));
    return report_json(report);
}

static int report_totals(const struct session *session)
{
    const struct mcast_arguments *arguments = &session->arguments;
    struct totals totals = add_up(session);
    int status = print_totals(session, &totals);
    fflush(stdout);
    if (status || (arguments->sends ? !is_interrupted : totals.fewest >= arguments->count))
        return status;
    if (arguments->sends)
        return cli_fail("interrupted");
    return cli_fail("only %" PRIu64 " of %" PRIu64 " packets arrived%s", totals.fewest,
                    arguments->count,
                    totals.withheld ? "; those from this host were withheld, by -l or --hear"
                    : totals.fewest ? "; a slower sender (--rate) loses fewer"
                                    : "; start the receiver first, with the sender's group and -p");
}

static int exchange(struct session *session)
{
    session->members = calloc(session->arguments.members, sizeof *session->members);
    if (!session->members)
        return cli_fail("out of memory");
    interrupt_wakes(session->ctx);
    int status = join(session);
    if (!status)
        status = session->arguments.sends ? send_all(session) : receive_all(session);
    if (!status)
        status = poll_until(session, now_ns() + LINGER_NS);
    if (!status)
        status = report_totals(session);
    interrupt_wakes(NULL);
    for (uint64_t i = 0; i < session->arguments.members; i++)
        tally_free(&session->members[i].tally);
    free(session->members);
    return status;
}

int mcast_main(int argc, char **argv)
{
    struct session session = {0};
    int status = mcast_read_arguments(argc, argv, &session.arguments);
    if (status != CLI_CONTINUE)
        return status;
    int rc = vb_open(VB_OPTIONS(.ports = session.arguments.options.ports, .transports = "rdma"),
                     &session.ctx);
    if (rc < 0)
        return report_failure(rc);
    status = session.arguments.probes ? probe(&session) : exchange(&session);
    rc = vb_close(session.ctx);
    return rc < 0 && !status ? report_failure(rc) : status;
}
