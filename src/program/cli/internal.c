/* gpuguard internal: what the library, the build, `run` and `doctor` ask of the program.
 *
 *     finding FILE.rec OFFSET   prints the incident at OFFSET; answers 1 if it is unsuppressed
 *     print FILE.rec OFFSET     the same, but leaves the output files as they are
 *     verdict FILE.rec OFFSET   the same answer, with no printing and no side effects
 *     show FILE.rec OFFSET      the same as verdict, and writes an unsuppressed one to stdout
 *     exit FILE.rec STATUS      ends the report and tidies up; answers the exit status to use
 *     explain FILE.rec OFFSET   looks for the incident's cause, as common/explain.h says
 *     rerun DIR BUFFER AT SIZE  runs a saved launch for that helper; it gives no answer
 *     dump-error DUMP           answers the CUresult that the fault gives without dumps, or 0
 *     trial MODEL DEVICE        answers whether checked copies work there, as in common/trial.h
 *
 * An answer is a decimal number on descriptor 3. No answer means failure. */
#include "cli/commands.h"
#include "cli/manual.h"
#include "cli/runs.h"
#include "cli/selftest.h"
#include "cli/source.h"
#include "cli/store.h"
#include "cli/verdict.h"
#include "cli/witness.h"
#include "common/paths.h"
#include "explain/explain.h"
#include "report/finding.h"
#include "report/suppressions.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { ANSWER_DESCRIPTOR = 3, NO_ANSWER = -1 };

struct question {
    struct session session;
    const char *record;
    uint64_t number; /* an offset or a status */
    json_t *stored;  /* the store's event at that offset */
    bool shows;
    bool kept_dump;
    bool had_preliminary; /* so the output files may hold a finding that no longer counts */
};

static void pick_stored(json_t *event, void *context)
{
    struct question *question = context;
    if ((uint64_t)field_number(event, "offset") == question->number)
        question->stored = json_incref(event);
}

/* The store is asked last and wins, since the dump can be deleted at any moment after it is
 * written. */
static int judge(struct question *question, bool expect_stored)
{
    struct diagnose_event event = {.type = DIAGNOSE_END};
    json_t *last = expect_stored ? store_last(question->record) : NULL;
    if (last)
        pick_stored(last, question);
    json_decref(last);
    if (expect_stored && !question->stored)
        store_replay(question->record, pick_stored, question);
    struct diagnose_reader *reader;
    if (!question->stored && diagnose_open(question->session.diagnoser, question->record, &reader,
                                           event.problem) == DIAGNOSE_OPEN) {
        diagnose_seek(reader, question->number);
        diagnose_next(reader, &event);
        diagnose_close(reader);
        store_replay(question->record, pick_stored, question);
    }
    const json_t *finding = event.type == DIAGNOSE_NOTE ? NULL : event.value;
    if (question->stored)
        finding = field(question->stored,
                        field(question->stored, "preliminary") ? "preliminary" : "finding");
    int answer = finding && !suppressions_match(question->session.result.suppressions, finding);
    if (question->stored ? field(question->stored, "problem") != NULL : event.type >= DIAGNOSE_END)
        answer = NO_ANSWER;
    if (answer == 1 && question->shows)
        session_print(&question->session, finding);
    json_decref(event.value);
    json_decref(question->stored);
    return answer;
}

static int answer_verdict(struct question *question)
{
    return judge(question, false);
}

static int answer_show(struct question *question)
{
    question->shows = true;
    question->session.log = stdout;
    question->session.colour = false;
    return judge(question, false);
}

enum extent { ONLY_NEW, ALL_SO_FAR, ALL_AT_EXIT };

static void catch_up(struct question *question, enum extent extent)
{
    session_open_outputs(&question->session, true);
    struct source source;
    source_create(&source, &question->session, question->record,
                  SOURCE_STORE | SOURCE_DELETE_DUMPS | SOURCE_PRINT);
    if (extent == ONLY_NEW)
        source_resume(&source);
    source_finish(&source, extent == ALL_AT_EXIT);
    question->kept_dump = source.kept_dump;
    question->had_preliminary = source.had_preliminary;
    source_destroy(&source);
}

/* The output files are written now too, since many programs abort on a CUDA error. */
static int answer_finding(struct question *question)
{
    catch_up(question, ALL_SO_FAR);
    if (json_array_size(question->session.result.findings) || question->had_preliminary)
        session_write(&question->session, 0);
    return judge(question, true);
}

static int answer_print(struct question *question)
{
    catch_up(question, ONLY_NEW);
    return judge(question, true);
}

static bool holds_a_record(const char *directory)
{
    DIR *listing = opendir(directory);
    bool found = !listing;
    for (struct dirent *entry; !found && (entry = readdir(listing));)
        found = runs_has_suffix(entry->d_name, RECORD_SUFFIX);
    if (listing)
        closedir(listing);
    return found;
}

