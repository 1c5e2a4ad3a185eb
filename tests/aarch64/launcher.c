/* Runs FILE.aarch64 under qemu-user, as the interpreter of a one-line script named FILE.
 *
 * So one aarch64 program can start another without binfmt_misc. This is built for the host and
 * linked statically, because the host's loader would complain of an aarch64 LD_PRELOAD. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef EMULATOR
#define EMULATOR "qemu-aarch64" /* the words of its command */
#endif

int main(int count, char **arguments)
{
    char *program, *preload = NULL;
    const char *libraries = getenv("LD_PRELOAD");
    if (count < 2 || asprintf(&program, "%s.aarch64", arguments[1]) < 0 ||
        (libraries && asprintf(&preload, "LD_PRELOAD=%s", libraries) < 0))
        return 126;
    unsetenv("LD_PRELOAD");

    char *start[] = {
        EMULATOR, "-0", arguments[1], preload ? "-E" : "-U", preload ? preload : "LD_PRELOAD",
        program};
    char *command[sizeof start / sizeof *start + count - 1];
    memcpy(command, start, sizeof start);
    memcpy(command + sizeof start / sizeof *start, arguments + 2, (count - 1) * sizeof *arguments);
    execvp(command[0], command);
    perror(command[0]);
    return 126;
}
