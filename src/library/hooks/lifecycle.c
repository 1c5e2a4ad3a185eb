/* The library's start and end in a process. Until cuInit succeeds it only reads its options and
 * prepares Python and Julia. */
#include "base/fatal.h"
#include "base/state.h"
#include "checks/checked/support.h"
#include "checks/table.h"
#include "checks/thorough/thorough.h"
#include "common/pools.h"
#include "common/versions.h"
#include "evidence/dump.h"
#include "evidence/fault.h"
#include "evidence/publish.h"
#include "evidence/queue.h"
#include "evidence/running.h"
#include "evidence/users_dump.h"
#include "frameworks/python_startup.h"
#include "frameworks/torch_allocator.h"
#include "hooks/deputy.h"
#include "hooks/exec.h"
#include "hooks/hook.h"
#include "hooks/lookup.h"
#include "hooks/test_runner.h"
#include "model/selection.h"
#include "pipeline/background.h"
#include "pipeline/finish.h"
#include "pipeline/watcher.h"
#include "record/journal.h"
#include "record/reporter.h"
#include "stacks/python_frames.h"
#include "stacks/stacks.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *bad_setting;
static pid_t owner; /* the process in which CUDA started */
static bool fast_overruled, choice_overruled;
static _Atomic int quick_exit_status;
/* Looked up at the start, since the loader's lock is not to be had in a signal handler. */
static void (*real_exit)(int status), (*real_exit_now)(int status), (*real_quick_exit)(int status);
static void (*real_abort)(void);

/* After a vfork no fork handler has run. */
static bool is_owner(void)
{
    return state.active && getpid() == owner;
}

/* Registered after the driver's and the runtime's own handlers, so it runs while they still work.
 */
static void check_at_exit(void)
{
    static atomic_flag done = ATOMIC_FLAG_INIT;
    if (!is_owner() || atomic_flag_test_and_set(&done))
        return;
    STATE_ENTER;
    finish_process();
    selection_note();
    background_stop();
    if (!journal_is_incomplete())
        running_forget();
    watcher_prepare_exit();
    journal_header->finished = 1;
}

static void run_last_checks(void)
{
    check_at_exit();
    STATE_ENTER;
    checks_end(NULL);
}

/* Registered before anything else, so it runs after every destructor. */
static void conclude_at_exit(int status, __attribute__((unused)) void *unused)
{
    if (!is_owner())
        return;
    run_last_checks();
    incidents_flush_output();
    int verdict = incidents_conclude(status);
    if ((verdict & 0xff) != (status & 0xff)) {
        fcloseall();
        exit_at_once(verdict);
    }
}

/* A handler runs with its signal blocked, but programs block signals for other reasons too. */
static bool may_be_in_signal_handler(void)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    return !sigisemptyset(&blocked);
}

/* For the ways out that skip exit's handlers. A signal handler may take any of them. */
static int conclude_abruptly(int status)
{
    if (!is_owner())
        return status;
    if (may_be_in_signal_handler())
        deputy_work();
    else
        run_last_checks();
    return incidents_conclude(status);
}

/* The exec may fail, so gpuguard keeps running where it can. */
static void check_before_exec(void)
{
    if (is_owner() && may_be_in_signal_handler()) {
        deputy_work();
    } else if (is_owner()) {
        STATE_ENTER;
        finish_process();
    }
}

/* Python's worker processes end this way. */
EXPORT void _exit(int status)
{
    status = conclude_abruptly(status);
    if (real_exit_now)
        real_exit_now(status);
    exit_at_once(status);
}

EXPORT void _Exit(int status)
{
    _exit(status);
}

/* Registered before the program's own, so it runs after them. */
static void conclude_at_quick_exit(void)
{
    int status = quick_exit_status, verdict = conclude_abruptly(status);
    if ((verdict & 0xff) != (status & 0xff))
        exit_at_once(verdict);
}

static void prepare(void)
{
    real_exit = driver_dlsym(RTLD_NEXT, "exit");
    real_abort = driver_dlsym(RTLD_NEXT, "abort");
    bad_setting = journal_read_settings();
    bool has_checks = settings.checks & CHECKS_OF_ACCESSES;
    bool chooses = settings.thorough_budget > 0 || settings.thorough_launches;
    choice_overruled = has_checks && chooses;
    if (choice_overruled) {
        settings.thorough_budget = 0;
        settings.thorough_launches = 0;
    }
    settings.copies_check_shared = settings.thorough && chooses && !has_checks;
    settings.thorough = settings.checks & CHECK_RACES ||
                        (has_checks && settings.rewrite == REWRITE_OFF) ||
                        (settings.thorough && (has_checks || !chooses));
    fast_overruled = settings.thorough && settings.mode == MODE_FAST;
    if (fast_overruled)
        settings.mode = MODE_SYNC;
    reporter_locate();
    exec_prepare();
    real_exit_now = driver_libc_function("_exit");
    real_quick_exit = driver_next_function("quick_exit", "GLIBC_2.24");
    on_exit(conclude_at_exit, NULL);
    at_quick_exit(conclude_at_quick_exit);
}

