#include "status/report.h"

#include "base/wire.h"

#include <time.h>

#define MAGIC 0x31736276u /* "vbs1" */
enum {
    TEXT_MAX = 512,
    RECORD_MAX = 8 * TEXT_MAX,
    RECORD_HEAD = 3
};

enum kind {
    HEAD,
    ENDPOINT,
    RAIL,
    CALL,
    END
};

/* The fields of one record, in either direction. A reader puts its texts in the arena. */
struct record {
    struct vbi_wire wire;
    struct vbi_arena *arena;
};

struct head {
    uint32_t magic, context;
    uint64_t unix_ns;
    uint8_t is_partial;
    const char *settings;
};

static const char *printable(struct vbi_arena *arena, const void *bytes, size_t len)
{
    char *text = len ? vbi_arena_alloc(arena, len + 1) : NULL;
    for (size_t i = 0; text && i < len; i++) {
        uint8_t byte = ((const uint8_t *)bytes)[i];
        text[i] = (char)(byte == '\n' ? ' ' : byte >= ' ' && byte <= '~' ? byte : '?');
    }
    return text ? text : "";
}

static void text_field_of(struct record *record, const char **text, size_t most)
{
    struct vbi_bytes blob = {(const uint8_t *)*text, *text ? strnlen(*text, most) : 0};
    vbi_wire_blob(&record->wire, &blob, most);
    if (record->wire.is_reader)
        *text = printable(record->arena, blob.at, blob.len);
}

static void text_field(struct record *record, const char **text)
{
    text_field_of(record, text, TEXT_MAX);
}

static void head_fields(struct record *record, struct head *head)
{
    VBI_FIELD(&record->wire, head->magic);
    VBI_FIELD(&record->wire, head->context);
    VBI_FIELD(&record->wire, head->unix_ns);
    VBI_FIELD(&record->wire, head->is_partial);
    text_field_of(record, &head->settings, VBI_SETTINGS_TEXT_MAX);
}

static void endpoint_fields(struct record *record, vb_ep_info *info)
{
    const char **texts[] = {&info->peer,      &info->method, &info->queues,
                            &info->transport, &info->state,  &info->failure};
    uint64_t *numbers[] = {&info->id,
                           &info->bytes_sent,
                           &info->bytes_received,
                           &info->collective_bytes_sent,
                           &info->collective_bytes_received,
                           &info->credits,
                           &info->credits_max,
                           &info->window_bytes,
                           &info->window_bytes_max,
                           &info->open_operations,
                           &info->open_receives,
                           &info->waiting_messages,
                           &info->retries,
                           &info->connect_retries,
                           &info->recoveries,
                           &info->bytes_carried};
    for (size_t i = 0; i < VBI_COUNT(texts); i++)
        text_field(record, texts[i]);
    for (size_t i = 0; i < VBI_COUNT(numbers); i++)
        VBI_FIELD(&record->wire, *numbers[i]);
    VBI_FIELD(&record->wire, info->rank);
}

static void rail_fields(struct record *record, vb_rail *rail)
{
    uint32_t *numbers[] = {&rail->port,     &rail->gid_index,     &rail->mtu,
                           &rail->peer_mtu, &rail->service_level, &rail->traffic_class,
                           &rail->pkey,     &rail->ack_timeout};
    text_field(record, &rail->device);
    for (size_t i = 0; i < VBI_COUNT(numbers); i++)
        VBI_FIELD(&record->wire, *numbers[i]);
    VBI_FIELD(&record->wire, rail->guid);
    VBI_FIELD(&record->wire, rail->peer_guid);
    vbi_wire_bytes(&record->wire, rail->gid, sizeof rail->gid);
    vbi_wire_bytes(&record->wire, rail->peer_gid, sizeof rail->peer_gid);
    VBI_FIELD(&record->wire, rail->bytes);
}

