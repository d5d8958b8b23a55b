/* Programs that check every call. After a failure, each goes on if it can, and cleans up. */
#ifndef FAILURE_SCENARIOS_H
#define FAILURE_SCENARIOS_H

#include <stdbool.h>

struct scenario {
    const char *name;
    bool (*first)(void);  /* returns whether any attempt finished */
    bool (*second)(void); /* in another thread; may be NULL */
    bool tries_again;     /* so it must finish despite one failure */
};

/* How many attempts a scenario makes. */
extern int scenario_attempts;

/* NULL if there is none. */
const struct scenario *scenario_find(const char *name);

/* Once it is over: the texts of the failures that it met, each after a newline. */
const char *scenario_errors(void);

#endif
