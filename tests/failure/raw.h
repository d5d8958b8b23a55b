/* TCP on the loopback, for tests that act as a client or a listener that is not Verbena. */
#ifndef FAILURE_RAW_H
#define FAILURE_RAW_H

#include "connect/message.h"

/* Connect to a port that the test has opened, and write @len bytes. */
int raw_connect(unsigned port, const void *bytes, size_t len);

/* Listen on a free port, and store its number. */
int raw_listen(unsigned *port);

void raw_send(int fd, const struct vbi_message *message);

/* The next message, which points into @bytes. */
struct vbi_message raw_receive(int fd, uint8_t bytes[VBI_MESSAGE_MAX]);

/* Wait until the other end hangs up, and close @fd. */
void raw_await_hang_up(int fd);

#endif