static void call_fields(struct record *record, vb_blocked_call *call, uint64_t *ep_id)
{
    text_field(record, &call->name);
    text_field(record, &call->reason);
    text_field(record, &call->text);
    VBI_FIELD(&record->wire, *ep_id);
    VBI_FIELD(&record->wire, call->waited_ns);
    VBI_FIELD(&record->wire, call->thread_id);
}

/* Writing */

static bool open_record(struct vbi_report *report, struct record *record)
{
    if (!report->has_failed && report->capacity - report->len < RECORD_HEAD + RECORD_MAX) {
        size_t capacity = VBI_MAX(2 * report->capacity, 4 * (size_t)RECORD_MAX);
        uint8_t *bytes = capacity <= VBI_REPORT_MAX ? realloc(report->bytes, capacity) : NULL;
        report->has_failed = !bytes;
        if (bytes)
            *report = (struct vbi_report){bytes, report->len, capacity, false};
    }
    if (report->has_failed)
        return false;
    *record =
        (struct record){.wire = vbi_writer(report->bytes + report->len + RECORD_HEAD, RECORD_MAX)};
    return true;
}

static void close_record(struct vbi_report *report, const struct record *record, enum kind kind)
{
    struct vbi_wire out = vbi_writer(report->bytes + report->len, RECORD_HEAD);
    vbi_put_number(&out, kind, 1);
    vbi_put_number(&out, record->wire.at - out.end, 2);
    report->len = record->wire.at - report->bytes;
}

void vbi_report_begin(struct vbi_report *report, uint32_t context, const char *settings,
                      bool is_partial)
{
    struct record record;
    struct timespec now;
    if (!open_record(report, &record))
        return;
    clock_gettime(CLOCK_REALTIME, &now);
    head_fields(&record, &(struct head){MAGIC, context, now.tv_sec * 1000 * VBI_MS + now.tv_nsec,
                                        is_partial, settings});
    close_record(report, &record, HEAD);
}

void vbi_report_add_endpoint(struct vbi_report *report, const vb_ep_info *info)
{
    struct record record;
    if (!open_record(report, &record))
        return;
    endpoint_fields(&record, (vb_ep_info *)info);
    close_record(report, &record, ENDPOINT);
    for (const vb_rail *rail = info->rails; rail && open_record(report, &record);
         rail = rail->next) {
        rail_fields(&record, (vb_rail *)rail);
        close_record(report, &record, RAIL);
    }
}

void vbi_report_add_call(struct vbi_report *report, const vb_blocked_call *call, uint64_t ep_id)
{
    struct record record;
    if (!open_record(report, &record))
        return;
    call_fields(&record, (vb_blocked_call *)call, &ep_id);
    close_record(report, &record, CALL);
}

void vbi_report_end(struct vbi_report *report)
{
    struct record record;
    if (open_record(report, &record))
        close_record(report, &record, END);
}

/* Reading */

struct reading {
    vb_status status;
    const vb_ep_info **endpoints;
    const vb_rail **next_rail; /* NULL before the first endpoint */
    const vb_blocked_call **next_call;
};

/* END at the end of the input too, which is then `bad`. */
static unsigned next_record(struct vbi_wire *in, struct record *record)
{
    size_t len;
    unsigned kind = vbi_get_number(in, 1);
    const uint8_t *fields = vbi_get_blob(in, UINT16_MAX, &len);
    record->wire = vbi_reader(fields, len);
    return in->bad ? END : kind;
}

static size_t count_endpoints(struct vbi_wire in)
{
    size_t count = 0;
    struct record record;
    for (unsigned kind; (kind = next_record(&in, &record)) != END;)
        count += kind == ENDPOINT;
    return count;
}

