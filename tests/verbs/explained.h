/* Reading what `verbena run --explain=FILE` writes during a test. */
#ifndef TESTS_VERBS_EXPLAINED_H
#define TESTS_VERBS_EXPLAINED_H

#include "harness/harness.h"

/* Whether a line that has not been read yet contains @text. */
bool is_explained(const char *text);

#define EXPLAINS(text) CHECK(is_explained(text))

#endif
