/* A context's report, for vb_ctx_status() and for other processes. */
#pragma once

#include "api/context.h"

/* Start and stop answering other processes. */
int vbi_ctx_status_open(vb_ctx *ctx);
void vbi_ctx_status_close(vb_ctx *ctx);

/* With the data path's lock: answer those who ask. @own is the caller's blocked call, or NULL. */
void vbi_ctx_status_answer(vb_ctx *ctx, const struct vbi_wait *own);
