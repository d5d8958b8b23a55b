/* Verbena: version and errors. Include <verbena.h>. */
#ifndef VERBENA_BASE_H
#define VERBENA_BASE_H

#define VB_API __attribute__((visibility("default")))

/** The version of the library in use, such as "1.0.0". */
VB_API const char *vb_version(void);

#endif
