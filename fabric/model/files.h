/*
 * Files in the fabric's directory. A file belongs to the member @owner, and is removed some time
 * after that process dies; with @owner 0 it belongs to the fabric. Failures set errno.
 */
#ifndef FABRIC_MODEL_FILES_H
#define FABRIC_MODEL_FILES_H

#include "model/state.h"

#include <limits.h>
#include <stddef.h>

/* The file's absolute path. */
void model_file_path(model_id owner, const char *name, char path[PATH_MAX]);

/* open() with O_CLOEXEC and mode 0600. */
int model_file_open(model_id owner, const char *name, int flags);

/* ftruncate(), but past `ulimit -f` it gives EFBIG without raising SIGXFSZ. */
int model_grow_file(int fd, size_t size);

/*
 * Map the first @size bytes, shared and writable, or return NULL. No descriptor stays open.
 *
 * With @create, a missing file is made, sparse and zeroed; several processes may race to do so if
 * they give the same size. Without, a missing or shorter file is ENOENT.
 */
void *model_file_map(model_id owner, const char *name, size_t size, bool create);

/*
 * Make a directory that only this user can enter, whatever the umask; the second takes a name that
 * ends in XXXXXX, as mkdtemp() does. Both return 0 or -1.
 */
int model_make_directory(const char *path);
int model_make_unique_directory(char *path);

/* Returns 0 if @path is such a directory and no link, or else EPERM or what lstat() gave. */
int model_check_directory(const char *path);

/*
 * Allocate the pages of part of a mapping now. Returns 0, or ENOMEM if the file system is full, in
 * which case touching those pages, even to read, would raise SIGBUS.
 */
int model_reserve(void *start, size_t size);

/* Remove a directory and all below it, following no links. */
void model_remove_tree(const char *path);

/* The same, but leave the directory itself and its entry @spared. */
void model_empty_directory(const char *path, const char *spared);

#endif
