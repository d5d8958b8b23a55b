/* Writing the directories, files and links of a view (views.h). */
#ifndef FABRIC_HOST_VIEW_FOLDER_H
#define FABRIC_HOST_VIEW_FOLDER_H

#include <stdbool.h>

/* A directory being filled. After a failure, later calls do nothing. */
struct view_folder {
    const char *root;
    char path[256]; /* from the root; short, since a dozen of these are on the stack at once */
    bool *failed;
};

void view_folder(const struct view_folder *parent, struct view_folder *child, const char *name);
void view_link(const struct view_folder *folder, const char *name, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* A file of one line. If an older one differs, it is replaced in a single step. */
void view_file(const struct view_folder *folder, const char *name, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* mkdir() with the mode of sysfs, whatever the umask. Returns 0, also if it exists, or -1. */
int view_make_directory(const char *path);

#endif
