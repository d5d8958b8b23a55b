#include "run/pcapng.h"

#include "cli.h"
#include "packet/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_FILE_BYTES = 1 << 30, /* a benchmark would fill any disk within minutes */
    SECOND_NS = 1000 * MS,
    MAX_BLOCK_BYTES = 128 + MAX_FRAME_BYTES + CAPTURE_MAX_COMMENT_BYTES,

    BLOCK_SECTION = 0x0a0d0d0a,
    BLOCK_INTERFACE = 1,
    BLOCK_PACKET = 6,
    BYTE_ORDER_MAGIC = 0x1a2b3c4d,
    OPTION_END = 0,
    OPTION_COMMENT = 1,
    OPTION_TIME_RESOLUTION = 9,
    LINKTYPE_ETHERNET = 1,
    LINKTYPE_ERF = 197,

    ERF_BYTES = 16,
    ERF_INFINIBAND = 21,
    ERF_VARYING_LENGTH = 4
};

static const char advice[] =
    "Written by verbena run --capture. If short sends are marked as malformed RPCoRDMA, turn off "
    "that guess at their contents: --disable-protocol rpcordma";

/* Append bytes, padded to a multiple of four. Fields are in this machine's byte order. */
static void append(struct pcapng *file, const void *bytes, size_t size)
{
    memset(mempcpy(file->buffer + file->used, bytes, size), 0, -size % 4);
    file->used += round_up(size, 4);
}

static void append_word(struct pcapng *file, uint32_t word)
{
    append(file, &word, sizeof word);
}

static void append_halves(struct pcapng *file, uint16_t first, uint16_t second)
{
    append(file, (uint16_t[]){first, second}, 2 * sizeof first);
}

static void append_only_option(struct pcapng *file, uint16_t code, const void *value, uint16_t size)
{
    append_halves(file, code, size);
    append(file, value, size);
    append_halves(file, OPTION_END, 0);
}

/* How many of the buffer's first @size bytes are whole blocks. */
static size_t whole_blocks(const struct pcapng *file, size_t size)
{
    for (size_t at = 0;;) {
        uint32_t length;
        memcpy(&length, file->buffer + at + sizeof(uint32_t), sizeof length);
        if (at + length > size)
            return at;
        at += length;
    }
}

static void report_failure(const struct pcapng *file, int error)
{
    if (!file->written)
        cli_fail("cannot write the capture to %s: %s", file->name, strerror(error));
    else if (error == EFBIG && file->max_bytes == MAX_FILE_BYTES)
        cli_fail("the capture %s ends here, at 1 GiB, and the command goes on; a pipe has no "
                 "limit, as in --capture >(cat >FILE)",
                 file->name);
    else
        cli_fail("the capture %s ends here, and the command goes on: %s%s", file->name,
                 error == EPIPE ? "its reader has gone" : strerror(error),
                 error == EFBIG ? " for `ulimit -f`" : "");
}

void pcapng_flush(struct pcapng *file)
{
    size_t allowed = min_u64(file->used, file->max_bytes - file->written), done = 0;
    int error = 0;
    while (!file->has_failed && !error && done < allowed) {
        ssize_t count = write(file->fd, file->buffer + done, allowed - done);
        if (count >= 0)
            done += count;
        else if (errno != EINTR)
            error = errno;
    }
    bool fails = !file->has_failed && done < file->used;
    file->written += fails ? whole_blocks(file, done) : done;
    file->used = 0;
    if (!fails)
        return;
    file->has_failed = true;
    if (!file->is_pipe && ftruncate(file->fd, file->written))
        error = errno;
    report_failure(file, error ? error : EFBIG);
}

/* Returns where the block starts. */
static size_t start_block(struct pcapng *file, uint32_t type)
{
    if (file->used + MAX_BLOCK_BYTES > sizeof file->buffer)
        pcapng_flush(file);
    size_t start = file->used;
    append_word(file, type);
    append_word(file, 0);
    return start;
}

static void end_block(struct pcapng *file, size_t start)
{
    uint32_t length = file->used - start + sizeof length;
    memcpy(file->buffer + start + sizeof(uint32_t), &length, sizeof length);
    append_word(file, length);
}

static unsigned interface_of(struct pcapng *file, bool is_infiniband)
{
    if (!file->interfaces[is_infiniband]) {
        size_t start = start_block(file, BLOCK_INTERFACE);
        append_halves(file, is_infiniband ? LINKTYPE_ERF : LINKTYPE_ETHERNET, 0);
        append_word(file, UINT16_MAX); /* the longest packet */
        append_only_option(file, OPTION_TIME_RESOLUTION, &(uint8_t){9}, 1);
        end_block(file, start);
        file->interfaces[is_infiniband] = ++file->interface_count;
    }
    return file->interfaces[is_infiniband] - 1;
}

