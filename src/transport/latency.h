/* What a short message typically costs on each transport. No card tells its own figures. */
#pragma once

/* A latency is from one program to the other. An overhead is a processor's time at either end. */
enum {
    VBI_SHM_LATENCY_NS = 100,
    VBI_SHM_OVERHEAD_NS = 50,
    VBI_VERBS_LATENCY_NS = 1000,
    VBI_VERBS_OVERHEAD_NS = 100,
    VBI_TCP_LATENCY_NS = 10000,
    VBI_TCP_OVERHEAD_NS = 3000,
};
