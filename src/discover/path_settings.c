#include "discover/path_settings.h"

int vbi_path_settings_read(const vb_options *options, uint32_t timeout_ms,
                           struct vbi_path_settings *settings)
{
    (void)options;
    (void)timeout_ms;
    *settings = (struct vbi_path_settings){.traffic_class = VBI_NOT_SET,
                                           .service_level = VBI_NOT_SET,
                                           .mtu = 4096,
                                           .ack_timeout = 14,
                                           .rails = UINT8_MAX};
    return 0;
}