static void append_erf_header(struct pcapng *file, uint64_t time_ns, size_t frame_bytes)
{
    uint64_t fixed_point =
        htole64(time_ns / SECOND_NS << 32 | (time_ns % SECOND_NS << 32) / SECOND_NS);
    uint8_t header[ERF_BYTES], *at = mempcpy(header, &fixed_point, sizeof fixed_point);
    put_field(&at, 1, ERF_INFINIBAND);
    put_field(&at, 1, ERF_VARYING_LENGTH);
    put_field(&at, 2, ERF_BYTES + frame_bytes);
    put_field(&at, 2, 0); /* packets lost */
    put_field(&at, 2, frame_bytes);
    append(file, header, sizeof header);
}

void pcapng_add(struct pcapng *file, uint64_t time_ns, const struct capture_record *record,
                const uint8_t *bytes)
{
    unsigned interface = interface_of(file, record->is_infiniband);
    uint32_t size = record->frame_bytes + (record->is_infiniband ? ERF_BYTES : 0);
    size_t start = start_block(file, BLOCK_PACKET);
    uint32_t header[] = {interface, time_ns >> 32, time_ns, size, size};
    append(file, header, sizeof header);
    if (record->is_infiniband)
        append_erf_header(file, time_ns, record->frame_bytes);
    append(file, bytes, record->frame_bytes);
    if (record->comment_bytes)
        append_only_option(file, OPTION_COMMENT, bytes + record->frame_bytes,
                           record->comment_bytes);
    end_block(file, start);
}

void pcapng_finish(struct pcapng *file)
{
    if (!file->interface_count) /* tcpdump needs one even if there are no packets */
        interface_of(file, false);
    pcapng_flush(file);
}

static bool is_capture(const char *name)
{
    static const uint32_t magics[] = {BLOCK_SECTION, 0xa1b2c3d4, 0xa1b23c4d}; /* pcap's follow */
    uint32_t magic = 0;
    FILE *old = fopen(name, "re");
    bool has_magic = old && fread(&magic, sizeof magic, 1, old);
    if (old)
        fclose(old);
    return has_magic && memmem(magics, sizeof magics, &magic, sizeof magic);
}

/* Returns why the open file cannot be used, or NULL. */
static const char *take_file(struct pcapng *file, bool is_new)
{
    struct stat status;
    struct rlimit limit;
    if (fstat(file->fd, &status) || getrlimit(RLIMIT_FSIZE, &limit))
        return strerror(errno);
    file->is_pipe = !S_ISREG(status.st_mode);
    file->max_bytes = file->is_pipe ? UINT64_MAX : min_u64(MAX_FILE_BYTES, limit.rlim_cur);
    if (file->is_pipe)
        return isatty(file->fd) ? "it is a terminal; name a file or a pipe" : NULL;
    if (!is_new && status.st_uid != geteuid())
        return "it belongs to another user, who could read the messages; choose another name";
    if (flock(file->fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        return "another run is writing to it; choose another name, or leave out --capture inside "
               "that run";
    /* Whoever forgets the file's name gives us the command's. */
    if (status.st_size && !is_capture(file->name))
        return "it exists and is not a capture; remove it, or choose another name";
    if ((status.st_mode & 0777) != 0600 && fchmod(file->fd, 0600))
        return "it cannot be made private, and would hold the messages' contents";
    return ftruncate(file->fd, 0) ? strerror(errno) : NULL;
}

static int open_for_writing(const char *name)
{
    int flags = O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC;
    int fd = open(name, flags | O_NONBLOCK, 0600);
    struct stat status;
    if (fd >= 0) {
        fcntl(fd, F_SETFL, 0);
    } else if (errno == ENXIO && !stat(name, &status) && S_ISFIFO(status.st_mode)) {
        fprintf(stderr, "verbena: waiting for a reader, as in `wireshark -k -i %s`\n", name);
        fd = open(name, flags, 0600);
    }
    return fd;
}

bool pcapng_open(struct pcapng *file, const char *name)
{
    file->name = name;
    file->fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool is_new = file->fd >= 0; /* Some file systems give every file one owner. */
    if (!is_new)
        file->fd = open_for_writing(name);
    const char *problem = file->fd < 0 ? strerror(errno) : take_file(file, is_new);
    if (problem)
        return !cli_fail("cannot write the capture to %s: %s", name, problem);
    size_t start = start_block(file, BLOCK_SECTION);
    append_word(file, BYTE_ORDER_MAGIC);
    append_halves(file, 1, 0);                     /* the version */
    append(file, &(int64_t){-1}, sizeof(int64_t)); /* a section of unknown length */
    append_only_option(file, OPTION_COMMENT, advice, strlen(advice));
    end_block(file, start);
    pcapng_flush(file);
    return !file->has_failed;
}