static void read_endpoint(struct reading *reading, struct record *record)
{
    static const uint64_t no_guids[1];
    vb_ep_info *info = vbi_arena_alloc(record->arena, sizeof *info);
    if (!info)
        return;
    *info = (vb_ep_info){.notes = "", .data = "", .peer_guids = no_guids};
    endpoint_fields(record, info);
    if (!*info->failure)
        info->failure = NULL;
    size_t count = reading->status.endpoint_count++;
    record->wire.bad |= info->id <= (count ? reading->endpoints[count - 1]->id : 0);
    reading->endpoints[count] = info;
    reading->next_rail = &info->rails;
}

static void read_rail(struct reading *reading, struct record *record)
{
    vb_rail *rail = vbi_arena_alloc(record->arena, sizeof *rail);
    record->wire.bad |= !reading->next_rail;
    if (!rail || !reading->next_rail)
        return;
    rail_fields(record, rail);
    *reading->next_rail = rail;
    reading->next_rail = &rail->next;
}

static int compare_id(const void *id, const void *endpoint)
{
    uint64_t wanted = *(const uint64_t *)id, own = (*(const vb_ep_info *const *)endpoint)->id;
    return (wanted > own) - (wanted < own);
}

static void read_call(struct reading *reading, struct record *record)
{
    uint64_t ep_id = 0;
    vb_blocked_call *call = vbi_arena_alloc(record->arena, sizeof *call);
    if (!call)
        return;
    call_fields(record, call, &ep_id);
    const vb_ep_info **found = bsearch(&ep_id, reading->endpoints, reading->status.endpoint_count,
                                       sizeof(void *), compare_id);
    call->ep = found ? *found : NULL;
    *reading->next_call = call;
    reading->next_call = &call->next;
}

int vbi_report_read(const void *bytes, size_t len, struct vbi_status *status)
{
    struct vbi_wire in = vbi_reader(bytes, len);
    struct vbi_arena *arena = &status->arena;
    struct record record = {.arena = arena};
    struct head head = {0};
    if (next_record(&in, &record) == HEAD)
        head_fields(&record, &head);
    struct reading reading = {.status = status->public, .next_call = &reading.status.calls};
    reading.endpoints = vbi_arena_alloc(arena, count_endpoints(in) * sizeof(void *));
    bool is_bad = head.magic != MAGIC || record.wire.bad;
    for (unsigned kind; !is_bad && !arena->exhausted && (kind = next_record(&in, &record)) != END;
         is_bad = record.wire.bad) {
        if (kind == ENDPOINT)
            read_endpoint(&reading, &record);
        else if (kind == RAIL)
            read_rail(&reading, &record);
        else if (kind == CALL)
            read_call(&reading, &record);
    }
    if (arena->exhausted)
        return vbi_no_memory();
    if (is_bad || in.bad)
        return vbi_fail(VB_EPEER, "protocol", "its answer is cut short or malformed; ask again");
    reading.status.context = head.context;
    reading.status.settings = head.settings;
    reading.status.unix_ns = head.unix_ns;
    reading.status.endpoints = reading.endpoints;
    if (head.is_partial) {
        reading.status.status = VB_EBUSY;
        reading.status.problem = "a thread has stayed inside the library without waiting, so the "
                                 "counters and calls are not known; a debugger shows where it is";
    }
    status->public = reading.status;
    return 0;
}

struct vbi_status *vbi_status_create(pid_t pid, uid_t uid, const char *program)
{
    struct vbi_status *status = calloc(1, sizeof *status);
    if (status)
        status->public = (vb_status){
            .pid = pid, .uid = uid, .program = printable(&status->arena, program, strlen(program))};
    return status;
}

void vbi_status_fail(struct vbi_status *status, int code)
{
    status->public.status = code;
    status->public.problem = printable(&status->arena, vb_error(), strlen(vb_error()));
}

void vb_status_free(const vb_status *list)
{
    while (list) {
        struct vbi_status *status = VBI_OWNER(list, struct vbi_status, public);
        list = list->next;
        vbi_arena_free(&status->arena);
        free(status);
    }
}
