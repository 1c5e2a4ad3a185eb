/* Renders one finding for a person to read. */
#include "report/render.h"

#include "report/arguments.h"
#include "report/cause.h"
#include "report/finding.h"
#include "report/names.h"
#include "report/prose.h"
#include "report/stack.h"

#include <stdlib.h>
#include <string.h>

enum {
    CANDIDATE_LIMIT = 8,
    BOX_WIDTH = 38,
    THREAD_WIDTH = 50, /* kept for the offset, block and thread after a device function's name */
};

static void print_diagram(FILE *out, const json_t *finding)
{
    const json_t *allocation = field(finding, "allocation");
    if (!allocation || !field(finding, "offset") || field_is(finding, "kind", "leak"))
        return;
    json_int_t size = field_number(allocation, "size");
    json_int_t offset = field_number(finding, "offset");
    char *label = words_format("%s%s", words_count(size, "byte", "bytes").text,
                               field_is(allocation, "state", "live") ? "" : ", freed");
    char *mark = words_format(
        "%s %s", field_is(finding, "precision", "page") ? "in the page at offset" : "offset",
        words_number(offset).text);
    fputs("\n     ", out);
    if (offset < 0) {
        fprintf(out, "%s ^%s[ %-*s]\n", mark, offset < -16 ? " ... " : "", BOX_WIDTH, label);
    } else if (offset >= size) {
        fprintf(out, "[ %-*s]%s^ %s\n", BOX_WIDTH, label, offset > size ? " ... " : "", mark);
    } else {
        int column = (int)((double)offset / (double)size * BOX_WIDTH);
        fprintf(out, "[ %-*s]\n      %*s^ %s\n", BOX_WIDTH, label, column, "", mark);
    }
    free(label);
    free(mark);
}

static json_int_t axis(const json_t *triple, size_t index)
{
    return json_integer_value(json_array_get(triple, index));
}

static void print_triple(FILE *out, const json_t *triple)
{
    fprintf(out, "(%lld,%lld,%lld)", axis(triple, 0), axis(triple, 1), axis(triple, 2));
}

static void print_extent(FILE *out, const json_t *triple)
{
    if (axis(triple, 1) == 1 && axis(triple, 2) == 1)
        fprintf(out, "%lld", axis(triple, 0));
    else
        print_triple(out, triple);
}

static void print_site(FILE *out, const char *lead, const json_t *site, bool colour)
{
    const char *file = field_text(site, "file");
    char *function = names_shorten(field_or(site, "function", "the kernel"),
                                   WORDS_WIDTH - THREAD_WIDTH - (int)strlen(lead));
    if (file && field(site, "line"))
        words_print(out, "  %sat %s:%lld", lead, finding_short_path(file),
                    field_number(site, "line"));
    else if (field(site, "offset"))
        words_print(out, "  %sat %s+0x%llx", lead, function, field_number(site, "offset"));
    else
        words_print(out, "  %sin %s", lead, function);
    free(function);
    if (field(site, "block")) {
        fputs(", block ", out);
        print_triple(out, field(site, "block"));
    }
    fputs(", thread ", out);
    if (field(site, "thread"))
        print_triple(out, field(site, "thread"));
    else
        fputs("unknown", out);
    fputc('\n', out);

    if (field_text(site, "source")) {
        char *source = words_need(strdup(field_text(site, "source")));
        for (char *tab = source; (tab = strchr(tab, '\t'));)
            *tab = ' ';
        words_line(out, "     %lld | %s", field_number(site, "line"), source);
        free(source);
    }
    if (json_array_size(field(site, "stack")) > 1) {
        fputs("  device call stack\n", out);
        stack_print(out, field(site, "stack"), colour);
    }
}

