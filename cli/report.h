/* What reporting subcommands share: JSON, the software fabric's label, and addresses as text. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

/* Whether this process runs under `verbena run`, so that its results are not a card's. */
bool report_on_fabric(void);

/* The N of `verbena run --slow-motion`, by which modelled times are too long; or 0. */
unsigned report_slow_motion(void);

/* Print @report, with "software_fabric" added, and free it. NULL means that memory ran out. */
int report_json(json_t *report);

/* A JSON string, even if @text is not UTF-8; null for NULL. */
json_t *report_string(const char *text);

/* Print vb_error() for @code. Returns CLI_USAGE if the user's input was wrong, else CLI_FAILED. */
int report_failure(int code);

/* Print @text after @head, wrapping it into lines that start under its first word. */
void report_wrapped(const char *head, const char *text);

/* Returned by value, so that a call can stand among printf()'s arguments: report_gid(raw).text */
struct report_text {
    char text[80];
};

struct report_text report_address(const struct sockaddr *address); /* without its port number */
struct report_text report_gid(const uint8_t gid[16]);
struct report_text report_guid(uint64_t guid);

#endif
