/* Loading a YAML file within limits, and walking its mappings and lists. */
#include "run/document.h"

#include "cli.h"
#include "run/words.h"

#include <errno.h>
#include <stdarg.h>

enum {
    MAX_FILE_BYTES = 1 << 20,
    MAX_NESTING = 16,
    MAX_ANCHORS = 1024,
    MAX_MERGES = 64 /* into one mapping: each can name others, so the work could explode */
};

static bool fail_at(const struct document *document, size_t line, char *text)
{
    words_make_printable(text);
    cli_fail("%s:%zu: %s", document->path, line + 1, text);
    return false;
}

bool document_fail(const struct document *document, const yaml_node_t *node, const char *format,
                   ...)
{
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    return fail_at(document, node ? node->start_mark.line : 0, text);
}

struct source {
    unsigned char *bytes;
    size_t size;
};

/* libyaml's messages do not name what editors and chat windows slip into a line. */
static const char *hint_for_line(struct source source, size_t line)
{
    static const char *const hints[][2] = {
        {"```", "; remove the Markdown fence"},
        {"\xc2\xa0", "; the line has a no-break space"},
        {"//", "; comments start with #"},
        {"\t", "; indent with spaces, not tabs"},
    };
    const unsigned char *start = source.bytes, *end = start + source.size, *next;
    const unsigned char *previous = start;
    for (; (next = memchr(start, '\n', end - start)) && line; line--) {
        previous = start;
        start = next + 1;
    }
    for (size_t i = 0; i < sizeof hints / sizeof *hints; i++)
        if (memmem(start, (next ? next : end) - start, hints[i][0], strlen(hints[i][0])))
            return hints[i][1];
    /* After a key it joins two lines into one value, so the error is reported a line late. */
    return memmem(previous, start - previous, ":\xc2\xa0", 3)
               ? "; the line above has a no-break space"
               : "";
}

static bool fail_syntax(const struct document *document, const yaml_parser_t *parser,
                        struct source source)
{
    char text[256];
    size_t line = parser->problem_mark.line;
    const char *problem = parser->problem ? parser->problem : "out of memory";
    if (parser->error == YAML_READER_ERROR) {
        for (size_t i = 0; i < parser->problem_offset && i < source.size; i++)
            line += source.bytes[i] == '\n';
        snprintf(text, sizeof text, "%s; save the file as UTF-8 text", problem);
    } else if (parser->context && parser->context_mark.line != line) {
        snprintf(text, sizeof text, "%s, %s that starts on line %zu%s", problem, parser->context,
                 parser->context_mark.line + 1, hint_for_line(source, line));
    } else {
        snprintf(text, sizeof text, "%s%s", problem, hint_for_line(source, line));
    }
    return fail_at(document, line, text);
}

struct counts {
    int depth, anchors, documents;
};

/* Returns whether the event is within the limits, and otherwise writes the cause to @text. */
static bool count_event(struct counts *counts, const yaml_event_t *event, char *text, size_t size)
{
    bool empty = event->type == YAML_SCALAR_EVENT && event->data.scalar.length == 0;
    bool opens =
        event->type == YAML_SEQUENCE_START_EVENT || event->type == YAML_MAPPING_START_EVENT;
    if (opens || event->type == YAML_SCALAR_EVENT) {
        counts->documents += counts->depth == 0 && !empty;
        counts->anchors += event->data.scalar.anchor != NULL; /* first in all three kinds */
    }
    counts->depth += opens;
    counts->depth -=
        event->type == YAML_SEQUENCE_END_EVENT || event->type == YAML_MAPPING_END_EVENT;

    if (counts->depth > MAX_NESTING)
        snprintf(text, size, "nested more than %d deep", MAX_NESTING);
    else if (counts->anchors > MAX_ANCHORS)
        snprintf(text, size, "more than %d anchors", MAX_ANCHORS);
    else if (counts->documents > 1)
        snprintf(text, size, "a second document starts here; a file holds one topology");
    else
        return true;
    return false;
}

/* libyaml's loader has no limits and can take quadratic time, so check the limits first. */
static bool check_limits(struct document *document, yaml_parser_t *parser, struct source source)
{
    struct counts counts = {0};
    for (bool more = true; more;) {
        yaml_event_t event;
        char text[128];
        if (!yaml_parser_parse(parser, &event))
            return fail_syntax(document, parser, source);
        bool within = count_event(&counts, &event, text, sizeof text);
        size_t line = event.start_mark.line;
        more = event.type != YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
        if (!within)
            return fail_at(document, line, text);
    }
    return true;
}

static bool load_tree(struct document *document, yaml_parser_t *parser, struct source source)
{
    if (!yaml_parser_load(parser, &document->yaml))
        return fail_syntax(document, parser, source);
    document->root = yaml_document_get_root_node(&document->yaml);
    return true;
}

