/* Keywords and names. A list of words ends in NULL. */
#ifndef CLI_RUN_WORDS_H
#define CLI_RUN_WORDS_H

#include <stdbool.h>
#include <stddef.h>

/* The index of @word, or -1. */
int words_find(const char *const words[], const char *word);

/* The word that takes the fewest edits to reach. */
const char *words_nearest(const char *const words[], const char *word);

struct words_text {
    char text[256];
};

/* "a, b, c", for printf(); lasts until the end of the full expression. */
#define WORDS_LIST(words) (words_join(words).text)
struct words_text words_join(const char *const words[]);

/* Whether @text is fit for a file's name, a host's name and a fault's target. */
bool words_is_name(const char *text, size_t max_length);

/* Replace control characters, so that quoted input cannot send escape sequences to a terminal. */
void words_make_printable(char *text);

#endif
