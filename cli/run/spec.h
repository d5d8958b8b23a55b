/* Faults as the user writes them: the SPEC of `verbena fault` and `verbena run --fault`. */
#ifndef CLI_RUN_SPEC_H
#define CLI_RUN_SPEC_H

#include "model/state.h"

enum spec_kind {
    SPEC_LOSS = MODEL_LOSS,
    SPEC_DUPLICATE = MODEL_DUPLICATION,
    SPEC_REORDER = MODEL_REORDERING,
    SPEC_ACK_LOSS = MODEL_ACK_LOSS,
    SPEC_PORT_DOWN,
    SPEC_PORT_UP,
    SPEC_GID_MOVE,
    SPEC_DEVICE_REMOVE,
    SPEC_POWER_OFF,
    SPEC_PARTITION,
    SPEC_FAIL_CALL,
    SPEC_CLEAR,
};

struct spec {
    enum spec_kind kind;
    unsigned target; /* the index of a port, device, host or call */
    unsigned value;  /* the other host, parts per billion, or a number of calls */
    char error[320];
};

/* The words for enum spec_kind, ending in NULL. */
extern const char *const spec_names[];

/* A port or device without a host is @here's. On failure, spec->error has the cause. */
bool spec_parse(const struct model_topology *topology, const struct model_host *here,
                const char *text, struct spec *spec);

/* These two act on the attached fabric. */
void spec_apply(const struct spec *spec);

/* Call @visit with a SPEC for each fault that is in force. */
void spec_each_active(void (*visit)(const char *text, void *context), void *context);

#endif
