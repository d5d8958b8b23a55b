/* The library's version, as the build names it. */
#include <verbena/base.h>

const char *vb_version(void)
{
    return VBI_VERSION;
}