/* Another library's constructor can call a hook before ours has run. */
static void prepare_once(void)
{
    static pthread_once_t prepared = PTHREAD_ONCE_INIT;
    pthread_once(&prepared, prepare);
}

/* Its handlers are not told the status. */
EXPORT void quick_exit(int status)
{
    prepare_once();
    quick_exit_status = status;
    real_quick_exit(status);
    exit_at_once(status);
}

EXPORT void exit(int status)
{
    if (is_owner())
        test_runner_rescue("exit");
    __typeof__(exit) *next = real_exit ?: driver_dlsym(RTLD_NEXT, "exit");
    next(status);
    __builtin_unreachable();
}

EXPORT void abort(void)
{
    if (is_owner()) {
        fault_await_report();
        test_runner_rescue("abort");
    }
    __typeof__(abort) *next = real_abort ?: driver_dlsym(RTLD_NEXT, "abort");
    next();
    __builtin_unreachable();
}

/* The C library's own call of abort does not come to ours. */
EXPORT void __assert_fail(const char *assertion, const char *file, unsigned line,
                          const char *function)
{
    if (is_owner())
        fault_await_report();
    __typeof__(__assert_fail) *next = driver_dlsym(RTLD_NEXT, "__assert_fail");
    next(assertion, file, line, function);
    __builtin_unreachable();
}

static void skip_inherited_handlers(int status, __attribute__((unused)) void *unused)
{
    fcloseall();
    exit_at_once(status);
}

/* The Sanitizer API's exit handlers would take the patches away from under the parent. */
static void after_fork_in_child(void)
{
    if (settings.thorough && !state.forked)
        on_exit(skip_inherited_handlers, NULL);
    state.active = false;
    state.forked = true;
}

static void on_new_context(void)
{
    static bool started;
    fault_remember_limits();
    /* The heap needs the answer before the first launch does. */
    for (const struct context *context = contexts; context; context = context->next)
        checked_in_use(context->device);
    if (started)
        return;
    started = true;
    queue_open(journal_header->driver_version);
    background_start();
    atexit(check_at_exit);
}

static void start(void)
{
    if (bad_setting)
        fatal("%s", bad_setting);
    int version = 0;
    DRIVER(cuDriverGetVersion(&version));
    journal_open(version);
    if (!journal_path() && !journal_has_runner() && settings.run_dir)
        exit_at_once(EXIT_GPUGUARD_FAILED);
    if (version > DRIVER_NEWEST_KNOWN)
        journal_note(
            "This driver is for CUDA %d.%d, and gpuguard knows the calls up to %d.%d. Work "
            "that a newer call starts is not watched. Look for a newer gpuguard.",
            version / 1000, version % 1000 / 10, DRIVER_NEWEST_KNOWN / 1000,
            DRIVER_NEWEST_KNOWN % 1000 / 10);
    if (fast_overruled)
        journal_note("--mode=fast has no effect with --thorough, which waits for each launch.");
    if (choice_overruled)
        journal_note("--thorough-budget and --thorough-launches have no effect with --checks "
                     "init, streams or races.");
    /* In Python, the start-up hook does this for the versions of PyTorch that it knows. */
    if (settings.pools == POOLS_SPLIT && !python_frames_version())
        torch_allocator_wrap();
    explain_remember_devices();
    stacks_start();
    checks_start();
    watcher_choose(state.bypassed);
    context_on_new = on_new_context;
    deputy_start(run_last_checks);
    exec_on_replace = check_before_exec;
    owner = getpid();
    pthread_atfork(NULL, NULL, after_fork_in_child);
    state.active = true;
}

HOOK_EARLY(cuInit, (unsigned flags), (flags))
{
    static pthread_once_t changed = PTHREAD_ONCE_INIT, restored = PTHREAD_ONCE_INIT;
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    prepare_once();
    if (settings.thorough && !state.forked)
        thorough_attach();
    pthread_once(&changed, users_dump_change_variables);
    CUresult result = real(flags);
    pthread_once(&restored, users_dump_restore_variables);
    if (result == CUDA_SUCCESS && !state.forked)
        pthread_once(&started, start);
    return result;
}

HOOK(cuCoredumpSetAttributeGlobal, (CUcoredumpSettings attribute, void *value, size_t *size),
     (attribute, value, size))
{
    dump_yield_to_program();
    return real(attribute, value, size);
}

__attribute__((constructor)) static void load(void)
{
    prepare_once();
    int python = python_frames_version();
    state.pools_split =
        settings.pools == POOLS_SPLIT && (python || driver_dlsym(RTLD_DEFAULT, "jl_options"));
    if (state.pools_split)
        pools_set_switches();
    if (python)
        python_startup_install(python);
    dlerror();
}
