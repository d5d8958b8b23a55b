/* Reading what `verbena run --explain=FILE` writes. */
#ifndef TESTS_VERBS_EXPLAINED_H
#define TESTS_VERBS_EXPLAINED_H

#include <stdbool.h>

/* Empty the file. Returns false, having said why, if there is none. */
bool explanations_open(void);

/* Pass over all that has been written so far. */
void explanations_skip(void);

/* Whether a line that has not been read yet contains @text. */
bool is_explained(const char *text);

#define EXPLAINS(text) assert_true(is_explained(text))

#endif
