#include "packet/capture.h"

#include "base/raw.h"
#include "base/scratch.h"
#include "model/environment.h"
#include "model/explain.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>

enum {
    LONGEST_WAIT_S = 5,
    MAX_RECORD_BYTES = sizeof(struct capture_record) + MAX_FRAME_BYTES + CAPTURE_MAX_COMMENT_BYTES
};

_Static_assert(14 + 40 + 20 + MAX_FPDU_BYTES <= MAX_FRAME_BYTES, "an FPDU fits in a frame");

atomic_bool capture_is_on;

__attribute__((constructor)) static void read_setting(void)
{
    capture_is_on = model_capture_socket();
}

static void report_loss(int error)
{
    static atomic_bool has_reported;
    if (!atomic_exchange(&has_reported, true))
        model_complain("--capture leaves out packets: %s",
                       error == EAGAIN ? "the file, or the reader of the pipe, takes no more"
                                       : strerror(error));
}

/* The socket is named through a descriptor, since its path may be too long for an address. */
static int send_through(int fd, int target, const struct capture_message *message, bool may_wait)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/thread-self/fd/%d", target);
    struct timeval wait = {.tv_sec = LONGEST_WAIT_S};
    syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof wait);
    for (uint64_t deadline_ns = monotonic_ns() + (uint64_t)LONGEST_WAIT_S * 1000 * MS;;) {
        int flags = MSG_NOSIGNAL | (may_wait && monotonic_ns() < deadline_ns ? 0 : MSG_DONTWAIT);
        if (syscall(SYS_sendto, fd, message,
                    offsetof(struct capture_message, records) + message->size, flags, &address,
                    sizeof address) >= 0)
            return 0;
        if (errno != EINTR)
            return errno;
    }
}

/* Returns false if that capture has ended. While it *@is_stalled, drop what does not fit at once.
 */
static bool send_to(const char *path, const struct capture_message *message,
                    atomic_bool *is_stalled)
{
    int target = raw_open(path, O_PATH);
    int fd = target < 0 ? -1 : syscall(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int error = fd < 0 ? errno : send_through(fd, target, message, !*is_stalled);
    if (fd >= 0)
        raw_close(fd);
    if (target >= 0)
        raw_close(target);
    *is_stalled = error == EAGAIN;
    bool has_ended = error == ENOENT || error == ECONNREFUSED || error == EPIPE;
    if (error && !has_ended)
        report_loss(error);
    return !has_ended;
}

/* The sender does the work of both cards, so it also serves a peer that another run captures. */
static void send_to_run_of(model_id peer, const struct capture_message *message, bool is_in_ours)
{
    static atomic_bool is_stalled;
    SCRATCH_PATH(path);
    if (!model_capture_socket_of(peer, path))
        return;
    bool is_ours = model_capture_socket() && strcmp(path, model_capture_socket()) == 0;
    if (!(is_ours && is_in_ours) && !send_to(path, message, &is_stalled))
        model_end_capture_of(peer);
}

static void send_message(struct capture_batch *batch)
{
    static atomic_bool is_stalled;
    int saved = errno;
    bool is_for_ours = capture_is_on && !batch->is_only_for_peer;
    if (is_for_ours && !send_to(model_capture_socket(), batch->message, &is_stalled)) {
        capture_is_on = false;
        model_end_capture_of(model_self);
    }
    send_to_run_of(batch->peer, batch->message, is_for_ours);
    batch->message->size = 0;
    errno = saved;
}

/* Returns the place of the next frame, or NULL. */
static uint8_t *start_record(struct capture_batch *batch)
{
    if (!batch->message) {
        batch->message = malloc(CAPTURE_MESSAGE_BYTES);
        if (!batch->message) {
            report_loss(ENOMEM);
            return NULL;
        }
        batch->message->time_ns = batch->time_ns ? batch->time_ns : monotonic_ns();
        batch->message->size = 0;
    }
    if (sizeof *batch->message + batch->message->size + MAX_RECORD_BYTES > CAPTURE_MESSAGE_BYTES)
        send_message(batch);
    return batch->message->records + batch->message->size + sizeof(struct capture_record);
}

static void end_record(struct capture_batch *batch, const struct frame_route *route,
                       size_t frame_bytes)
{
    const char *comment = batch->comment ? batch->comment : "";
    struct capture_record record = {frame_bytes, strnlen(comment, CAPTURE_MAX_COMMENT_BYTES),
                                    route->kind >= FRAME_IB_LOCAL, route->kind == FRAME_TCP};
    uint8_t *frame =
        mempcpy(batch->message->records + batch->message->size, &record, sizeof record);
    memcpy(frame + frame_bytes, comment, record.comment_bytes);
    batch->message->size += sizeof record + frame_bytes + record.comment_bytes;
}

void capture_add(struct capture_batch *batch, const struct frame_route *route,
                 const struct packet *packet)
{
    uint8_t *frame = start_record(batch);
    if (!frame)
        return;
    packet_write(packet, frame + frame_header_bytes(route));
    end_record(batch, route, frame_finish(route, frame, packet_size(packet)));
}

void capture_add_datagram(struct capture_batch *batch, const struct frame_route *route,
                          const uint8_t *bytes, size_t size)
{
    bool is_packet = size >= BTH_BYTES + ICRC_BYTES && size <= MAX_PACKET_BYTES + ICRC_BYTES;
    uint8_t *frame = is_packet && size % 4 == 0 ? start_record(batch) : NULL;
    if (!frame)
        return;
    memcpy(frame + frame_header_bytes(route), bytes, size);
    end_record(batch, route, frame_finish_udp(route, frame, size - ICRC_BYTES));
}

void capture_add_tcp(struct capture_batch *batch, const struct frame_route *route, uint8_t flags,
                     const uint8_t *bytes, size_t size)
{
    uint8_t *frame = start_record(batch);
    if (!frame)
        return;
    if (size)
        memcpy(frame + frame_header_bytes(route), bytes, size);
    end_record(batch, route, frame_finish_tcp(route, frame, flags, size));
}

void capture_add_fpdu(struct capture_batch *batch, const struct frame_route *route,
                      const struct fpdu *fpdu)
{
    uint8_t *frame = start_record(batch);
    if (!frame)
        return;
    size_t size = fpdu_write(fpdu, frame + frame_header_bytes(route));
    end_record(batch, route, frame_finish_tcp(route, frame, TH_PUSH | TH_ACK, size));
}

void capture_flush(struct capture_batch *batch)
{
    if (!batch->message)
        return;
    send_message(batch);
    free(batch->message);
    batch->message = NULL;
}

static struct offer {
    struct frame_route route;
    const uint8_t *bytes; /* NULL once it has been claimed */
    size_t size;
    uint64_t time_ns;
} offer;

void capture_offer(const struct frame_route *route, const uint8_t *bytes, size_t size)
{
    offer = (struct offer){*route, bytes, size, monotonic_ns()};
}

void capture_claim(model_id owner)
{
    if (offer.bytes && model_is_captured(owner)) {
        struct capture_batch batch = {
            .peer = owner, .is_only_for_peer = true, .time_ns = offer.time_ns};
        capture_add_datagram(&batch, &offer.route, offer.bytes, offer.size);
        capture_flush(&batch);
    }
    offer.bytes = NULL;
}
