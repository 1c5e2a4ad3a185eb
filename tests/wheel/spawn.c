/* `spawn WAY PROGRAM ARGUMENT` runs a program by posix_spawn or posix_spawnp, with no environment.
 * It prints the error if there is one, and otherwise waits. */
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

int main(int count, char **arguments)
{
    if (count != 4)
        return 2;
    char *variables[] = {NULL};
    pid_t child;
    int error = (strcmp(arguments[1], "posix_spawn") == 0 ? posix_spawn : posix_spawnp)(
        &child, arguments[2], NULL, NULL, arguments + 2, variables);
    if (error)
        puts(strerror(error));
    return error ? 0 : wait(NULL) < 0;
}
