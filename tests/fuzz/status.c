/* The report that another process gives `verbena status`. */
#include "fuzz.h"

#include "status/report.h"

static void check_endpoint(const vb_ep_info *ep)
{
    CHECK(is_plain(ep->peer) && is_plain(ep->method) && is_plain(ep->queues));
    CHECK(is_plain(ep->transport) && is_plain(ep->state));
    CHECK(!ep->failure || is_plain(ep->failure));
    for (const vb_rail *rail = ep->rails; rail; rail = rail->next)
        CHECK(is_plain(rail->device));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    struct vbi_status *entry = vbi_status_create(7, 8, "fuzz");
    const vb_status *status = &entry->public;
    int rc = vbi_report_read(bytes, len, entry);
    CHECK(status->pid == 7 && status->uid == 8);
    CHECK(rc == 0 || (failed_as(rc, "protocol") && !status->endpoint_count && !status->calls));
    for (uint64_t i = 0; i < status->endpoint_count; i++) {
        check_endpoint(status->endpoints[i]);
        CHECK(!i || status->endpoints[i - 1]->id < status->endpoints[i]->id);
    }
    for (const vb_blocked_call *call = status->calls; call; call = call->next) {
        CHECK(is_plain(call->name) && is_plain(call->reason) && is_plain(call->text));
        if (call->ep)
            check_endpoint(call->ep);
    }
    vb_status_free(status);
    return 0;
}
