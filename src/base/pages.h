/* What backs a program's memory. */
#pragma once

#include <stdbool.h>

/*
 * Whether the page at @address is in memory, anonymous and this process's alone. The kernel would
 * copy most others to pin them, such as those of a private mapping of a file. False if unknown.
 */
bool vbi_page_is_own(const void *address);
