#include "connect/notice.h"

#include "connect/quota.h"

void vbi_notice_post(struct vbi_agent *agent, struct vbi_notice *notice, enum vbi_notice_kind kind,
                     struct vbi_session *session)
{
    notice->kind = kind;
    notice->session = session;
    if (session) {
        session->refs++;
        session->unadopted += kind == VBI_NOTICE_LINK;
    }
    if (notice->quota) {
        notice->quota->refs++;
        notice->quota->discards++;
        agent->quotas.discards++;
    } else {
        agent->discards += kind == VBI_NOTICE_DISCARD;
    }
    vbi_append(&agent->notices, &notice->node);
    vbi_worker_signal(agent->worker);
}

struct vbi_notice *vbi_notice_take(struct vbi_agent *agent)
{
    vbi_loop_enter(&agent->loop);
    struct vbi_notice *notice = VBI_TAKE(&agent->notices, struct vbi_notice, node);
    vbi_loop_leave(&agent->loop);
    return notice;
}

void vbi_notice_free(struct vbi_agent *agent, struct vbi_notice *notice)
{
    vbi_loop_enter(&agent->loop);
    if (notice->kind == VBI_NOTICE_LINK)
        notice->session->unadopted--;
    vbi_session_drop(notice->session);
    if (notice->quota) {
        agent->quotas.discards--;
        notice->quota->discards--;
        vbi_quota_drop(agent, notice->quota);
    } else {
        agent->discards -= notice->kind == VBI_NOTICE_DISCARD;
    }
    vbi_loop_leave(&agent->loop);
    free(notice);
}
