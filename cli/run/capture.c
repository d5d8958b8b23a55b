#include "run/capture.h"

#include "cli.h"
#include "model/fabric.h"
#include "model/files.h"
#include "run/environment.h"
#include "run/lifecycle.h"
#include "run/pcapng.h"
#include "run/tcp_streams.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    HOLD_MS = 2000,     /* for earlier packets of a process that has lost its processor */
    LIVE_HOLD_MS = 200, /* while somebody watches */
    MAX_HELD_BYTES = 16 << 20,
    POLL_MS = 50,
    NAME_DIGITS = 16
};

struct held_message {
    TAILQ_ENTRY(held_message) link;
    uint64_t time_ns;
    size_t size;
    uint8_t records[];
};

struct writer {
    char path[PATH_MAX];
    int socket;
    TAILQ_HEAD(held_list, held_message) held; /* in order of time */
    size_t held_bytes;
    uint64_t epoch_ns;  /* the date at which the monotonic clock was 0 */
    uint64_t latest_ns; /* of the packets written */
    struct tcp_streams streams;
    struct pcapng file;
};

static void write_records(struct writer *writer, uint64_t time_ns, uint8_t *at, size_t size)
{
    struct capture_record record;
    writer->latest_ns = max_u64(writer->latest_ns, time_ns);
    for (const uint8_t *end = at + size; (size_t)(end - at) >= sizeof record;
         at += record.frame_bytes + record.comment_bytes) {
        memcpy(&record, at, sizeof record);
        at += sizeof record;
        if (record.frame_bytes > MAX_FRAME_BYTES ||
            record.comment_bytes > CAPTURE_MAX_COMMENT_BYTES ||
            record.frame_bytes + record.comment_bytes > end - at)
            return;
        if (!record.is_tcp || tcp_streams_number(&writer->streams, at, record.frame_bytes))
            pcapng_add(&writer->file, writer->epoch_ns + writer->latest_ns, &record, at);
    }
}

/* Write the messages that have been held long enough at @now_ns, or that take too much room. */
static void write_held(struct writer *writer, uint64_t now_ns)
{
    uint64_t hold_ns = (uint64_t)(writer->file.is_pipe ? LIVE_HOLD_MS : HOLD_MS) * MS;
    for (struct held_message *first = TAILQ_FIRST(&writer->held), *next; first; first = next) {
        if (first->time_ns + hold_ns > now_ns && writer->held_bytes < MAX_HELD_BYTES)
            return;
        write_records(writer, first->time_ns, first->records, first->size);
        next = TAILQ_NEXT(first, link);
        TAILQ_REMOVE(&writer->held, first, link);
        writer->held_bytes -= sizeof *first + first->size;
        free(first);
    }
}

static void hold(struct writer *writer, struct capture_message *message)
{
    struct held_message *held = malloc(sizeof *held + message->size);
    if (!held) {
        write_records(writer, message->time_ns, message->records, message->size);
        return;
    }
    held->time_ns = message->time_ns;
    held->size = message->size;
    memcpy(held->records, message->records, held->size);
    writer->held_bytes += sizeof *held + held->size;
    struct held_message *before = TAILQ_LAST(&writer->held, held_list);
    while (before && before->time_ns > held->time_ns)
        before = TAILQ_PREV(before, held_list, link);
    if (before)
        TAILQ_INSERT_AFTER(&writer->held, before, held, link);
    else
        TAILQ_INSERT_HEAD(&writer->held, held, link);
}

/* Returns false if no message is waiting. */
static bool receive(struct writer *writer)
{
    static union {
        struct capture_message message;
        uint8_t bytes[CAPTURE_MESSAGE_BYTES];
    } buffer;
    ssize_t size = recv(writer->socket, &buffer, sizeof buffer, MSG_DONTWAIT);
    if (size == (ssize_t)offsetof(struct capture_message, records) + buffer.message.size)
        hold(writer, &buffer.message);
    return size > 0;
}

static void write_until_closed(struct writer *writer, int run_end)
{
    struct timespec date;
    clock_gettime(CLOCK_REALTIME, &date);
    writer->epoch_ns = (uint64_t)date.tv_sec * 1000 * MS + date.tv_nsec - monotonic_ns();
    TAILQ_INIT(&writer->held);
    struct pollfd fds[] = {{run_end, POLLIN, 0}, {writer->socket, POLLIN, 0}};
    while (!fds[0].revents && !writer->file.has_failed) {
        bool is_idle = !receive(writer);
        write_held(writer, monotonic_ns());
        if (is_idle)
            pcapng_flush(&writer->file);
        poll(fds, COUNT_OF(fds), TAILQ_EMPTY(&writer->held) && is_idle ? -1 : POLL_MS);
    }
    unlink(writer->path);
    shutdown(writer->socket, SHUT_RD);
    while (receive(writer))
        continue;
    write_held(writer, NO_DEADLINE);
    pcapng_finish(&writer->file);
}

/* It leaves the session, so that signals to the run's process group do not cut the file short. */
static _Noreturn void become_writer(struct writer *writer, int run_end)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "verbena-capture");
    write_until_closed(writer, run_end);
    _exit(0);
}

/* The directory is named through a descriptor, since its path may be too long for an address. */
static bool open_socket(struct writer *writer)
{
    char name[NAME_DIGITS + 1];
    if (!random_hex(name, NAME_DIGITS))
        return false;
    model_file_path(0, name, writer->path);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int directory = open(model_directory(), O_PATH | O_CLOEXEC);
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", directory, name);
    writer->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool ok = writer->socket >= 0 &&
              !bind(writer->socket, (struct sockaddr *)&address, sizeof address) &&
              !chmod(writer->path, 0600);
    if (!ok)
        cli_fail("cannot make the socket %s: %s", writer->path, strerror(errno));
    if (directory >= 0)
        close(directory);
    return ok;
}

bool capture_start(struct capture_run *run, const char *file)
{
    static struct writer writer;
    int ends[2];
    if (strcmp(file, "-") == 0)
        return !cli_fail("standard output belongs to the command, so give --capture a file, or a "
                         "pipe such as >(wireshark -k -i -)");
    if (!pcapng_open(&writer.file, file) || !open_socket(&writer))
        return false;
    pid_t pid = pipe2(ends, O_CLOEXEC) ? -1 : fork();
    if (pid < 0)
        return !cli_fail("cannot start the capture's writer: %s", strerror(errno));
    if (pid == 0) {
        close(ends[1]);
        become_writer(&writer, ends[0]);
    }
    close(ends[0]);
    close(writer.socket);
    close(writer.file.fd);
    *run = (struct capture_run){pid, ends[1], writer.file.is_pipe};
    return environment_set(MODEL_ENV_CAPTURE, writer.path);
}

void capture_finish(struct capture_run *run)
{
    if (!run->writer)
        return;
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    if (run->is_to_pipe) { /* whose reader may never take the rest */
        sigaddset(&awaited, SIGINT);
        sigaddset(&awaited, SIGTERM);
    }
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    close(run->run_end);
    while (waitpid(run->writer, NULL, WNOHANG) == 0) {
        int number = sigwaitinfo(&awaited, NULL);
        if (number == SIGINT || number == SIGTERM)
            kill(run->writer, SIGKILL);
    }
}
