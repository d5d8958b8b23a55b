#include "discover/ud_trial.h"

#include "base/util.h"

#include <stdatomic.h>

enum {
    ANSWERS_MAX = 64 /* Further cards are tried each time. */
};

/* A hash of the card's name and GUID, with the answer as its lowest bit. 0 is unused. */
static atomic_uint_least64_t answers[ANSWERS_MAX];
static atomic_uint answer_count;

/* Returns 0 or an errno value, which is ENOMEM if the trial did not get as far. */
static int try_ud(struct ibv_context *context)
{
    struct ibv_pd *pd = ibv_alloc_pd(context);
    struct ibv_cq *cq = pd ? ibv_create_cq(context, 2, NULL, NULL, 0) : NULL;
    struct ibv_qp_init_attr attr = {
        .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_UD};
    errno = 0;
    struct ibv_qp *qp = cq ? ibv_create_qp(pd, &attr) : NULL;
    int err = qp ? 0 : !cq ? ENOMEM : errno ? errno : EINVAL; /* Some providers set no errno. */
    if (qp)
        ibv_destroy_qp(qp);
    if (cq)
        ibv_destroy_cq(cq);
    if (pd)
        ibv_dealloc_pd(pd);
    return err;
}

bool vbi_card_has_ud(struct ibv_context *context)
{
    const char *name = ibv_get_device_name(context->device);
    uint64_t card = (vbi_hash(ibv_get_device_guid(context->device), name, strlen(name)) | 3) ^ 1;
    for (unsigned i = 0; i < ANSWERS_MAX; i++)
        if ((answers[i] | 1) == (card | 1))
            return answers[i] & 1;
    int err = try_ud(context);
    if (err && err != EOPNOTSUPP && err != EINVAL && err != ENOSYS)
        return true;
    unsigned place = answer_count++;
    if (place < ANSWERS_MAX)
        answers[place] = card | !err;
    return !err;
}
