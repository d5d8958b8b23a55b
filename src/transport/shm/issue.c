#include "transport/shm/issue.h"

#include "base/copy.h"
#include "transport/shm/direct.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/fill.h"
#include "transport/shm/send.h"
#include "transport/shm/window.h"

enum {
    TURN_BYTES = 4 << 20, /* Then others may have the lock. */
    TIMED_MIN = 2 * VBI_SHM_CELL_BYTES,
    WINNING_PERCENT = 90, /* Two copies keep two processors busy. */
};

static bool needs_no_cell(const struct vbi_request *request)
{
    return !vbi_shm_access_for(request->opcode);
}

static uint32_t cell_len(const struct vbi_request *request, uint64_t offset)
{
    return VBI_MIN(request->pieces[0].len - offset, VBI_SHM_CELL_BYTES);
}

static void finish(struct vbi_shm_requester *requester, const struct vbi_request *request)
{
    requester->finished = 0;
    requester->done++;
    if (VBI_UNLIKELY(requester->read_began))
        vbi_shm_trial_count(&requester->window_reads, vbi_now() - requester->read_began,
                            request->pieces[0].len, WINNING_PERCENT);
    requester->read_began = 0;
}

/* Here */

/*
 * process_vm_readv() pins each page, which can cost more than a second copy on another processor.
 * So a sender that is only waiting may be asked to copy its message into cells, as we copy it out.
 */
static bool reads_window_itself(struct vbi_shm_link *link, const struct vbi_request *request)
{
    struct vbi_shm_requester *requester = &link->requester;
    if (requester->issued)
        return false;
    if (vbi_shm_window_is_mapped(link, request))
        return true;
    int64_t now = vbi_now();
    if (link->memory.read_error || !vbi_shm_peer_is_polling(link, now))
        return !link->memory.read_error;
    if (request->pieces[0].len < TIMED_MIN)
        return false;
    requester->read_began = vbi_shm_trial_is_on(&requester->window_reads) ? now : 0;
    return !vbi_shm_trial_takes_other(&requester->window_reads);
}

bool vbi_shm_do_here(struct vbi_shm_link *link, const struct vbi_request *request)
{
    struct vbi_shm_requester *requester = &link->requester;
    bool is_done;
    if (needs_no_cell(request))
        is_done = request->opcode != VBI_SEND || vbi_shm_write_frame(link, request->pieces);
    else if (request->secret)
        is_done = vbi_shm_do_directly(link, request, requester->issued);
    else
        is_done = reads_window_itself(link, request) && vbi_shm_read_window(link, request);
    if (is_done) {
        requester->issued = 0;
        requester->next++;
        finish(requester, request);
    }
    return is_done;
}

/* Through cells */

static void ask(struct vbi_shm_link *link, const struct vbi_request *request)
{
    struct vbi_shm_requester *requester = &link->requester;
    unsigned index = requester->asked % VBI_SHM_CELLS;
    struct vbi_shm_cell *cell = &link->peer->cells[index];
    uint32_t len = cell_len(request, requester->issued);
    if (request->opcode == VBI_WRITE)
        vbi_shm_fill(&link->fills, link->peer->cell_bytes[index],
                     request->pieces[0].bytes + requester->issued, len);
    cell->question = (struct vbi_shm_question){.secret = request->secret,
                                               .address = request->address + requester->issued,
                                               .operand = request->operand,
                                               .desired = request->desired,
                                               .len = len,
                                               .opcode = request->opcode,
                                               .rkey = request->rkey};
    VBI_SHM_STORE(cell->asked, ++requester->asked);
    if (request->opcode == VBI_WRITE) /* The owner copies this part while we copy the next. */
        vbi_shm_ring_requests(link, true);
    if ((requester->issued += len) == request->pieces[0].len) {
        requester->issued = 0;
        requester->next++;
    }
}

