/*
 * Path lookup as the kernel would do it if the views (views.h) were mounted: through links, "." and
 * "..", from any directory. A path that cannot concern a view costs no system call. All keep errno.
 */
#ifndef FABRIC_HOST_LOOKUP_H
#define FABRIC_HOST_LOOKUP_H

#include <limits.h>
#include <stdbool.h>

/*
 * The real path for @path, which is relative to the directory @at as in openat(). That is @path
 * itself, unless it meets a view; then it is an absolute one in @buffer, with no link before its
 * last component. A link there is followed if @follow is set.
 */
const char *lookup_path(int at, const char *path, bool follow, char buffer[PATH_MAX]);

/* Returns /dev/null if @real is a device file in a view, and otherwise @real. */
const char *lookup_device(const char *real);

/* lookup_path(), and then lookup_device(). */
const char *lookup_file(int at, const char *path, bool follow, char buffer[PATH_MAX]);

/* The name of an open file, or of AT_FDCWD, as the program should see it; NULL if it has none. */
const char *lookup_name(int fd, char buffer[PATH_MAX]);

/* Whether @name is in a view, or is a parent of one and does not exist on the machine. */
bool lookup_is_in_tree(const char *name);

/* Turn a real path in a view into its name. Others stay as they are. */
void lookup_hide_tree(char *real);

/* Whether this process can have anything open in a view. */
bool lookup_has_entered(void);

#endif
