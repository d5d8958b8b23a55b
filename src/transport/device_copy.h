/*
 * Copies between host memory and a region of device memory. A card does each while the caller
 * waits. The bytes at the device lie in one part of the region.
 */
#pragma once

#include "transport/region.h"

/* By any card, the nearest first. With no bytes, only see that one could. */
int vbi_copy_to_device(struct vbi_region *region, uint8_t *to, const uint8_t *from, size_t len);

/* By one of the nearest cards. VB_EAGAIN, with no text, means that none is in use. */
int vbi_copy_from_device(struct vbi_region *region, uint8_t *to, uint8_t *from, size_t len);
