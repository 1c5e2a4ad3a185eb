/* The merged outcome of a run: each distinct finding once, the coverage, and the verdict. */
#include "report/result.h"

#include "diagnose/diagnose.h"
#include "report/finding.h"
#include "report/suppressions.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

void result_create(struct result *result)
{
    *result = (struct result){
        .findings = json_array(),
        .suppressed = json_array(),
        .processes = json_array(),
        .coverage = json_pack("{sisisisisisisi}", "guarded", 0, "canary_only", 0, "unguarded", 0,
                              "whole_pools", 0, "launches", 0, "checked_launches", 0,
                              "checkable_launches", 0),
        .notes = json_object(),
        .problems = json_object(),
        .index = json_object(),
    };
}

void result_destroy(struct result *result)
{
    json_t *parts[] = {result->findings,  result->suppressed, result->suppressions,
                       result->processes, result->coverage,   result->notes,
                       result->problems,  result->index};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        json_decref(parts[i]);
    free(result->writer);
}

/* The entry of `merged` for the process and test that `finding` came from. */
static json_t *find_occurrence(struct result *result, json_t *merged, const json_t *finding)
{
    char *key = words_format("%p\n%s\n%lld\n%lld\n%s", (void *)merged,
                             field_or(finding, "host", ""), field_number(finding, "pid"),
                             field_number(finding, "rank"), field_or(finding, "test", ""));
    json_t *occurrence = json_object_get(result->index, key);
    if (!occurrence) {
        occurrence = json_pack("{sO?sO?sO?sO?si}", "pid", field(finding, "pid"), "host",
                               field(finding, "host"), "rank", field(finding, "rank"), "test",
                               field(finding, "test"), "count", 0);
        json_object_set_new(result->index, key, occurrence);
        json_array_append(field(merged, "occurrences"), occurrence);
    }
    free(key);
    return occurrence;
}

static int compare_times(const json_t *first, const json_t *second)
{
    return strcmp(field_or(first, "time", ""), field_or(second, "time", ""));
}

/* To free. `suppression` may be NULL. */
static char *index_key(const json_t *finding, const json_t *suppression)
{
    char *identity = finding_identity(finding);
    char *key = words_format("%lld\f%s", field_number(suppression, "line"), identity);
    free(identity);
    return key;
}

bool result_would_show(const struct result *result, const json_t *finding)
{
    char *key = index_key(finding, NULL);
    bool known = json_object_get(result->index, key) != NULL;
    free(key);
    return !known && !suppressions_match(result->suppressions, finding);
}

enum result_news result_add(struct result *result, json_t *finding, json_t **tally)
{
    json_t *suppression = suppressions_match(result->suppressions, finding);
    json_int_t count = field_number(finding, "count");
    json_object_del(finding, "count");
    json_object_del(finding, "occurrences");

    char *key = index_key(finding, suppression);
    json_t *merged = json_object_get(result->index, key);
    json_int_t reach = MAX(field_number(merged, "reach"), field_number(finding, "reach"));
    enum result_news news = merged ? RESULT_REPEAT : RESULT_NEW;
    if (!merged) {
        merged = finding;
        json_object_set_new(merged, "count", json_integer(0));
        json_object_set_new(merged, "occurrences", json_array());
        if (suppression)
            json_object_set(merged, "suppression", field(suppression, "name"));
        json_object_set(result->index, key, merged);
        json_array_append(suppression ? result->suppressed : result->findings, merged);
    } else if (compare_times(finding, merged) < 0) {
        /* The details are the earliest occurrence's, in whatever order the records were read. */
        json_object_update(merged, finding);
    }
    if (reach)
        json_object_set_new(merged, "reach", json_integer(reach));
    free(key);

    *tally = json_pack("[OOO*]", merged, find_occurrence(result, merged, finding), suppression);
    result_repeat(*tally, count > 0 ? count : 1);
    return suppression ? RESULT_SUPPRESSED : news;
}

void result_repeat(json_t *tally, json_int_t count)
{
    size_t i;
    json_t *counter;
    json_array_foreach (tally, i, counter)
        field_add(counter, "count", count);
}

static void add_budget(json_t *coverage, const struct record_header *header)
{
    if (!field(coverage, "budget"))
        json_object_set_new(coverage, "budget", json_object());
    json_t *budget = field(coverage, "budget");
    field_add(budget, "kernels", (json_int_t)header->kernels);
    field_add(budget, "checked_kernels", (json_int_t)header->checked_kernels);
    field_add(budget, "checked_launches", (json_int_t)header->checked_launches);
}