/* "launched as <<<2, 128>>> on stream 7", to free. */
static char *launch_text(const json_t *launch)
{
    char *text;
    size_t size;
    FILE *out = words_need(open_memstream(&text, &size));
    fputs("launched", out);
    if (field(launch, "grid")) {
        fputs(" as <<<", out);
        print_extent(out, field(launch, "grid"));
        fputs(", ", out);
        print_extent(out, field(launch, "block"));
        if (field_number(launch, "shared_bytes"))
            fprintf(out, ", %lld", field_number(launch, "shared_bytes"));
        fputs(">>>", out);
    }
    if (field_number(launch, "stream"))
        fprintf(out, " on stream %lld", field_number(launch, "stream"));
    else if (field(launch, "stream"))
        fputs(" on the default stream", out);
    if (field(launch, "device"))
        fprintf(out, ", device %lld", field_number(launch, "device"));
    if (field(launch, "launch"))
        fprintf(out, " (launch %s)", words_number(field_number(launch, "launch")).text);
    return words_need(fclose(out) == 0 ? text : NULL);
}

/* `label` may be NULL. It gets a line of its own if the two do not fit on one. */
static void print_launch(FILE *out, const char *label, const json_t *launch, const json_t *stack,
                         bool colour)
{
    char *text = launch_text(launch);
    if (!label) {
        prose_line(out, "  %s", text);
    } else if (strlen("  , ") + strlen(label) + strlen(text) <= WORDS_WIDTH) {
        prose_line(out, "  %s, %s", label, text);
    } else {
        prose_line(out, "  %s,", label);
        prose_line(out, "    %s", text);
    }
    free(text);

    const json_t *graph = field(launch, "graph");
    if (graph) {
        fprintf(out, "  as kernel node %lld of %lld in a graph, captured at\n",
                field_number(graph, "node"), field_number(graph, "nodes"));
        stack_print(out, field(graph, "capture_stack"), colour);
        fputs("  and replayed at\n", out);
    }
    stack_print(out, stack, colour);
}

static void print_culprit(FILE *out, const json_t *finding, bool colour)
{
    const json_t *stack = field(finding, "stack");
    const json_t *kernel = field(finding, "kernel");
    if (field(kernel, "launch")) {
        print_launch(out, NULL, kernel, stack, colour);
        return;
    }
    const json_t *candidates = field(finding, "candidates");
    size_t count = json_array_size(candidates);
    for (size_t i = 0; i < count && i < CANDIDATE_LIMIT; i++) {
        const json_t *candidate = json_array_get(candidates, i);
        char *name = names_shorten(field_or(candidate, "name", "a kernel"),
                                   WORDS_WIDTH - (int)strlen("  candidate 1: ,"));
        char *label = words_format("candidate %zu: %s", i + 1, name);
        print_launch(out, label, candidate, field(candidate, "stack"), colour);
        free(name);
        free(label);
    }
    if (count > CANDIDATE_LIMIT)
        fprintf(out, "  and %zu more, which --json lists\n", count - CANDIDATE_LIMIT);
    if (json_array_size(stack) && !field_is(finding, "kind", "leak")) {
        bool guilty = field_is(finding, "evidence", "copy") ||
                      field_is(finding, "evidence", "free") ||
                      field_is(finding, "evidence", "order");
        fputs(guilty ? "  called at\n" : "  noticed at\n", out);
        stack_print(out, stack, colour);
    }
}

static void print_other(FILE *out, const json_t *other, bool colour)
{
    const char *kernel = field_text(other, "kernel");
    char *name = names_shorten(kernel ? kernel : field_or(other, "api", "?"),
                               WORDS_WIDTH - (int)strlen("  the earlier write, by kernel , at"));
    prose_line(out, "  the earlier %s, by %s%s, at", field_or(other, "access", "access"),
               kernel ? "kernel " : "", name);
    free(name);
    stack_print(out, field(other, "stack"), colour);
}

static void print_allocation(FILE *out, const json_t *allocation, bool colour)
{
    const char *kind = field_or(allocation, "kind", "device");
    const char *name = field_text(allocation, "name");
    bool plain = strcmp(kind, "device") == 0 || strcmp(kind, "stream-ordered") == 0;
    words_print(out, "  %s%sbuffer", plain ? "" : kind, plain ? "" : " ");
    if (name)
        words_print(out, " \"%s\"", name);
    if (field_true(allocation, "inferred"))
        fputs(" (inferred)", out);
    fputs(" allocated at\n", out);
    stack_print(out, field(allocation, "stack"), colour);
    if (field(allocation, "free_stack")) {
        fputs(field_is(allocation, "state", "reset") ? "  freed with its context at\n"
                                                     : "  freed at\n",
              out);
        stack_print(out, field(allocation, "free_stack"), colour);
    }
}

