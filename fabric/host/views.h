/*
 * The parts of /sys and /dev that the fabric replaces. Each is a real tree in the fabric's
 * directory, written when a process of the host first looks, and anew when a fault has changed it.
 */
#ifndef FABRIC_HOST_VIEWS_H
#define FABRIC_HOST_VIEWS_H

#include "model/fabric.h"

#include <limits.h>

bool view_covers(const char *path);

/* @path itself, or its counterpart in a view, which is put in @buffer. It keeps errno. */
const char *view_redirect(const char *path, char buffer[PATH_MAX]);

/* A directory being filled. After a failure, later calls do nothing. */
struct view_folder {
    char path[PATH_MAX];
    bool *failed;
};

void view_folder(const struct view_folder *parent, struct view_folder *child, const char *name);
void view_link(const struct view_folder *folder, const char *name, const char *target);

/* A file of one line. It replaces an older one in a single step. */
void view_file(const struct view_folder *folder, const char *name, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The contents, in sysfs.c. */
void sysfs_write_cards(const struct view_folder *root);
void sysfs_write_uverbs(const struct view_folder *root);
void sysfs_write_rdma_cm(const struct view_folder *root);
void sysfs_write_device_files(const struct view_folder *root);
void sysfs_write_links(const struct view_folder *root);
void sysfs_write_arp_settings(const struct view_folder *root);

/* Bring the counters up to date if @path, inside the cards' @root, names one. */
void sysfs_refresh_counters(const struct view_folder *root, const char *path);

#endif