static bool take_answer(struct vbi_shm_link *link)
{
    struct vbi_shm_requester *requester = &link->requester;
    unsigned index = requester->answered % VBI_SHM_CELLS;
    const struct vbi_shm_cell *cell = &link->peer->cells[index];
    if (VBI_SHM_LOAD(cell->answered) != requester->answered + 1)
        return false;
    vbi_shm_note_acquire();
    uint32_t failure;
    VBI_SHM_SNAPSHOT(failure, cell->failure);
    if (failure) {
        bool is_refused = failure == VBI_ACCESS_REFUSED;
        requester->failure = is_refused ? VBI_ACCESS_REFUSED : VBI_PATH_FAILED;
        requester->failure_text =
            is_refused ? "the peer refused the key" : "the peer's card failed during an atomic";
        return false;
    }
    const struct vbi_request *request = vbi_shm_pending(requester, requester->done);
    uint32_t len = cell_len(request, requester->finished);
    if (request->opcode == VBI_READ)
        vbi_copy(request->pieces[0].bytes + requester->finished, link->peer->cell_bytes[index],
                 len);
    else if (request->opcode != VBI_WRITE)
        memcpy(request->pieces[0].bytes, &cell->old, sizeof cell->old);
    if (request->secret && cell->grant.access)
        vbi_shm_keep_grant(link, request->secret, &cell->grant);
    requester->answered++;
    if ((requester->finished += len) == request->pieces[0].len)
        finish(requester, request);
    while (requester->done != requester->next &&
           needs_no_cell(vbi_shm_pending(requester, requester->done)))
        requester->done++;
    return true;
}

void vbi_shm_collect(struct vbi_shm_link *link)
{
    const struct vbi_shm_requester *requester = &link->requester;
    while (requester->asked != requester->answered && !requester->failure && take_answer(link))
        continue;
}

/* A request that could be done here waits for that, unless the free cells hold all of it. */
static bool must_await_cells(struct vbi_shm_link *link, const struct vbi_request *request)
{
    const struct vbi_shm_requester *requester = &link->requester;
    uint64_t free_cells = VBI_SHM_CELLS - (requester->asked - requester->answered);
    if (!free_cells || !request->secret)
        return !free_cells || !requester->issued;
    return request->pieces[0].len - requester->issued > free_cells * VBI_SHM_CELL_BYTES &&
           vbi_shm_is_direct(link, request);
}

static void issue(struct vbi_shm_link *link, bool was_tried)
{
    struct vbi_shm_requester *requester = &link->requester;
    uint64_t copied = 0;
    bool must_ring = false, has_key = false;
    for (; requester->next != requester->posted; was_tried = false) {
        const struct vbi_request *request = vbi_shm_pending(requester, requester->next);
        bool is_first = requester->asked == requester->answered;
        if (copied >= TURN_BYTES)
            break;
        if (is_first && !was_tried && vbi_shm_do_here(link, request)) {
            copied += request->pieces[0].len;
            continue;
        }
        if (needs_no_cell(request)) {
            if (is_first ||
                (request->opcode == VBI_SEND && !vbi_shm_write_frame(link, request->pieces)))
                break;
            requester->next++;
            continue;
        }
        if (!is_first && must_await_cells(link, request))
            break;
        must_ring = request->opcode != VBI_WRITE;
        has_key |= request->secret != 0;
        ask(link, request);
    }
    if (must_ring)
        vbi_shm_ring_requests(link, has_key || !vbi_shm_peer_is_polling(link, vbi_now()));
}

bool vbi_shm_step(struct vbi_shm_link *link, bool was_tried)
{
    struct vbi_shm_requester *requester = &link->requester;
    if (requester->failure)
        return false;
    uint64_t before = requester->done + requester->answered;
    bool has_left = vbi_shm_peer_has_left(link); /* That comes after its last answer. */
    vbi_shm_collect(link);
    if (has_left && !requester->failure && requester->done != requester->posted) {
        requester->failure = VBI_PATH_FAILED;
        requester->failure_text = vbi_shm_why_peer_left(link);
    }
    if (!requester->failure && !link->has_ended)
        issue(link, was_tried);
    return requester->failure || requester->done + requester->answered != before;
}
