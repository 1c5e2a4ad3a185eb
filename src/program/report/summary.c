/* Renders the end of the text report: repeats, suppressions, gaps in coverage, and the verdict. */
#include "report/render.h"

#include "report/finding.h"
#include "report/prose.h"
#include "report/suppressions.h"

#include <stdlib.h>

enum { LIST_LIMIT = 20 };

static void print_repeat(FILE *out, const json_t *finding)
{
    json_t *processes = json_object();
    json_t *tests = json_object();
    size_t i;
    json_t *occurrence;
    json_array_foreach (field(finding, "occurrences"), i, occurrence) {
        char *process =
            words_format("%s %lld %lld", field_or(occurrence, "host", ""),
                         field_number(occurrence, "pid"), field_number(occurrence, "rank"));
        json_object_set_new(processes, process, json_true());
        free(process);
        if (field_text(occurrence, "test"))
            json_object_set_new(tests, field_text(occurrence, "test"), json_true());
    }
    size_t column = prose_print(out, 0, "gpuguard: %s times",
                                words_number(field_number(finding, "count")).text);
    if (json_object_size(processes) > 1)
        column = prose_print(out, column, ", in %zu processes", json_object_size(processes));
    if (json_object_size(tests) > 1)
        column = prose_print(out, column, ", in %zu tests", json_object_size(tests));
    char *title = finding_title(finding);
    prose_print(out, column, ": %s", title);
    fputc('\n', out);
    free(title);
    json_decref(processes);
    json_decref(tests);
}

static void print_repeats(FILE *out, const json_t *findings)
{
    json_int_t repeated = 0;
    size_t i;
    json_t *finding;
    json_array_foreach (findings, i, finding) {
        if (field_number(finding, "count") > 1 && ++repeated <= LIST_LIMIT)
            print_repeat(out, finding);
    }
    if (repeated > LIST_LIMIT)
        fprintf(out, "gpuguard: %s more repeated too; --json has the counts\n",
                words_number(repeated - LIST_LIMIT).text);
}

static void print_suppressions(FILE *out, const struct result *result)
{
    size_t i;
    json_t *item;
    json_array_foreach (result->suppressions, i, item) {
        if (suppressions_is_unused(item))
            prose_line(out, "gpuguard: unused suppression [%s] at %s:%lld",
                       field_text(item, "name"), field_text(item, "file"),
                       field_number(item, "line"));
        else if (!field(item, "file") && field_number(item, "count"))
            prose_line(out, "gpuguard: known to be harmless, and suppressed: %s",
                       field_text(item, "name"));
    }
    json_array_foreach (result->suppressed, i, item) {
        if (!field_true(item, "fatal"))
            continue;
        char *title = finding_title(item);
        prose_line(out,
                   "gpuguard: suppressed by [%s], but fatal: %s destroyed the CUDA context, so the "
                   "program's later CUDA calls still fail",
                   field_or(item, "suppression", ""), title);
        free(title);
    }
}

static void print_set(FILE *out, const char *label, json_t *sentences)
{
    size_t shown = 0;
    const char *sentence;
    json_t *unused;
    json_object_foreach (sentences, sentence, unused) {
        if (++shown <= LIST_LIMIT)
            prose_line(out, "gpuguard: %s: %s", label, sentence);
    }
    if (shown > LIST_LIMIT)
        fprintf(out, "gpuguard: %s: and %zu more, which --json lists\n", label, shown - LIST_LIMIT);
}

/* To free. */
static char *coverage_text(const struct result *result)
{
    char *text;
    size_t size;
    FILE *out = words_need(open_memstream(&text, &size));
    json_int_t canary_only = field_number(result->coverage, "canary_only");
    json_int_t unguarded = field_number(result->coverage, "unguarded");
    json_int_t pools = field_number(result->coverage, "whole_pools");
    fprintf(out, "Guarded %s of %s", words_number(field_number(result->coverage, "guarded")).text,
            words_count(result_allocations(result), "allocation", "allocations").text);
    if (canary_only && unguarded)
        fprintf(out, " (%s with canaries only, %s unguarded)", words_number(canary_only).text,
                words_number(unguarded).text);
    else if (canary_only || unguarded)
        fprintf(out, " (%s %s)", words_number(canary_only + unguarded).text,
                canary_only ? "with canaries only" : "unguarded");
    if (pools)
        fprintf(out, ", but not the arrays inside %s", words_count(pools, "pool", "pools").text);
    fprintf(out, "; watched %s",
            words_count(field_number(result->coverage, "launches"), "launch", "launches").text);
    if (json_array_size(result->processes) > 1)
        fprintf(out, " in %zu processes", json_array_size(result->processes));
    const json_t *budget = field(result->coverage, "budget");
    if (budget)
        fprintf(out, "; checked every access in %s, covering %s of %s",
                words_count(field_number(budget, "checked_launches"), "launch", "launches").text,
                words_number(field_number(budget, "checked_kernels")).text,
                words_count(field_number(budget, "kernels"), "kernel", "kernels").text);
    else if (field_number(result->coverage, "checkable_launches"))
        fprintf(out, ", and checked every access of %s",
                words_number(field_number(result->coverage, "checked_launches")).text);
    fputc('.', out);
    return words_need(fclose(out) == 0 ? text : NULL);
}

void render_summary(FILE *out, const struct result *result, bool colour)
{
    print_repeats(out, result->findings);
    print_suppressions(out, result);
    print_set(out, "note", result->notes);
    print_set(out, "problem", result->problems);

    if (colour)
        fputs(result_clean(result) ? RENDER_GREEN : RENDER_RED, out);
    size_t column = prose_print(
        out, 0, "gpuguard: %s",
        words_count((json_int_t)json_array_size(result->findings), "error", "errors").text);
    if (json_array_size(result->suppressed))
        column = prose_print(out, column, " (%zu suppressed)", json_array_size(result->suppressed));
    column = prose_print(out, column, "%s.",
                         json_object_size(result->problems) ? ", but the check is incomplete" : "");
    if (colour)
        fputs(RENDER_PLAIN, out);
    if (json_array_size(result->processes)) {
        char *coverage = coverage_text(result);
        prose_print(out, column, " %s", coverage);
        free(coverage);
    }
    fputc('\n', out);
}
