#include "explained.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *explanations;

bool explanations_open(void)
{
    const char *path = getenv("VERBENA_EXPLAIN");
    explanations = path ? fopen(path, "w+") : NULL;
    if (!explanations) {
        fputs("run this under `verbena run --explain=FILE`\n", stderr);
        return false;
    }
    setvbuf(explanations, NULL, _IONBF, 0);
    return true;
}

void explanations_skip(void)
{
    fseek(explanations, 0, SEEK_END);
}

bool is_explained(const char *text)
{
    char line[1024];
    clearerr(explanations);
    while (fgets(line, sizeof(line), explanations))
        if (strstr(line, text))
            return true;
    return false;
}
