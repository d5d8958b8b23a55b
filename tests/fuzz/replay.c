/* Stands in for libFuzzer under any compiler: gives each file that is named to the target, once. */
#include "fuzz.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    static uint8_t bytes[1 << 20];
    CHECK(argc > 1);
    for (char **path = argv + 1; *path; path++) {
        FILE *file = fopen(*path, "rbe");
        fprintf(stderr, "%s\n", *path);
        CHECK(file);
        size_t len = fread(bytes, 1, sizeof bytes, file);
        fclose(file);
        uint8_t *input = exact_copy(bytes, len);
        LLVMFuzzerTestOneInput(input, len);
        free(input);
    }
    return 0;
}
