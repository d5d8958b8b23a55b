#include "connect/search.h"

#include "connect/plan.h"
#include "connect/tcp.h"

#define HEAD_START_NS (200 * VBI_MS)
#define POLL_FIRST_NS (500 * VBI_US)
#define POLL_MAX_NS (20 * VBI_MS)
#define LATE_POLL_MAX_NS (1000 * VBI_MS)
enum {
    HANG_UPS_MAX = 4,
    TCP_SHARE = 3 /* of the timeout, before rdma_cm is tried without a profile */
};

/* The name service may block, so a thread asks it. Whichever is done with this last frees it. */
struct lookup {
    atomic_int holders;
    atomic_bool is_done;
    struct vbi_target target;
    union vbi_sockaddr addresses[VBI_ADDRESSES_MAX];
    int count;
    struct vbi_error failure;
};

struct vbi_search {
    struct lookup *lookup;
    int asked, refused, hang_ups;
    struct vbi_list sockets;
    int64_t started;
    struct vbi_error verdict; /* a final answer, which ends the search */
};

static void drop(struct lookup *lookup)
{
    if (!lookup || --lookup->holders)
        return;
    vbi_error_clear(&lookup->failure);
    free(lookup);
}

static void look_up(struct lookup *lookup)
{
    lookup->count = vbi_target_lookup(&lookup->target, lookup->addresses);
    if (lookup->count < 0)
        vbi_error_save(&lookup->failure, lookup->count);
    lookup->is_done = true;
}

static void *look_up_in_thread(void *lookup)
{
    look_up(lookup);
    drop(lookup);
    return NULL;
}

static int start_search(struct vbi_session *session)
{
    struct vbi_search *search = session->dial.search = calloc(1, sizeof *search);
    if (!search)
        return vbi_no_memory();
    vbi_list_init(&search->sockets);
    search->started = vbi_now();
    struct lookup *lookup = search->lookup = calloc(1, sizeof *lookup);
    if (!lookup)
        return vbi_no_memory();
    lookup->target = *session->dial.target;
    lookup->holders = 1;
    if (vbi_target_is_numeric(session->dial.target)) {
        look_up(lookup);
        return 0;
    }
    pthread_t thread;
    lookup->holders++;
    int rc = vbi_thread_start(&thread, look_up_in_thread, lookup);
    if (rc == 0)
        pthread_detach(thread);
    else
        lookup->holders--;
    return rc;
}

void vbi_search_stop(struct vbi_session *session)
{
    struct vbi_search *search = session->dial.search;
    if (!search)
        return;
    for (struct vbi_socket *socket; (socket = VBI_TAKE(&search->sockets, struct vbi_socket, node));)
        vbi_socket_close(socket);
    drop(search->lookup);
    vbi_error_clear(&search->verdict);
    free(search);
    session->dial.search = NULL;
}

static void note_failure(struct vbi_session *session, int code, bool was_connected)
{
    struct vbi_search *search = session->dial.search;
    if (code == VB_EREFUSED && !was_connected)
        search->refused++;
    else if (code == VB_EREFUSED || code == VB_EPEER || code == VB_ELIMIT)
        vbi_error_save(&search->verdict, code);
    vbi_session_note(session, "%s", vb_error());
}

static void on_failed(struct vbi_socket *socket, int code)
{
    struct vbi_session *session = socket->owner;
    if (socket == session->tcp.socket) {
        session->tcp.socket = NULL;
    } else {
        /* A listener that is flooded hangs up on its oldest callers. */
        bool asks_again = code == VB_ECLOSED && session->dial.search->hang_ups++ < HANG_UPS_MAX;
        note_failure(session, code, socket->is_connected);
        if (asks_again)
            session->dial.search->asked = session->dial.search->refused = 0;
        vbi_session_wake_at(session, vbi_now());
    }
    vbi_socket_close(socket);
}

/* The kernel may pick the very port that is dialled, if nobody listens there. */
static bool has_dialled_itself(const struct vbi_socket *socket)
{
    union vbi_sockaddr own = {0};
    return getsockname(socket->watch.fd, &own.any, &(socklen_t){sizeof own}) == 0 &&
           own.v4.sin_port == socket->peer.v4.sin_port &&
           !memcmp(VBI_IP(&own.any), VBI_IP(&socket->peer.any), 16);
}

