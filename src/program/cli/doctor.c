/* gpuguard doctor: says what works on this machine, judged by what real runs find. */
#include "cli/commands.h"
#include "cli/manual.h"
#include "cli/runs.h"
#include "cli/selftest.h"
#include "cli/support.h"
#include "common/paths.h"
#include "common/preload.h"
#include "common/toolkit.h"
#include "common/versions.h"
#include "process/child.h"
#include "report/finding.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TRIAL_SECONDS = 60, OLDEST_DRIVER = 12000, SHOWN_LINES = 30, LARGEST_FAULT_PAGE = 1 << 16 };

/* Where the latest child left its JSON and its standard error. */
static char *program, *json_path, *log_path;

static void say(const char *state, const char *piece, const char *detail)
{
    words_line(stdout, "%-9s %-16s %s", state, piece, detail);
    fflush(stdout);
}

static bool lacks(const char *piece, const char *detail, const char *cost, const char *remedy)
{
    say("missing", piece, detail);
    printf("            cost: %s\n            fix:  %s\n", cost, remedy);
    return false;
}

static void show_log(void)
{
    FILE *in = fopen(log_path, "re");
    char line[512];
    for (int shown = 0; in && shown < SHOWN_LINES && fgets(line, sizeof line, in); shown++)
        words_line(stdout, "            | %.*s", (int)strcspn(line, "\n"), line);
    if (in)
        fclose(in);
}

/* Runs this program again and returns the JSON that it printed, or NULL. An alarm survives exec,
 * and gpuguard run passes it on. */
static json_t *ask_child(char **command)
{
    fflush(NULL);
    int pid = fork();
    if (pid == 0) {
        enum { FLAGS = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC };
        alarm(TRIAL_SECONDS);
        if (dup2(open(json_path, FLAGS, 0600), STDOUT_FILENO) >= 0 &&
            dup2(open(log_path, FLAGS, 0600), STDERR_FILENO) >= 0)
            execv(program, command);
        _exit(EXIT_GPUGUARD_FAILED);
    }
    return pid > 0 && waitpid(pid, NULL, 0) == pid ? json_load_file(json_path, 0, NULL) : NULL;
}

/* The report of one part of the self-test under gpuguard run, or NULL. */
static json_t *trial(char *option, char *part)
{
    char *json = words_format("--json=%s.report", json_path);
    char *path = strchr(json, '=') + 1;
    unlink(path);
    json_decref(ask_child((char *[]){program, "run", json, option, "--", program, "internal",
                                     "self-test", part, NULL}));
    json_t *report = json_load_file(path, 0, NULL);
    free(json);
    return report;
}

static const json_t *first(const json_t *report, const char *list)
{
    return json_array_get(field(report, list), 0);
}

static bool blames_kernel(const json_t *report)
{
    return json_array_size(field(report, "findings")) == 1 &&
           field_is(field(first(report, "findings"), "kernel"), "name", SELFTEST_KERNEL);
}

static bool check_driver(const json_t *facts)
{
    static const char cost[] = "nothing can be checked here; gpuguard report still works";
    json_int_t version = field_number(facts, "version");
    char detail[64];
    snprintf(detail, sizeof detail, "CUDA %lld.%lld", version / 1000, version % 1000 / 10);
    if (version < OLDEST_DRIVER)
        return lacks(
            "driver", version ? detail : field_or(facts, "load_error", "it does not answer"), cost,
            "install an NVIDIA driver for CUDA 12 or later; start a container with --gpus all");
    say("ok", "driver", detail);
    if (!first(facts, "devices"))
        return lacks("GPU", field_or(facts, "init_error", "the driver lists none"), cost,
                     "check nvidia-smi, CUDA_VISIBLE_DEVICES and access to /dev/nvidia*");

    bool virtual_memory = true;
    size_t i;
    json_t *device;
    json_array_foreach (field(facts, "devices"), i, device) {
        say("ok", "GPU", field_or(device, "name", ""));
        virtual_memory &= field_true(device, "virtual_memory");
    }
    if (virtual_memory)
        say("ok", "virtual memory", "buffers can have guard pages");
    else
        lacks("virtual memory", "a device has no virtual memory management",
              "canaries only there: nearby writes are found, reads and far accesses are not",
              "on a vGPU, enable unified memory for the guest; --thorough finds reads without it");
    return true;
}

static void say_support(const char *piece, struct support support)
{
    say(support.state, piece, support.detail);
}

/* What gpuguard's own testing covers of this machine. The self-test then tries the machine itself.
 */
static void check_support(const json_t *facts)
{
    const json_t *devices = field(facts, "devices");
    int version = (int)field_number(facts, "version");
    char piece[32], said[32] = "";
    for (size_t i = 0; i < json_array_size(devices); i++) {
        int major = (int)field_number(json_array_get(devices, i), "major");
        int minor = (int)field_number(json_array_get(devices, i), "minor");
        snprintf(piece, sizeof piece, "sm_%d%d", major, minor);
        if (strcmp(piece, said) != 0)
            say_support(piece, support_of_gpu(major, minor));
        memcpy(said, piece, sizeof said);
    }
    say_support("driver series", support_of_driver(version));
    say_support("GPU count", support_of_gpu_count((int)json_array_size(devices)));
    say_support("processor", support_of_processor());
    if (version < DRIVER_FIRST_WITH_ARGUMENTS)
        lacks("kernel arguments", "this driver does not describe them",
              "reports have no arguments, canaries are checked in rotation, and no --thorough",
              "install a driver for CUDA 12.4 or later (550)");
}

