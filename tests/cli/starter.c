/* `starter WAY PROGRAM ARGUMENT` runs a program with an environment that lacks gpuguard, by the
 * function that WAY names. It waits, and exits with 0 whatever the program does. */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *way;

static int is(const char *name)
{
    return strcmp(way, name) == 0;
}

static void replace_process(char **command)
{
    if (is("execv"))
        execv(command[0], command);
    else if (is("execve"))
        execve(command[0], command, environ);
    else if (is("execvp"))
        execvp(command[0], command);
    else if (is("execvpe"))
        execvpe(command[0], command, environ);
    else if (is("execl"))
        execl(command[0], command[0], command[1], NULL);
    else if (is("execle"))
        execle(command[0], command[0], command[1], NULL, environ);
    else if (is("execlp"))
        execlp(command[0], command[0], command[1], NULL);
    else if (is("fexecve"))
        fexecve(open(command[0], O_RDONLY), command, environ);
    else if (is("execveat"))
        execveat(AT_FDCWD, command[0], command, environ, 0);
    _exit(1);
}

int main(int count, char **arguments)
{
    const char *libraries = getenv("LD_LIBRARY_PATH");
    char **command = arguments + 2, line[4096];
    if (count != 4 || !libraries)
        return 2;
    way = arguments[1];
    clearenv();
    setenv("LD_LIBRARY_PATH", libraries, 1);
    snprintf(line, sizeof line, "'%s' '%s'", command[0], command[1]);

    pid_t child;
    if (is("system"))
        return system(line) < 0;
    if (is("popen"))
        return pclose(popen(line, "w")) < 0;
    if (is("posix_spawn"))
        posix_spawn(&child, command[0], NULL, NULL, command, environ);
    else if (is("posix_spawnp"))
        posix_spawnp(&child, command[0], NULL, NULL, command, environ);
    else if (fork() == 0)
        replace_process(command);
    return wait(NULL) < 0;
}
