/* What a careful program does. A story goes on as far as it can after a failure, and cleans up. */
#ifndef FAILURE_STORIES_H
#define FAILURE_STORIES_H

#include <stdbool.h>

struct story {
    const char *name;
    bool (*first)(void);  /* returns whether it came to its end, at any attempt */
    bool (*second)(void); /* in another thread; may be NULL */
    bool tries_again;     /* so one failure must not keep it from its end */
};

/* How often a story tries what fails. */
extern int story_attempts;

/* NULL if there is none. */
const struct story *story_called(const char *name);

/* Once it is over: the texts of the failures that it met, each after a newline. */
const char *story_errors(void);

#endif
