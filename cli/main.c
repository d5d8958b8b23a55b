/* The verbena command: pick the subcommand. */
#include "cli.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <verbena.h>

static const struct command {
    const char *name, *summary;
    int (*main)(int argc, char **argv);
} commands[] = {
#define COMMAND(name, summary) {#name, summary, name##_main},
#include "commands.def"
#undef COMMAND
    {NULL, NULL, NULL},
};

static void print_help(FILE *out)
{
    fputs("usage: verbena COMMAND [OPTION...]\n\n", out);
    for (const struct command *command = commands; command->name; command++)
        fprintf(out, "  %-9s %s\n", command->name, command->summary);
    fputs("\n`verbena COMMAND --help` describes one; `verbena --version` gives the version.\n",
          out);
}

static int run_command(const struct command *command, int argc, char **argv)
{
    cli_command = command->name;
    int status = command->main(argc, argv);
    if ((fflush(stdout) || ferror(stdout)) && status == CLI_OK)
        return cli_fail("cannot write the output: %s", strerror(errno));
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return CLI_USAGE;
    }
    if (argc == 3 && !strcmp(argv[1], "help")) {
        argv[1] = argv[2];
        argv[2] = "--help";
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        print_help(stdout);
        return CLI_OK;
    }
    if (!strcmp(argv[1], "--version")) {
        printf("verbena %s\n", vb_version());
        return CLI_OK;
    }
    for (const struct command *command = commands; command->name; command++)
        if (!strcmp(argv[1], command->name))
            return run_command(command, argc - 1, argv + 1);
    fprintf(stderr, "verbena: unknown command '%s'\n", argv[1]);
    print_help(stderr);
    return CLI_USAGE;
}
