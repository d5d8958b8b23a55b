/* A context's options: read from the caller and the environment, and kept for vb_ctx_query(). */
#pragma once

#include "api/context.h"
#include "connect/thread.h"

struct vbi_options {
    vb_options in_force; /* its texts are borrowed from the caller or the environment */
    struct vbi_tuning tuning;
    struct vbi_queues queues; /* none if they are not given */
    struct vbi_agent_settings agent;
};

int vbi_options_read(const vb_options *given, struct vbi_options *options);

/* @options and its texts in one block, for free(). NULL if there is no memory. */
vb_options *vbi_options_copy(const vb_options *options);
