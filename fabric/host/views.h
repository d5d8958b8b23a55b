/*
 * The parts of /sys, /proc and /dev that the fabric replaces.
 *
 * A host's views lie in a tree in the fabric's directory, each at the path that it replaces, so the
 * relative links between them work there too. A view is written when a process of the host first
 * looks at it. A fault that changes what they show starts a new tree.
 *
 * A "name" below is an absolute path as the program sees it, with no link, "." or "..".
 */
#ifndef FABRIC_HOST_VIEWS_H
#define FABRIC_HOST_VIEWS_H

#include "model/fabric.h"
#include "model/scratch.h"

#define VIEW_TREE_PREFIX "view."
#define VIEW_PCI_DOMAIN "fab0" /* of the cards; no machine has so many */

struct view;

/* The view that @name is in, or NULL. */
const struct view *view_containing(const char *name);

/* Whether @name is a directory of the machine on the way to a view. */
bool view_is_below(const char *name);

/* False if no component of @path is one that leads into a view. It makes no system call. */
bool view_is_named_in(const char *path);

/* The name that a real path in a tree stands for, which is its tail; otherwise NULL. */
const char *view_name_of(const char *real);

/* The rest needs model_attach(). */

/* The root of the host's present tree. Returns its length. */
size_t view_tree(char root[PATH_MAX]);

/* Write a view, or all those below @name, unless that has been done. */
void view_prepare(const char *root, const struct view *view);
void view_prepare_below(const char *root, const char *name);

/* A directory being filled. After a failure, later calls do nothing. */
struct view_folder {
    const char *root;
    char path[192]; /* from the root; short, since a dozen of these are on the stack at once */
    bool *failed;
};

void view_folder(const struct view_folder *parent, struct view_folder *child, const char *name);
void view_link(const struct view_folder *folder, const char *name, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* A file of one line. If an older one differs, it is replaced in a single step. */
void view_file(const struct view_folder *folder, const char *name, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
