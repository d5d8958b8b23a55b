/*
 * Writing a pcapng file, which always ends with a whole packet.
 *
 * Ethernet and InfiniBand are each an interface, described before its first packet, since tcpdump
 * reads only files with one kind of link. Wireshark takes InfiniBand inside ERF records.
 */
#ifndef CLI_RUN_PCAPNG_H
#define CLI_RUN_PCAPNG_H

#include "packet/capture.h"

enum {
    PCAPNG_BUFFER_BYTES = 256 * 1024
};

struct pcapng {
    const char *name;
    int fd;
    bool is_pipe, has_failed; /* after a failure, which has been reported, nothing is written */
    uint64_t written, max_bytes;
    unsigned interface_count, interfaces[2]; /* by is_infiniband: the number plus one, or 0 */
    size_t used;
    uint8_t buffer[PCAPNG_BUFFER_BYTES];
};

/* Start the file @name, in a zeroed @file. Returns false after printing the reason. */
bool pcapng_open(struct pcapng *file, const char *name);

/* @bytes are the record's frame and comment. @time_ns counts from 1970. */
void pcapng_add(struct pcapng *file, uint64_t time_ns, const struct capture_record *record,
                const uint8_t *bytes);

void pcapng_flush(struct pcapng *file);
void pcapng_finish(struct pcapng *file);

#endif