static void check_evidence(const json_t *finding)
{
    if (!field_is(finding, "evidence", "fault")) {
        say("unknown", "fault queue", "the self-test caused no fault");
        say("unknown", "core dumps", "the self-test caused no fault");
        return;
    }
    if (field(finding, "address"))
        say("ok", "fault queue", "a fault gives its address and buffer");
    else
        lacks("fault queue", "the fault came with no address",
              "a report names the kernel and its arguments, but not which buffer was overrun",
              "give read and write access to /dev/nvidia-uvm-tools, also inside a container");
    if (field(finding, "site"))
        say("ok", "core dumps", "a fault gives its instruction, and its line with -lineinfo");
    else
        lacks("core dumps", "the fault left no readable GPU core dump",
              "no source line, thread or exact byte for a fault",
              "run outside MPS and debuggers, with room in TMPDIR; or use --thorough");
}

/* A piece that doctor tries with a run of its own. */
static void check_extra(const char *piece, bool installed, bool works, const char *use,
                        const char *cost, const char *remedy)
{
    if (works) {
        say("ok", piece, use);
    } else if (!installed) {
        lacks(piece, "its library was not found", cost, remedy);
    } else {
        lacks(piece, "its library is here, but the self-test failed with it", cost,
              "run outside profilers and debuggers, with a toolkit that matches the driver");
        show_log();
    }
}

static void check_cupti(void)
{
    bool installed = toolkit_open("libcupti.so.13") || toolkit_open("libcupti.so.12");
    json_t *report = installed ? trial("--watch=cupti", "bug") : NULL;
    check_extra("CUPTI", installed,
                blames_kernel(report) && field_is(first(report, "processes"), "watcher", "cupti"),
                "--watch=cupti works", "no --watch=cupti: launches that bypass the shim go unseen",
                "install the toolkit's cuda-cupti package, and set CUDA_HOME or LD_LIBRARY_PATH");
    json_decref(report);
}

static void check_sanitizer(void)
{
    bool installed = toolkit_open("libsanitizer-public.so");
    json_t *report = installed ? trial("--thorough", "slack") : NULL;
    check_extra("Sanitizer API", installed,
                field_is(first(report, "findings"), "evidence", "thorough"), "--thorough works",
                "no --thorough: reads in alignment slack and small shared overruns go unseen",
                "pip install 'gpuguard[thorough]', or put the toolkit's compute-sanitizer on PATH");
    json_decref(report);
}

static bool verdict(bool passed, const char *good, const char *bad)
{
    say(passed ? "ok" : "FAILED", "self-test", passed ? good : bad);
    if (!passed)
        show_log();
    return passed;
}

/* A wrong address is worse than none, so it fails the self-test. */
static bool check_address(const json_t *finding)
{
    if (!field(finding, "offset"))
        return true;
    json_int_t short_by = SELFTEST_BAD_OFFSET - field_number(finding, "offset");
    bool exact = field_is(finding, "precision", "byte");
    bool right = exact ? short_by == 0 && field_number(finding, "size") == SELFTEST_BAD_SIZE
                       : short_by >= 0 && short_by < LARGEST_FAULT_PAGE;
    return verdict(right,
                   exact ? "its decoded address and size are the planted ones"
                         : "its page holds the planted address, which was not decoded",
                   "its address or size is not the planted one");
}

static bool examine(void)
{
    json_t *facts = ask_child((char *[]){program, "internal", "self-test", "probe", NULL});
    bool usable = check_driver(facts);
    if (usable)
        check_support(facts);
    json_decref(facts);
    if (!usable)
        return false;

    json_t *bug = trial("--watch=shim", "bug");
    usable = verdict(blames_kernel(bug), "a planted overrun was caught, and its kernel named",
                     "a planted overrun was not blamed on its kernel");
    usable &= check_address(first(bug, "findings"));
    json_t *twin = trial("--watch=shim", "twin");
    usable &= verdict(field(twin, "exit_status") && !field_number(twin, "exit_status") &&
                          field_number(field(twin, "coverage"), "launches"),
                      "its correct twin was silent", "its correct twin did not pass");
    check_evidence(first(bug, "findings"));
    json_decref(bug);
    json_decref(twin);
    check_cupti();
    check_sanitizer();
    return usable;
}

/* The self-test runs with default options, and its planted bug is no finding of an outer run. */
static void clear_environment(void)
{
    for (size_t i = 0; i < option_count; i++) {
        char name[OPTION_VARIABLE_SIZE];
        options_variable(&option_table[i], name);
        unsetenv(name);
    }
    unsetenv(RECORD_DIRECTORY_VARIABLE);
    setenv(PRELOAD_OFF_VARIABLE, "1", 1);
    unsetenv("GITHUB_ACTIONS");
}

int command_doctor(char **arguments)
{
    if (*arguments && strcmp(*arguments, "--help") == 0) {
        manual_help(stdout);
        return 0;
    }
    if (*arguments) {
        words_complain("doctor takes no arguments, but got '%s'", *arguments);
        return EXIT_GPUGUARD_FAILED;
    }
    char *directory = paths_make_run_directory(NULL);
    if (!directory) {
        words_complain("cannot make a directory in TMPDIR: %s", strerror(errno));
        return EXIT_GPUGUARD_FAILED;
    }
    clear_environment();
    program = words_need(realpath("/proc/self/exe", NULL));
    char *folder = child_installed_path("lib");
    toolkit_locate(folder);
    free(folder);
    json_path = words_format("%s/answer", directory);
    log_path = words_format("%s/log", directory);
    bool usable = examine();
    puts(usable ? "\ngpuguard works on this machine." : "\ngpuguard cannot check programs here.");
    paths_remove_tree(directory);
    free(directory);
    return usable ? 0 : EXIT_GPUGUARD_FAILED;
}
