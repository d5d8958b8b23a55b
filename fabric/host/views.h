/*
 * Views: the parts of /sys, /proc and /dev that the fabric replaces.
 *
 * A host's views are files in a tree in the fabric's directory, each at the path that it replaces,
 * so that relative links between them work. A view is written when a process of the host first
 * looks at it. A fault that changes what the views show starts a new tree.
 *
 * A "name" below is an absolute path as the program sees it, with no link, "." or "..".
 */
#ifndef FABRIC_HOST_VIEWS_H
#define FABRIC_HOST_VIEWS_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define VIEW_TREE_PREFIX "view."

struct view;

/* The view that @name is in, or NULL. */
const struct view *view_containing(const char *name);

/* Whether @name is a directory of the machine that has a view somewhere below it. */
bool view_is_below(const char *name);

/* False if no component of @path is one that leads into a view. It makes no system call. */
bool view_is_named_in(const char *path);

/* If @real is a path in a tree, its tail, which is the name that it stands for; otherwise NULL. */
const char *view_name_of(const char *real);

/* The rest needs model_attach(). */

/* The root of the host's present tree. Returns its length. */
size_t view_tree(char root[PATH_MAX]);

/* Write a view, or all those below @name, unless that has been done. */
void view_prepare(const char *root, const struct view *view);
void view_prepare_below(const char *root, const char *name);

#endif
