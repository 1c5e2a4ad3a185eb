/* Asks the gpuguard program, which lies beside this library, to do what the library cannot. */
#include "journal/reporter.h"

#include "journal/journal.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ANSWER_DESCRIPTOR = 3 };

static char program[PATH_MAX + sizeof "/../bin/gpuguard"];

/* Relative paths in the options mean the directory that the process started in. */
static char first_directory[PATH_MAX];

void reporter_locate(void)
{
    Dl_info self;
    char library[PATH_MAX];
    if (dladdr((void *)reporter_locate, &self) && realpath(self.dli_fname, library)) {
        *strrchr(library, '/') = '\0';
        snprintf(program, sizeof program, "%s/../bin/gpuguard", library);
    }
    if (!getcwd(first_directory, sizeof first_directory))
        first_directory[0] = '\0';
}

static char **environment_without_preload(void)
{
    size_t count = 0, kept = 0;
    while (environ && environ[count])
        count++;
    char **variables = journal_calloc(count + 1, sizeof *variables);
    for (size_t i = 0; i < count; i++) {
        if (strncmp(environ[i], "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0)
            variables[kept++] = environ[i];
    }
    return variables;
}

static int read_answer(int file)
{
    char text[16] = {0};
    size_t size = 0;
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(file, text + size, sizeof text - 1 - size))) > 0)
        size += (size_t)got;
    char *rest;
    long answer = strtol(text, &rest, 10);
    return rest == text ? -1 : (int)answer;
}

/* The answer comes by pipe, as the program's own SIGCHLD handling may take the exit status. */
int reporter_ask(const char *command, const char *file, int64_t number)
{
    int ends[2];
    if (!file || pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, number);
    const char *arguments[] = {program, "internal", command, file, number < 0 ? NULL : digits,
                               NULL};

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], ANSWER_DESCRIPTOR);
    if (access(first_directory, X_OK) == 0)
        posix_spawn_file_actions_addchdir_np(&actions, first_directory);
    char **variables = environment_without_preload();
    pid_t child;
    int failed = posix_spawn(&child, program, &actions, NULL, (char **)arguments, variables);
    posix_spawn_file_actions_destroy(&actions);
    free(variables);
    close(ends[1]);

    int answer = failed ? -1 : read_answer(ends[0]);
    close(ends[0]);
    if (!failed)
        (void)TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return answer;
}
