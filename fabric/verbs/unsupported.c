/*
 * Public functions for what the device does not offer. Stock libibverbs would crash on our objects,
 * so each is defined here, including those of releases newer than the headers.
 *
 * None reads its arguments, and every Linux ABI lets a caller pass more than a function takes. So
 * this file declares them all without any, and must not include <infiniband/verbs.h>.
 */
#include "model/explain.h"

#include <errno.h>
#include <stddef.h>

static int refuse(const char *name)
{
    return model_refuse(EOPNOTSUPP, "%s: the software fabric does not offer this", name);
}

#define DEFINE(type, name, body)                            \
    __attribute__((visibility("default"))) type name(void); \
    type name(void)                                         \
    {                                                       \
        body;                                               \
    }

#define RETURNS_NULL(name) DEFINE(void *, name, refuse(#name); return NULL)
#define RETURNS_ERROR(name) DEFINE(int, name, return refuse(#name))
#define RETURNS_MINUS_ONE(name) DEFINE(int, name, refuse(#name); return -1)
#define RETURNS_NOTHING(name) DEFINE(void, name, refuse(#name))

/* Libraries probe for these routinely, so they fail without an explanation. */
#define DECLINES(name) DEFINE(int, name, return errno = EOPNOTSUPP)

DECLINES(ibv_query_ece)
DECLINES(ibv_set_ece)
DECLINES(_ibv_query_comp_cntr_caps)

RETURNS_NULL(ibv_import_device)
RETURNS_NULL(ibv_import_pd)
RETURNS_NULL(ibv_import_mr)
RETURNS_NULL(ibv_import_dm)
RETURNS_NULL(ibv_reg_dmabuf_mr)
RETURNS_NULL(ibv_alloc_dmah)
RETURNS_NULL(ibv_create_comp_cntr)

RETURNS_ERROR(ibv_resolve_eth_l2_from_gid)
RETURNS_ERROR(ibv_dealloc_dmah)
RETURNS_ERROR(ibv_destroy_comp_cntr)
RETURNS_ERROR(ibv_inc_comp_cntr)
RETURNS_ERROR(ibv_inc_err_comp_cntr)
RETURNS_ERROR(ibv_qp_attach_comp_cntr)
RETURNS_ERROR(ibv_read_comp_cntr)
RETURNS_ERROR(ibv_read_err_comp_cntr)
RETURNS_ERROR(ibv_set_comp_cntr)
RETURNS_ERROR(ibv_set_err_comp_cntr)

RETURNS_MINUS_ONE(ibv_dm_export_dmabuf_fd)

RETURNS_NOTHING(ibv_unimport_pd)
RETURNS_NOTHING(ibv_unimport_mr)
RETURNS_NOTHING(ibv_unimport_dm)
