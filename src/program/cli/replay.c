/* gpuguard replay: runs a saved launch alone. It is `gpuguard run` around `replay --plain`. */
#include "cli/arguments.h"
#include "cli/commands.h"
#include "common/options.h"
#include "process/child.h"
#include "replay/launch.h"
#include "report/finding.h"
#include "report/words.h"

#include <stdlib.h>
#include <string.h>

/* Call saved_release afterwards, whatever this returns. */
static bool read_operand(char **operands, struct saved_launch *launch)
{
    char problem[DIAGNOSE_PROBLEM_SIZE];
    *launch = (struct saved_launch){0};
    if (!operands[0] || operands[1])
        words_complain("replay takes one saved launch. Use gpuguard replay [options] DIR, or "
                       "gpuguard replay --plain DIR");
    else if (!saved_read(operands[0], launch, problem))
        words_complain("%s is not a usable saved launch: %s", operands[0], problem);
    else
        return true;
    return false;
}

static void say_what_is_missing(const struct saved_launch *launch)
{
    size_t i;
    json_t *sentence;
    json_array_foreach (launch->missing, i, sentence) {
        if (json_is_string(sentence))
            words_complain("note: %s", json_string_value(sentence));
    }
    fflush(stderr);
}

/* The user's own choice wins. No option that names a file is taken from a saved launch. */
static void adopt_options(const struct saved_launch *launch)
{
    static const char *const flags[] = {"rewrite", "thorough", "guard", "align", "slack"};
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
        char name[OPTION_VARIABLE_SIZE];
        options_variable(options_find(flags[i], strlen(flags[i])), name);
        if (field_text(launch->options, flags[i]))
            setenv(name, field_text(launch->options, flags[i]), 0);
    }
    /* Code that had no checked copy may be from one of NVIDIA's libraries. */
    setenv("GPUGUARD_REWRITE", "off", 0);
}

static int replay_plain(char **operands, struct launch_place watched)
{
    struct saved_launch launch;
    int status = EXIT_GPUGUARD_FAILED;
    if (read_operand(operands, &launch)) {
        say_what_is_missing(&launch);
        status = launch_saved(&launch, watched);
    }
    saved_release(&launch);
    return status;
}

int replay_for_helper(char **arguments)
{
    struct launch_place watched = {strtoull(arguments[1], NULL, 10),
                                   strtoull(arguments[2], NULL, 10),
                                   strtoull(arguments[3], NULL, 10)};
    return replay_plain((char *[]){arguments[0], NULL}, watched);
}

int command_replay(char **arguments)
{
    if (*arguments && strcmp(*arguments, "--plain") == 0)
        return replay_plain(arguments + 1, (struct launch_place){0});
    arguments_forget_marked_destinations();
    if (!arguments_take_flags(&arguments, false))
        return EXIT_GPUGUARD_FAILED;
    struct saved_launch launch;
    bool usable = read_operand(arguments, &launch);
    if (usable)
        adopt_options(&launch);
    saved_release(&launch);
    if (!usable)
        return EXIT_GPUGUARD_FAILED;
    char *self = child_installed_path("bin/gpuguard");
    int status = run_command((char *[]){self, "replay", "--plain", *arguments, NULL});
    free(self);
    return status;
}
