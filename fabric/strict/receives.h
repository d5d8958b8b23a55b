/* The observer that checks receive buffers. */
#ifndef FABRIC_STRICT_RECEIVES_H
#define FABRIC_STRICT_RECEIVES_H

#include "queues/rq.h"

extern const struct receive_observer strict_receive_observer;

#endif
