#include "explained.h"

static FILE *explanations;

SETUP(empty_the_explanations)
{
    const char *path = getenv("VERBENA_EXPLAIN");
    explanations = path ? fopen(path, "w+") : NULL;
    if (!explanations)
        FAIL("run this under `verbena run --explain=FILE`");
    setvbuf(explanations, NULL, _IONBF, 0);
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
