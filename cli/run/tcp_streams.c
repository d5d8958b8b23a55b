#include "run/tcp_streams.h"

#include "packet/frame.h"

#include <search.h>
#include <stdlib.h>

enum {
    FIRST_NUMBER_STEP = 1 << 16 /* so that a pair of ports that is used again starts afresh */
};

struct stream {
    struct tcp_end ends[2]; /* the lesser first */
    struct {
        uint32_t next, acknowledged;
        bool has_closed;
    } from[2];
};

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, 2 * sizeof(struct tcp_end));
}

static struct stream *find_stream(struct tcp_streams *streams, const struct stream *key)
{
    struct stream **found = tfind(key, &streams->tree, compare);
    return found ? *found : NULL;
}

static void close_stream(struct tcp_streams *streams, struct stream *stream)
{
    tdelete(stream, &streams->tree, compare);
    free(stream);
}

static struct stream *open_stream(struct tcp_streams *streams, const struct stream *key)
{
    struct stream *stream = find_stream(streams, key);
    if (stream)
        close_stream(streams, stream);
    if (!(stream = malloc(sizeof *stream)))
        return NULL;
    *stream = *key;
    stream->from[0].next = stream->from[1].next = ++streams->opened * FIRST_NUMBER_STEP;
    if (tsearch(stream, &streams->tree, compare))
        return stream;
    free(stream);
    return NULL;
}

bool tcp_streams_number(struct tcp_streams *streams, uint8_t *frame, size_t size)
{
    struct tcp_segment segment;
    if (!frame_parse_tcp(frame, size, &segment))
        return false;
    unsigned side = memcmp(&segment.source, &segment.destination, sizeof segment.source) > 0;
    struct stream key = {0};
    key.ends[side] = segment.source;
    key.ends[!side] = segment.destination;
    bool opens = segment.flags == TH_SYN;
    struct stream *stream = (opens ? open_stream : find_stream)(streams, &key);
    if (!stream)
        return false;

    __auto_type sender = &stream->from[side];
    uint32_t received = stream->from[!side].next;
    if (segment.flags == TH_ACK ? sender->acknowledged == received : sender->has_closed)
        return false;
    frame_number_tcp(&segment, sender->next, opens ? 0 : received);
    bool is_last_ack = sender->has_closed && stream->from[!side].has_closed;
    sender->next += segment.payload_bytes + !!(segment.flags & (TH_SYN | TH_FIN));
    sender->acknowledged = received;
    sender->has_closed |= !!(segment.flags & TH_FIN);
    if (is_last_ack || segment.flags & TH_RST)
        close_stream(streams, stream);
    return true;
}
