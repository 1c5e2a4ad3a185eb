/* The conformance test: rules of the real driver that gpuguard relies on. The same program runs on
 * the simulated driver and on a GPU. If the two differed, tests on the first would pass code that
 * fails on the second.
 *
 *   driver_rules [--list | RULE] */
#include "rules.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum { MOST_RULES = 256, SECONDS_FOR_A_RULE = 90 };

static struct rule {
    const char *name;
    void (*body)(void);
} rules[MOST_RULES];
static int rule_count, differences;

void rule_add(const char *name, void (*body)(void))
{
    if (rule_count == MOST_RULES)
        abort();
    rules[rule_count++] = (struct rule){name, body};
}

void rule_compare(uint64_t value, uint64_t expected, const char *text, const char *file, int line)
{
    if (value == expected)
        return;
    print_error("%s:%d: %s is %" PRIu64 ", not %" PRIu64 "\n", basename(file), line, text, value,
                expected);
    differences++;
}

static void check(void **state)
{
    const struct rule *rule = *state;
    CUcontext primary;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&primary, 0));
    scene_enter(primary);
    rule->body();
    assert_int_equal(differences, 0);
}

/* A fault leaves a process without a usable device, so no rule can follow another in one. */
static bool holds(struct rule *rule)
{
    pid_t child = fork();
    if (child == 0) {
        const struct CMUnitTest test[] = {{rule->name, check, NULL, NULL, rule}};
        alarm(SECONDS_FOR_A_RULE);
        exit(cmocka_run_group_tests(test, NULL, NULL));
    }
    int status = -1;
    if (child > 0 && waitpid(child, &status, 0) == child && WIFSIGNALED(status))
        print_error("%s: %s\n", rule->name, strsignal(WTERMSIG(status)));
    return status == 0;
}

int main(int argc, char **argv)
{
    int chosen = 0, broken = 0;
    bool list = argc == 2 && strcmp(argv[1], "--list") == 0;
    for (struct rule *rule = rules; rule < rules + rule_count; rule++) {
        if (list)
            puts(rule->name);
        else if (argc == 1 || (argc == 2 && strcmp(argv[1], rule->name) == 0))
            broken += !holds(rule);
        else
            continue;
        chosen++;
    }
    if (!chosen)
        fprintf(stderr, "usage: %s [--list | RULE], with a rule from the list\n", argv[0]);
    return !chosen || broken;
}
