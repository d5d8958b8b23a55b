#include "transports.h"

#include "cli.h"
#include "report.h"

#include <stdlib.h>
#include <string.h>

static bool is_blank(const char *text)
{
    return !text || !text[strspn(text, " \t\r\n")];
}

bool transports_parse(const char *text, const char **option)
{
    *option = text;
    return !is_blank(text) ||
           !cli_usage("--transports takes a list of shm, rdma and tcp, or ^ and those to omit");
}

const char *transports_given(const char *option)
{
    const char *list = option ? option : getenv("VERBENA_TRANSPORTS");
    return is_blank(list) ? NULL : list;
}

const char *transports_chosen(const char *option)
{
    const char *list = transports_given(option);
    return list ? list : "rdma";
}

int transports_failure(int code, const char *option)
{
    bool lacks_rdma = code == VB_ENODEV || strcmp(vb_error_id(), "transports") == 0;
    if (!lacks_rdma || transports_given(option))
        return report_failure(code);
    return cli_fail("%s\nThis command uses RDMA unless told otherwise. For shared memory and TCP, "
                    "give every end `--transports shm,tcp`.",
                    vb_error());
}

bool transports_include(const vb_options *options, const char *name)
{
    return options->transports && strstr(options->transports, name);
}

const vb_rail *transports_rails(const vb_ep_info *info)
{
    return strcmp(info->transport, "rdma") == 0 ? info->rails : NULL;
}