/* Only a directory that the library made is removed, and only once no other process has a record
 * there. */
static void tidy(const char *record)
{
    char *directory = realpath(record, NULL);
    if (!directory)
        return;
    *strrchr(directory, '/') = '\0';
    if (strncmp(basename(directory), "gpuguard-", strlen("gpuguard-")) == 0) {
        char *store = store_path(record);
        unlink(store);
        free(store);
        unlink(record);
        if (!holds_a_record(directory))
            paths_remove_tree(directory);
    }
    free(directory);
}

static int answer_exit(struct question *question)
{
    const struct options *options = &question->session.options;
    catch_up(question, ALL_AT_EXIT);
    int status = session_finish(&question->session, (int)(question->number & 0xff));
    if (!options->run_dir && !question->kept_dump)
        tidy(question->record);
    return status;
}

static bool read_header(const char *record, struct record_header *header)
{
    struct diagnoser *diagnoser = words_need(diagnose_create());
    struct diagnose_reader *reader;
    char problem[DIAGNOSE_PROBLEM_SIZE];
    bool opened = diagnose_open(diagnoser, record, &reader, problem) == DIAGNOSE_OPEN;
    if (opened) {
        *header = *diagnose_header(reader);
        diagnose_close(reader);
    } else {
        words_complain("%s: %s", record, problem);
    }
    diagnose_destroy(diagnoser);
    return opened;
}

static int ask(int (*answer)(struct question *question), const char *record, const char *number)
{
    char *rest;
    struct question question = {.record = record, .number = strtoull(number, &rest, 10)};
    struct record_header header;
    if (rest == number || *rest || !read_header(record, &header))
        return NO_ANSWER;

    /* Several threads of one process can ask at once. */
    int lock = open(record, O_RDONLY | O_CLOEXEC);
    flock(lock, LOCK_EX);
    session_open(&question.session, header.pid);
    question.session.start_ns = header.start_ns;
    question.session.record = record;
    int result = answer(&question);
    session_close(&question.session);
    if (lock >= 0)
        close(lock);
    return result;
}

static int explain(const char *record, const char *offset)
{
    struct record_header header;
    if (!read_header(record, &header))
        return EXIT_GPUGUARD_FAILED;
    struct session session;
    int status = EXIT_GPUGUARD_FAILED;
    if (session_open(&session, header.pid))
        status = explain_main(record, strtoull(offset, NULL, 10), &session.options,
                              session.paths[SESSION_SAVE_LAUNCH]);
    session_close(&session);
    return status;
}

static int reply(int answer)
{
    fflush(stderr);
    return answer != NO_ANSWER && dprintf(ANSWER_DESCRIPTOR, "%d\n", answer) > 0
               ? 0
               : EXIT_GPUGUARD_FAILED;
}

static bool is(char **arguments, const char *name, int operands)
{
    int count = 0;
    while (arguments[count])
        count++;
    return count == operands + 1 && strcmp(arguments[0], name) == 0;
}

int command_internal(char **arguments)
{
    if (is(arguments, "self-test", 1))
        return selftest_main(arguments[1]);
    if (is(arguments, "man", 0) || is(arguments, "markdown", 0)) {
        (is(arguments, "man", 0) ? manual_man : manual_markdown)(stdout);
        return fflush(stdout) == 0 ? 0 : EXIT_GPUGUARD_FAILED;
    }
    if (is(arguments, "rerun", 4))
        return replay_for_helper(arguments + 1);
    if (is(arguments, "witness", 0))
        return witness_main();
    /* The library starts us with every signal blocked. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (is(arguments, "finding", 2))
        return reply(ask(answer_finding, arguments[1], arguments[2]));
    if (is(arguments, "print", 2))
        return reply(ask(answer_print, arguments[1], arguments[2]));
    if (is(arguments, "verdict", 2))
        return reply(ask(answer_verdict, arguments[1], arguments[2]));
    if (is(arguments, "show", 2))
        return reply(ask(answer_show, arguments[1], arguments[2]));
    if (is(arguments, "exit", 2))
        return reply(ask(answer_exit, arguments[1], arguments[2]));
    if (is(arguments, "explain", 2))
        return explain(arguments[1], arguments[2]);
    if (is(arguments, "trial", 2))
        return reply(verdict_for(arguments[1], (int)strtol(arguments[2], NULL, 10)));
    if (is(arguments, "dump-error", 1))
        return reply(diagnose_dump_error(arguments[1]));
    words_complain("gpuguard internal is for gpuguard's own use. See gpuguard --help.");
    return EXIT_GPUGUARD_FAILED;
}
