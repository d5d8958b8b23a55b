/* Files of a view that a program keeps open and reads again. */
#ifndef FABRIC_LIBC_REREADING_H
#define FABRIC_LIBC_REREADING_H

/* Note that @fd, unless it is negative, has been opened in a view. Returns it. */
int rereading_note(int fd);

#endif
