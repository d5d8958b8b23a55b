#include "run/words.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

int words_find(const char *const words[], const char *word)
{
    for (int i = 0; words[i]; i++)
        if (strcmp(words[i], word) == 0)
            return i;
    return -1;
}

static unsigned edit_distance(const char *known, const char *typed)
{
    enum {
        LONGEST = 40
    };
    unsigned row[LONGEST + 1];
    size_t length = strnlen(typed, LONGEST);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *known; known++) {
        unsigned diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            unsigned replaced = diagonal + (*known != tolower((unsigned char)typed[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

const char *words_nearest(const char *const words[], const char *word)
{
    const char *nearest = words[0];
    unsigned least = UINT_MAX;
    for (; *words; words++) {
        unsigned distance = edit_distance(*words, word);
        if (distance < least) {
            least = distance;
            nearest = *words;
        }
    }
    return nearest;
}

struct words_text words_join(const char *const words[])
{
    struct words_text out = {""};
    for (size_t i = 0; words[i]; i++) {
        size_t used = strlen(out.text);
        snprintf(out.text + used, sizeof out.text - used, "%s%s", i ? ", " : "", words[i]);
    }
    return out;
}

bool words_is_name(const char *text, size_t max_length)
{
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr(".-_", *c))
            return false;
    return isalnum((unsigned char)*text) && strlen(text) <= max_length;
}

void words_make_printable(char *text)
{
    for (; *text; text++)
        if (iscntrl((unsigned char)*text))
            *text = '?';
}