static bool parse(struct document *document, struct source source,
                  bool (*pass)(struct document *, yaml_parser_t *, struct source))
{
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return document_fail(document, NULL, "out of memory");
    yaml_parser_set_input_string(&parser, source.bytes, source.size);
    bool ok = pass(document, &parser, source);
    yaml_parser_delete(&parser);
    return ok;
}

static bool read_source(const char *path, struct source *source)
{
    FILE *file = source->bytes ? fopen(path, "rbe") : NULL;
    if (file)
        source->size = fread(source->bytes, 1, MAX_FILE_BYTES + 1, file);
    bool ok = file && !ferror(file);
    if (!ok)
        cli_fail("cannot read %s: %s", path, strerror(errno));
    else if (source->size > MAX_FILE_BYTES)
        cli_fail("%s: larger than the limit of %d MiB", path, MAX_FILE_BYTES >> 20);
    if (file)
        fclose(file);
    return ok && source->size <= MAX_FILE_BYTES;
}

bool document_load(struct document *document, const char *path)
{
    struct source source = {.bytes = malloc(MAX_FILE_BYTES + 1)};
    *document = (struct document){.path = path};
    bool ok = read_source(path, &source) && parse(document, source, check_limits) &&
              parse(document, source, load_tree);
    free(source.bytes);
    return ok;
}

void document_free(struct document *document)
{
    yaml_document_delete(&document->yaml);
}

static bool is_null(const yaml_node_t *node)
{
    static const char *const spellings[] = {"", "~", "null", NULL};
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           words_find(spellings, (const char *)node->data.scalar.value) >= 0;
}

/* The item at @index, or NULL past the end. */
static yaml_node_t *item_at(struct document *document, yaml_node_t *list, size_t index)
{
    if (!list || list->type != YAML_SEQUENCE_NODE)
        return index == 0 ? list : NULL;
    const yaml_node_item_t *items = list->data.sequence.items.start;
    if (index >= (size_t)(list->data.sequence.items.top - items))
        return NULL;
    return yaml_document_get_node(&document->yaml, items[index]);
}

struct fields {
    const char *what;
    const char *const *keys;
    yaml_node_t **values;
    unsigned merges;
};

static bool collect(struct document *document, yaml_node_t *node, struct fields *fields);

static bool merge(struct document *document, yaml_node_t *list, struct fields *fields)
{
    yaml_node_t *item;
    for (size_t i = 0; (item = item_at(document, list, i)); i++) {
        if (++fields->merges > MAX_MERGES)
            return document_fail(document, list, "more than %d merges in one mapping", MAX_MERGES);
        if (!collect(document, item, fields))
            return false;
    }
    return true;
}

/* A key that has a value already keeps it, so a mapping's own keys win over those merged in. */
static bool collect(struct document *document, yaml_node_t *node, struct fields *fields)
{
    yaml_node_t *merged = NULL;
    unsigned seen = 0;
    if (node->type != YAML_MAPPING_NODE)
        return document_fail(document, node, "%s must be a mapping, with the keys %s", fields->what,
                             WORDS_LIST(fields->keys));
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        yaml_node_t *key = yaml_document_get_node(&document->yaml, pair->key);
        yaml_node_t *value = yaml_document_get_node(&document->yaml, pair->value);
        const char *name = "";
        if (!document_text(document, key, "a key", &name))
            return false;
        if (strcmp(name, "<<") == 0 && !merged) {
            merged = value;
            continue;
        }
        int index = words_find(fields->keys, name);
        if (index < 0)
            return document_fail(document, key, "unknown key '%.64s' in %s; did you mean '%s'?",
                                 name, fields->what, words_nearest(fields->keys, name));
        if (seen & 1u << index)
            return document_fail(document, key, "'%s' is given twice in %s", name, fields->what);
        seen |= 1u << index;
        if (!fields->values[index] && !is_null(value))
            fields->values[index] = value;
    }
    return merge(document, merged, fields);
}

bool document_fields(struct document *document, yaml_node_t *node, const char *what,
                     const char *const keys[], yaml_node_t *values[])
{
    for (size_t i = 0; keys[i]; i++)
        values[i] = NULL;
    return collect(document, node, &(struct fields){what, keys, values, 0});
}

yaml_node_t *document_peek(struct document *document, const yaml_node_t *node, const char *key)
{
    if (node->type != YAML_MAPPING_NODE)
        return NULL;
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *name = yaml_document_get_node(&document->yaml, pair->key);
        yaml_node_t *value = yaml_document_get_node(&document->yaml, pair->value);
        if (name->type == YAML_SCALAR_NODE && !strcmp((const char *)name->data.scalar.value, key))
            return is_null(value) ? NULL : value;
    }
    return NULL;
}

bool document_each(struct document *document, yaml_node_t *list,
                   bool (*read)(void *context, yaml_node_t *item), void *context)
{
    yaml_node_t *item;
    for (size_t i = 0; (item = item_at(document, list, i)); i++)
        if (!read(context, item))
            return false;
    return true;
}
