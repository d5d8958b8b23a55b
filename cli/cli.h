/* What the subcommands share: exit statuses, messages and argument parsing. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <stdbool.h>
#include <stdint.h>

enum {
    CLI_CONTINUE = -1, /* the arguments are parsed, and the command should run */
    CLI_OK = 0,
    CLI_FAILED = 1,
    CLI_USAGE = 2
};

/* Each takes the arguments from its own name onwards and returns the exit status. */
#define COMMAND(name, summary) int name##_main(int argc, char **argv);
#include "commands.def"
#undef COMMAND

/* The running subcommand's name, for messages. */
extern const char *cli_command;

/* Print "verbena COMMAND: ..." on standard error and return CLI_FAILED. */
int cli_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The same with a pointer to --help; returns CLI_USAGE. */
int cli_usage(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Report what getopt_long() objected to, given an option string that starts with ':'. */
int cli_bad_option(int result, char **argv);

/* Parse a whole number within bounds. On failure, print why and return false. */
bool cli_number(const char *option, const char *text, uint64_t min, uint64_t max, uint64_t *value);

/* The same for a byte count, which may end in K, M or G (powers of 1024), then "B" or "iB". */
bool cli_bytes(const char *option, const char *text, uint64_t max, uint64_t *value);

/* The same for a time of up to a day. Without a unit, such as us, ms, s or min, it is in ms. */
bool cli_milliseconds(const char *option, const char *text, bool may_be_zero, uint64_t *ms);

/* The same for --timeout, which is in seconds without a unit. */
bool cli_timeout(const char *text, bool may_be_zero, uint32_t *timeout_ms);

#endif
