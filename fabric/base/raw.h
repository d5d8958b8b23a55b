/*
 * Calls that no thread is cancelled in and no interposer sees. Do not mix them with libc's on one
 * descriptor: ThreadSanitizer would see a use and no close, and blame the number's next user.
 */
#ifndef FABRIC_BASE_RAW_H
#define FABRIC_BASE_RAW_H

#include <stddef.h>

int raw_open(const char *path, int flags);
long raw_read(int fd, void *bytes, size_t size);
long raw_write(int fd, const void *bytes, size_t size);
void raw_close(int fd);

#endif