static void print_process(FILE *out, const json_t *finding)
{
    size_t column =
        prose_print(out, 0, "  in process %lld (%s) on %s", field_number(finding, "pid"),
                    basename(field_or(finding, "program", "?")), field_or(finding, "host", "?"));
    if (field(finding, "rank"))
        column = prose_print(out, column, ", rank %lld", field_number(finding, "rank"));
    if (field_text(finding, "test"))
        prose_print(out, column, ", test %s", field_text(finding, "test"));
    fputc('\n', out);
}

static void print_sentences(FILE *out, const char *label, const json_t *sentences)
{
    size_t i;
    json_t *sentence;
    json_array_foreach (sentences, i, sentence) {
        if (json_is_string(sentence))
            prose_line(out, "  %s: %s", label, json_string_value(sentence));
    }
}

void render_finding(FILE *out, const json_t *finding, bool colour)
{
    char *title = finding_title(finding);
    fputs(colour ? RENDER_RED : "", out);
    prose_print(out, 0, "gpuguard: %s", title);
    fputs(colour ? RENDER_PLAIN "\n" : "\n", out);
    free(title);
    prose_line(out, "  %s", field_or(finding, "summary", "no details"));
    cause_print_subject(out, finding);
    print_diagram(out, finding);
    fputc('\n', out);

    const json_t *other = field(finding, "other");
    if (field(finding, "site"))
        print_site(out, "", field(finding, "site"), colour);
    if (field(other, "site"))
        print_site(out, field(other, "access") ? "the other write is " : "the other barrier is ",
                   field(other, "site"), colour);
    cause_print(out, finding, colour);
    if (field_text(finding, "operator"))
        words_line(out, "  in the operator %s", field_text(finding, "operator"));
    print_culprit(out, finding, colour);
    if (other && !field(other, "site"))
        print_other(out, other, colour);
    if (field(finding, "allocation") &&
        !field_is(field(finding, "allocation"), "kind", "device-heap"))
        print_allocation(out, field(finding, "allocation"), colour);
    arguments_print(out, finding, colour);
    print_process(out, finding);
    print_sentences(out, "hint", field(finding, "hints"));
    print_sentences(out, "note", field(finding, "notes"));
    if (field_text(finding, "saved_launch"))
        words_line(out, "  saved for gpuguard replay: %s", field_text(finding, "saved_launch"));
    if (field_text(finding, "dump"))
        words_line(out, "  GPU core dump: %s", field_text(finding, "dump"));
    fputc('\n', out);
}

void render_announcement(FILE *out, const json_t *finding, bool explaining, bool colour)
{
    char *title = finding_title(finding);
    fputs(colour ? RENDER_RED : "", out);
    prose_print(out, 0, "gpuguard: process %lld has %s (%s); %s", field_number(finding, "pid"),
                field_true(finding, "fatal") ? "faulted" : "an error", title,
                explaining ? "looking for the cause" : "waiting for its GPU core dump");
    fputs(colour ? RENDER_PLAIN "\n" : "\n", out);
    free(title);
}

void render_last_resort(FILE *out, const json_t *finding, const char *record)
{
    const json_t *frame = finding_user_frame(field(finding, "stack"));
    prose_line(out, "  %s", field_or(finding, "summary", "no details"));
    if (frame)
        stack_print_frame(out, frame);
    words_line(out, "  if no report follows, run gpuguard report on %.*s",
               (int)(basename(record) - record), record);
}

char *render_finding_text(const json_t *finding)
{
    char *text;
    size_t size;
    FILE *out = words_need(open_memstream(&text, &size));
    render_finding(out, finding, false);
    return words_need(fclose(out) == 0 ? text : NULL);
}