static void on_connected(struct vbi_socket *socket)
{
    if (!has_dialled_itself(socket)) {
        vbi_socket_send(socket, &(struct vbi_message){.type = VBI_MSG_HELLO}, 0);
        return;
    }
    /* A reset frees the port at once, for the server. */
    setsockopt(socket->watch.fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
    socket->is_connected = false;
    on_failed(socket,
              vbi_fail_errno(ECONNREFUSED, "TCP to %s", VBI_ADDRESS_TEXT(&socket->peer.any)));
}

static void on_message(struct vbi_socket *socket, const struct vbi_message *message)
{
    struct vbi_session *session = socket->owner;
    int rc = message->type == VBI_MSG_PROFILE && !session->peer
                 ? vbi_session_learn_profile(session, message->profile)
                 : vbi_fail(VB_EPEER, "protocol", "the listener did not answer with its profile");
    if (rc < 0) {
        on_failed(socket, rc);
        return;
    }
    vbi_unlist(&socket->node);
    session->tcp.socket = socket;
    session->tcp.address = socket->peer;
    vbi_search_stop(session);
    vbi_session_wake_at(session, vbi_now());
}

static void ask_next(struct vbi_session *session)
{
    static const struct vbi_socket_calls calls = {on_connected, on_message, on_failed, NULL};
    struct vbi_search *search = session->dial.search;
    while (search->asked < search->lookup->count) {
        struct vbi_socket *socket;
        int rc = vbi_socket_connect(&session->agent->loop,
                                    &search->lookup->addresses[search->asked++], &socket);
        if (rc == 0) {
            socket->calls = &calls;
            socket->owner = session;
            vbi_append(&search->sockets, &socket->node);
            return;
        }
        note_failure(session, rc, false);
    }
}

static bool any_has_answered(const struct vbi_search *search)
{
    VBI_EACH (socket, &search->sockets, struct vbi_socket, node) {
        if (socket->is_connected)
            return true;
    }
    return false;
}

static int give_up_on_tcp(struct vbi_session *session)
{
    struct vbi_search *search = session->dial.search;
    if (search->verdict.code) {
        int rc = vbi_error_raise(&search->verdict);
        return vbi_fail(rc, search->verdict.id, "cannot connect to %s: %s", session->name,
                        vb_error());
    }
    /* A host that answers does not hide TCP. By rdma_cm, a server that starts now would get RDMA.
     */
    bool is_early = session->await.since && (search->refused || search->hang_ups);
    if (search->refused == search->lookup->count || is_early)
        return vbi_fail(VB_EREFUSED, "no-listener",
                        "cannot connect to %s: nobody listens on port %u there; start the server "
                        "first, or check the port",
                        session->name, session->dial.target->port);
    VBI_EACH (socket, &search->sockets, struct vbi_socket, node) {
        vbi_session_note(session, "TCP to %s: no answer", VBI_ADDRESS_TEXT(&socket->peer.any));
    }
    int rc = vbi_plan_without_profile(session);
    vbi_search_stop(session);
    return rc;
}

static int keep_addresses(struct vbi_session *session, const struct lookup *lookup)
{
    size_t size = lookup->count * sizeof *lookup->addresses;
    if (!(session->dial.addresses = malloc(size)))
        return vbi_no_memory();
    memcpy(session->dial.addresses, lookup->addresses, size);
    session->dial.address_count = lookup->count;
    return 0;
}

static int search_by_name(struct vbi_session *session)
{
    VBI_TRY(session->dial.search ? 0 : start_search(session));
    struct vbi_search *search = session->dial.search;
    if (!search->lookup->is_done) {
        vbi_session_back_off(session, POLL_FIRST_NS, POLL_MAX_NS);
        return VB_EAGAIN;
    }
    if (search->lookup->count < 0)
        return vbi_error_raise(&search->lookup->failure);
    VBI_TRY(session->dial.addresses ? 0 : keep_addresses(session, search->lookup));

    ask_next(session);
    int64_t now = vbi_now();
    bool is_overdue = (session->agent->iface || session->await.since) &&
                      search->asked == search->lookup->count && !any_has_answered(search) &&
                      now - search->started > session->timeout_ns / TCP_SHARE;
    if (vbi_list_empty(&search->sockets) || is_overdue)
        return give_up_on_tcp(session);
    vbi_session_wake_at(session, now + HEAD_START_NS);
    return VB_EAGAIN;
}

int64_t vbi_search_patience(const struct vbi_session *session)
{
    return session->service ? session->service->join_timeout_ns : session->timeout_ns;
}

static int search_by_rank(struct vbi_session *session)
{
    uint8_t bytes[VBI_PROFILE_MAX];
    struct vbi_directory *directory = session->service->directory;
    const uint32_t *job_ranks = session->service->job_ranks;
    int len = directory->fetch(
        directory, job_ranks ? job_ranks[session->rank] : (uint32_t)session->rank, bytes);
    int64_t now = vbi_now();
    if (len == VB_EAGAIN) {
        if (!session->dial.missing_since)
            session->dial.missing_since = now;
        session->deadline = session->dial.missing_since + vbi_search_patience(session);
        /* Thousands of ranks may be asking one file system, for minutes. */
        int64_t most_ns = (now - session->dial.missing_since) / 16;
        vbi_session_back_off(session, POLL_FIRST_NS,
                             VBI_CLAMP(most_ns, POLL_MAX_NS, LATE_POLL_MAX_NS));
    } else if (session->dial.missing_since) {
        session->deadline = now + session->timeout_ns;
        if (session->close_by != VBI_NEVER)
            session->close_by = now + session->agent->timeout_ns;
    }
    return len < 0 ? len
                   : vbi_session_learn_profile(session, (struct vbi_bytes){bytes, (size_t)len});
}

int vbi_search_step(struct vbi_session *session)
{
    if (session->peer)
        return 0;
    if (!session->dial.target)
        return search_by_rank(session);
    return session->dial.target->guid ? vbi_plan_without_profile(session) : search_by_name(session);
}
