/* What the fuzz targets share. Each is one function, which libFuzzer or replay.c calls. */
#ifndef FUZZ_H
#define FUZZ_H

#include "harness/check.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len);

/* A copy on the heap with no byte to spare, so that ASan sees a read past its end. */
void *exact_copy(const void *bytes, size_t len);

/* The same for the input as a string. */
char *input_text(const uint8_t *bytes, size_t len);

/* Whether @text is printable ASCII throughout. */
bool is_plain(const char *text);

/* Whether @rc is a failure, and the library's last one has the id @id and a text. */
bool failed_as(int rc, const char *id);

#endif
