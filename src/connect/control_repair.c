#include "connect/control_repair.h"

#include "base/log.h"
#include "connect/control.h"
#include "connect/wireup.h"

/* With a NULL @control, those whose own channel has failed. On iWARP, rdma_cm tells of that. */
static bool is_cut_off(const struct vbi_wireup *wireup, const struct vbi_control *control)
{
    bool is_in_use = wireup->state == VBI_READY || wireup->state == VBI_CONFIRMING;
    if (!is_in_use || !wireup->control)
        return false;
    if (control)
        return wireup->control == control;
    return wireup->control->wireup && !wireup->device->iwarp &&
           vbi_ud_has_failed(wireup->control->ud);
}

static void fail_wireups(struct vbi_agent *agent, const struct vbi_control *control)
{
    /* Failing one wireup may end others, so each search starts again. */
    for (bool has_failed = true; has_failed;) {
        has_failed = false;
        VBI_EACH (wireup, &agent->wireups.all, struct vbi_wireup, node) {
            if (!(has_failed = is_cut_off(wireup, control)))
                continue;
            int rc = vbi_fail(VB_ESYSTEM, "card", "a queue of %s has failed; see the kernel's log",
                              wireup->device->name);
            vbi_wireup_fail(wireup, rc, VBI_WHY_SILENT);
            break;
        }
    }
}

void vbi_controls_repair(struct vbi_agent *agent)
{
    VBI_EACH (control, &agent->controls, struct vbi_control, node) {
        if (control->card->is_dead || !vbi_ud_has_failed(control->ud))
            continue;
        uint32_t qpn = vbi_ud_qpn(control->ud);
        if (vbi_ud_repair(&control->ud) < 0)
            vbi_log("cannot repair a control channel: %s", vb_error());
        if (vbi_ud_has_failed(control->ud) || vbi_ud_qpn(control->ud) != qpn)
            fail_wireups(agent, control);
    }
    fail_wireups(agent, NULL);
}
