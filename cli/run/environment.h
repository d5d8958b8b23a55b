/* The environment that a program needs to run on the software fabric. */
#ifndef CLI_RUN_ENVIRONMENT_H
#define CLI_RUN_ENVIRONMENT_H

#include "model/topology.h"

#include <limits.h>

/* The path of something that is installed with this command, given relative to its folder. */
bool path_beside_command(const char *relative, char path[PATH_MAX]);

/* Each changes this process, for its children to inherit. On failure, it prints why. */
bool environment_preload_fabric(const char *directory);
bool environment_default_to_rdma(void);
bool environment_explain(const char *file); /* NULL for standard error */
bool environment_enter_host(const struct model_host *host);
bool environment_set(const char *name, const char *value);

#endif
