/*
 * Typed values from a YAML file.
 *
 * A function that returns false has printed "FILE:LINE: cause". A NULL node stands for a key that
 * was left out: the readers of values then succeed and keep the default that is in *value.
 */
#ifndef CLI_RUN_DOCUMENT_H
#define CLI_RUN_DOCUMENT_H

#include <stdbool.h>
#include <stdint.h>
#include <yaml.h>

struct document {
    const char *path;
    yaml_document_t yaml;
    yaml_node_t *root;
};

bool document_load(struct document *document, const char *path);
void document_free(struct document *document);

/* Always returns false. */
bool document_fail(const struct document *document, const yaml_node_t *node, const char *format,
                   ...) __attribute__((format(printf, 3, 4)));

/* Put the value of each of @keys, which end in NULL, into @values. Any other key is an error. */
bool document_fields(struct document *document, yaml_node_t *node, const char *what,
                     const char *const keys[], yaml_node_t *values[]);

/* The value of one key, or NULL, without validating the other keys. */
yaml_node_t *document_peek(struct document *document, const yaml_node_t *node, const char *key);

/* Call @read on each item until it fails. A lone value counts as a list of one. */
bool document_each(struct document *document, yaml_node_t *list,
                   bool (*read)(void *context, yaml_node_t *item), void *context);

/* @what names the value in messages. */
bool document_text(const struct document *document, const yaml_node_t *node, const char *what,
                   const char **value);
bool document_name(const struct document *document, const yaml_node_t *node, const char *what,
                   char *value, size_t size);
bool document_choice(const struct document *document, const yaml_node_t *node, const char *what,
                     const char *const choices[], int *value);
bool document_number(const struct document *document, const yaml_node_t *node, const char *what,
                     uint64_t max, uint64_t *value);

/* true or false, yes or no, on or off. */
bool document_flag(const struct document *document, const yaml_node_t *node, const char *what,
                   bool *value);

/* A kind of measure. Its value is a whole number, in a unit that may be finer than the file's. */
struct document_measure {
    uint32_t min, max;
    const char *expected; /* completes "... must be" */
    struct document_unit {
        const char *suffix;
        uint32_t factor;
    } units[8]; /* the first is for a bare number */
};

/* A number such as 2.5, 1e8, 1_000 or 0x40, perhaps with a unit. */
bool document_measure(const struct document *document, const yaml_node_t *node, const char *what,
                      const struct document_measure *measure, uint32_t *value);

/* A number, perhaps with K, M, G or T (powers of 1024) and B or iB; "unlimited" gives UINT64_MAX.
 */
bool document_bytes(const struct document *document, const yaml_node_t *node, const char *what,
                    uint64_t *value);

bool document_guid(const struct document *document, const yaml_node_t *node, const char *what,
                   uint64_t *value);

/* The upper half of a GID, written as a GUID is or as an IPv6 prefix. */
bool document_prefix(const struct document *document, const yaml_node_t *node, const char *what,
                     uint64_t *value);

#endif