void result_add_process(struct result *result, const struct record_header *header)
{
    field_add(result->coverage, "guarded", (json_int_t)header->guarded);
    field_add(result->coverage, "canary_only", (json_int_t)header->canary_only);
    field_add(result->coverage, "unguarded", (json_int_t)header->unguarded);
    field_add(result->coverage, "whole_pools", (json_int_t)header->whole_pools);
    field_add(result->coverage, "launches", (json_int_t)header->launches);
    field_add(result->coverage, "checked_launches", (json_int_t)header->checked_launches);
    field_add(result->coverage, "checkable_launches", (json_int_t)header->checkable_launches);
    if (header->kernels)
        add_budget(result->coverage, header);
    bool has_copies = header->checkable_launches && header->checked_launches;
    if (!header->whole_pools)
        result->credited +=
            (double)header->guarded + (has_copies ? (double)header->canary_only : 0);
    if (header->stalled && !header->finished)
        result->stalled = header->pid;
    if (header->lost_frames)
        result_problem(result, "Process %d on %s could not write %s. Is the disk full?",
                       header->pid, header->host,
                       words_count((json_int_t)header->lost_frames, "record", "records").text);

    json_array_append_new(
        result->processes,
        json_pack("{sisosososisssssbsb}", "pid", header->pid, "host", diagnose_text(header->host),
                  "rank", header->rank < 0 ? json_null() : json_integer(header->rank), "program",
                  diagnose_text(header->program), "driver_version", header->driver_version, "mode",
                  header->mode == MODE_FAST ? "fast" : "sync", "watcher",
                  header->watcher == WATCH_CUPTI ? "cupti" : "shim", "thorough",
                  header->thorough != 0, "finished", header->finished != 0));
}

static void add_sentence(json_t *set, const char *format, va_list arguments)
{
    json_t *sentence = words_json(format, arguments);
    json_object_set_new(set, json_string_value(sentence), json_true());
    json_decref(sentence);
}

void result_note(struct result *result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_sentence(result->notes, format, arguments);
    va_end(arguments);
}

void result_problem(struct result *result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_sentence(result->problems, format, arguments);
    va_end(arguments);
}

json_int_t result_allocations(const struct result *result)
{
    json_t *sum = json_object();
    field_add(sum, "all", field_number(result->coverage, "guarded"));
    field_add(sum, "all", field_number(result->coverage, "canary_only"));
    field_add(sum, "all", field_number(result->coverage, "unguarded"));
    json_int_t all = field_number(sum, "all");
    json_decref(sum);
    return all;
}

bool result_clean(const struct result *result)
{
    return !json_array_size(result->findings) && !json_object_size(result->problems);
}

struct placed {
    const char *time;
    size_t arrival;
    json_t *finding;
};

static int compare_placed(const void *left, const void *right)
{
    const struct placed *first = left, *second = right;
    int order = strcmp(first->time, second->time);
    return order ? order : (first->arrival > second->arrival) - (first->arrival < second->arrival);
}

static void sort_by_time(json_t *findings)
{
    size_t count = json_array_size(findings);
    struct placed *order = words_need(calloc(count + 1, sizeof *order));
    for (size_t i = 0; i < count; i++) {
        json_t *finding = json_incref(json_array_get(findings, i));
        order[i] = (struct placed){field_or(finding, "time", ""), i, finding};
    }
    qsort(order, count, sizeof *order, compare_placed);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(findings, i, order[i].finding);
    free(order);
}

static void check_guarded(struct result *result, double least)
{
    double all = (double)result_allocations(result);
    bool whole_pools = field_number(result->coverage, "whole_pools");
    double percent = all > 0 ? 100 * result->credited / all : 0;
    if (percent < least && all <= 0 && !whole_pools)
        result_problem(
            result,
            "No allocation was seen, so none had the guard pages that --min-guarded=%g asks for.",
            least);
    else if (percent < least)
        result_problem(result, "%.1f%% of allocations had guard pages, below --min-guarded=%g.%s",
                       (int)(percent * 10) / 10.0, least,
                       whole_pools ? " A process with a pool left whole counts as none." : "");
}

static void note_unfinished(struct result *result)
{
    json_int_t unfinished = 0;
    size_t i;
    json_t *process;
    json_array_foreach (result->processes, i, process)
        unfinished += !field_true(process, "finished");
    if (unfinished)
        result_note(result,
                    "%s did not reach the checks at exit, so late canary damage and leaks there "
                    "went unseen.",
                    words_count(unfinished, "process", "processes").text);
}

/* A command that has failed keeps its status: that is how any interrupted job ends. */
static void judge_stalled(struct result *result, int command_status)
{
    if (result->stalled)
        (command_status ? result_note : result_problem)(
            result,
            "Process %d was killed while its GPU was making no progress, so a fault there would "
            "have gone unseen. Let it wait for its kernels first.",
            result->stalled);
}

void result_conclude(struct result *result, const struct options *options, int command_status)
{
    sort_by_time(result->findings);
    sort_by_time(result->suppressed);
    note_unfinished(result);
    judge_stalled(result, command_status);
    check_guarded(result, options->min_guarded);
    if (options->require_cuda && !json_array_size(result->processes))
        result_problem(result, "No process was seen to start CUDA, so nothing was checked. If that "
                               "is expected, pass --require-cuda=no.");

    if (json_array_size(result->findings) && options->error_exitcode)
        result->status = options->error_exitcode;
    else
        result->status = json_object_size(result->problems) ? EXIT_GPUGUARD_FAILED : command_status;
}
