/* Run directories: the file that says how a run ended, reading whole trees of them, and removal. */
#include "cli/runs.h"

#include "cli/source.h"
#include "cli/store.h"
#include "report/finding.h"
#include "report/output.h"

#include <errno.h>
#include <fts.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STATE_NAME "gpuguard-run.json"
enum { STATE_VERSION = 1 };

bool runs_write_state(const char *directory, bool finished, int command_status, json_t *problems)
{
    char *path = words_format("%s/" STATE_NAME, directory);
    struct output output;
    bool opened = output_open(&output, path);
    free(path);
    if (!opened)
        return false;
    json_t *state = json_pack("{si sb si sO*}", "version", STATE_VERSION, "finished", finished,
                              "command_status", command_status, "problems", problems);
    json_dumpf(state, output.file, 0);
    fputc('\n', output.file);
    json_decref(state);
    return output_commit(&output);
}

static void read_state(struct result *result, const char *path)
{
    json_t *state = json_load_file(path, 0, NULL);
    int directory = (int)(basename(path) - path) - 1;
    if (field_number(state, "version") != STATE_VERSION)
        result_problem(result, "%s is damaged, or from a newer gpuguard.", path);
    else if (!field_true(state, "finished"))
        result_problem(result, "The run in %.*s was cut short or is still going.", directory, path);
    else if (field_number(state, "command_status"))
        result_note(result, "The command of the run in %.*s ended with status %lld.", directory,
                    path, field_number(state, "command_status"));
    size_t i;
    json_t *problem;
    json_array_foreach (field(state, "problems"), i, problem) {
        if (json_is_string(problem))
            result_problem(result, "%s", json_string_value(problem));
    }
    json_decref(state);
}

bool runs_has_suffix(const char *name, const char *suffix)
{
    size_t length = strlen(name), suffix_length = strlen(suffix);
    return length > suffix_length && strcmp(name + length - suffix_length, suffix) == 0;
}

static void check_has_record(struct result *result, const char *store)
{
    char *record =
        words_format("%.*s" RECORD_SUFFIX, (int)(strlen(store) - strlen(STORE_SUFFIX)), store);
    if (access(record, F_OK) != 0)
        result_problem(result, "%s is missing, so its findings are left out.", record);
    free(record);
}

/* Paths can overlap, and links can lead to one directory twice. */
static bool first_visit(json_t *visited, const struct stat *status)
{
    char *key = words_format("%ju %ju", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
    bool first = !json_object_get(visited, key);
    json_object_set_new(visited, key, json_true());
    free(key);
    return first;
}

static bool read_file(struct session *session, const char *path, unsigned flags)
{
    bool kept_dump = false;
    if (runs_has_suffix(path, RECORD_SUFFIX)) {
        struct source source;
        source_create(&source, session, path, flags);
        source_finish(&source, true);
        kept_dump = source.kept_dump;
        source_destroy(&source);
    } else if (runs_has_suffix(path, STORE_SUFFIX)) {
        check_has_record(&session->result, path);
    } else if (strcmp(basename(path), STATE_NAME) == 0) {
        read_state(&session->result, path);
    }
    return kept_dump;
}

static int by_name(const FTSENT **first, const FTSENT **second)
{
    return strcmp((*first)->fts_name, (*second)->fts_name);
}

bool runs_read(struct session *session, char *const *paths, int least_depth, unsigned flags)
{
    FTS *walk = words_need(fts_open(paths, FTS_LOGICAL | FTS_NOCHDIR, by_name));
    json_t *visited = json_object();
    bool kept_dump = false;
    for (FTSENT *entry; (entry = fts_read(walk));) {
        int kind = entry->fts_info;
        if (kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS || kind == FTS_SLNONE)
            result_problem(&session->result, "Cannot read %s: %s.", entry->fts_path,
                           strerror(kind == FTS_SLNONE ? ENOENT : entry->fts_errno));
        else if (kind == FTS_F && entry->fts_level >= least_depth &&
                 first_visit(visited, entry->fts_statp))
            kept_dump |= read_file(session, entry->fts_path, flags);
    }
    fts_close(walk);
    json_decref(visited);
    return kept_dump;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void runs_remove(const char *directory)
{
    nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}
