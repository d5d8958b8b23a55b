/* Copying to a buffer that the peer will read. */
#pragma once

#include "transport/shm/trial.h"

void vbi_shm_fill(struct vbi_shm_trial *trial, uint8_t *to, const uint8_t *from, size_t len);
