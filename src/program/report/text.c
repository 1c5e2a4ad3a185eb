/* Renders one finding for a person to read. */
#include "report/render.h"

#include "common/record.h"
#include "common/syntax.h"
#include "report/arguments.h"
#include "report/cause.h"
#include "report/finding.h"
#include "report/names.h"
#include "report/prose.h"
#include "report/stack.h"

#include <stdlib.h>
#include <string.h>

enum {
    CANDIDATE_LIMIT = 4,
    THREAD_WIDTH = 50, /* kept for the offset, block and thread after a device function's name */
};

static json_int_t axis(const json_t *triple, size_t index)
{
    return json_integer_value(json_array_get(triple, index));
}

/* With `brief`, just the first number if the others are 1. */
static void say_triple(char **text, const char *before, const json_t *triple, bool brief)
{
    if (brief && axis(triple, 1) == 1 && axis(triple, 2) == 1)
        text_append(text, "%s%lld", before, axis(triple, 0));
    else
        text_append(text, "%s(%lld,%lld,%lld)", before, axis(triple, 0), axis(triple, 1),
                    axis(triple, 2));
}

static void print_thread(FILE *out, const char *lead, const json_t *site)
{
    const char *file = field_text(site, "file");
    char *function = names_shorten(field_or(site, "function", "the kernel"),
                                   WORDS_WIDTH - THREAD_WIDTH - (int)strlen(lead));
    char *text = file && field(site, "line") ? text_format("at %s:%lld", finding_short_path(file),
                                                           field_number(site, "line"))
                 : field(site, "offset")
                     ? text_format("at %s+0x%llx", function, field_number(site, "offset"))
                     : text_format("in %s", function);
    if (field(site, "block"))
        say_triple(&text, ", block ", field(site, "block"), false);
    if (field(site, "thread"))
        say_triple(&text, ", thread ", field(site, "thread"), false);
    words_line(out, "  %s%s%s", lead, text, field(site, "thread") ? "" : ", thread unknown");
    free(function);
    free(text);
}

/* Calls inside a header or a library tell nothing that the line does not. */
static bool has_own_callers(const json_t *site)
{
    size_t i, own = 0;
    json_t *frame;
    json_array_foreach (field(site, "stack"), i, frame)
        own += !field_true(frame, "framework");
    return own > 1;
}

static void print_site(FILE *out, const char *lead, const json_t *site)
{
    print_thread(out, lead, site);
    if (field_text(site, "source")) {
        char *source = xstrdup(field_text(site, "source"));
        for (char *tab = source; (tab = strchr(tab, '\t'));)
            *tab = ' ';
        words_line(out, "     %lld | %s", field_number(site, "line"), source);
        free(source);
    }
    if (has_own_callers(site)) {
        fputs("  device call stack\n", out);
        stack_print(out, field(site, "stack"), STACK_SIDE, NULL);
    }
}

static void print_rerun(FILE *out, const json_t *finding, const json_t *rerun)
{
    char *text = xstrdup("found by running the launch again on copies");
    if (!field_is(finding, "kind", field_or(rerun, "kind", "")))
        text_append(&text, ", as %s", field_or(rerun, "kind", "an error"));
    if (field(rerun, "offset"))
        text_append(&text, ": %s at offset %s", BYTES(field_number(rerun, "size")),
                    NUMBER(field_number(rerun, "offset")));
    prose_line(out, "    %s", text);
    free(text);
}

/* "launched as blur<<<2, 128>>>(in=x, n=7) on stream 7". `finding` is NULL for a candidate. */
static void say_launch(char **text, const json_t *launch, const json_t *finding)
{
    char *list = arguments_list(finding);
    struct slice name = syntax_last(*list ? field_or(launch, "name", "") : "").word;
    text_append(text, "launched");
    if (field(launch, "grid")) {
        text_append(text, " as %.*s", slice_length(name), name.start);
        say_triple(text, "<<<", field(launch, "grid"), true);
        say_triple(text, ", ", field(launch, "block"), true);
        if (field_number(launch, "shared_bytes"))
            text_append(text, ", %lld", field_number(launch, "shared_bytes"));
        text_append(text, ">>>%s", list);
    }
    free(list);
    if (field_text(finding, "operator"))
        text_append(text, " by the operator %s", field_text(finding, "operator"));
    if (field_number(launch, "stream"))
        text_append(text, " on stream %lld", field_number(launch, "stream"));
    if (field_number(launch, "device"))
        text_append(text, " on device %lld", field_number(launch, "device"));
    if (field(launch, "launch"))
        text_append(text, " (launch %s)", NUMBER(field_number(launch, "launch")));
    const json_t *graph = field(launch, "graph");
    if (graph)
        text_append(text, ", kernel node %lld of %lld in a graph, captured at",
                    field_number(graph, "node"), field_number(graph, "nodes"));
}

static void print_launch(FILE *out, const json_t *finding)
{
    const json_t *launch = field(finding, "kernel"), *graph = field(launch, "graph");
    char *text = NULL;
    say_launch(&text, launch, finding);
    prose_line(out, "  %s", text);
    free(text);
    if (graph) {
        stack_print(out, field(graph, "capture_stack"), STACK_MAIN, NULL);
        fputs("  and replayed at\n", out);
    }
    stack_print(out, field(finding, "stack"), graph ? STACK_SIDE : STACK_MAIN, NULL);
}

static void print_candidates(FILE *out, const json_t *candidates)
{
    size_t count = json_array_size(candidates);
    for (size_t i = 0; i < count && i < CANDIDATE_LIMIT; i++) {
        const json_t *launch = json_array_get(candidates, i);
        char *text = names_shorten(field_or(launch, "name", "a kernel"), WORDS_WIDTH / 2);
        text_append(&text, ", ");
        say_launch(&text, launch, NULL);
        prose_line(out, "  candidate %zu: %s", i + 1, text);
        free(text);
        stack_print(out, field(field(launch, "graph"), "capture_stack") ?: field(launch, "stack"),
                    STACK_LEAD, NULL);
    }
    if (count > CANDIDATE_LIMIT)
        fprintf(out, "  and %zu more, which --json lists\n", count - CANDIDATE_LIMIT);
}

static void print_culprit(FILE *out, const json_t *finding)
{
    const json_t *stack = field(finding, "stack");
    if (field(field(finding, "kernel"), "stream")) {
        print_launch(out, finding);
        return;
    }
    print_candidates(out, field(finding, "candidates"));
    if (!json_array_size(stack) || field_is(finding, "kind", "leak"))
        return;
    bool guilty = field_is(finding, "evidence", "copy") || field_is(finding, "evidence", "free") ||
                  field_is(finding, "evidence", "order");
    if (field_text(finding, "operator"))
        words_line(out, "  in the operator %s", field_text(finding, "operator"));
    fputs(guilty ? "  called at\n" : "  noticed at\n", out);
    stack_print(out, stack, guilty ? STACK_MAIN : STACK_SIDE, NULL);
}

static void print_further_stacks(FILE *out, const json_t *finding)
{
    static const char *const stacks[][2] = {
        {"descriptor_stack", "through a tensor descriptor that reaches past the buffer, made at"},
        {"mark_stack", "marked as freed at"},
        {"replay_stack", "overwritten by the replay at"},
        {"temporary_stack", "whose graph has a temporary there, made at"},
    };
    for (size_t i = 0; i < COUNT_OF(stacks); i++) {
        if (!json_array_size(field(finding, stacks[i][0])))
            continue;
        fprintf(out, "  %s\n", stacks[i][1]);
        stack_print(out, field(finding, stacks[i][0]), STACK_SIDE, finding);
    }
}

static void print_trail(FILE *out, const json_t *finding)
{
    static const char *const leads[][2] = {
        {"infinity", "it was given an infinity, made by"},
        {"unwritten", "it was given memory that nothing had written, allocated"},
        {"rest", "the rest was last written by"},
        {"brought", "put there by"},
        {"carried", "carried on by"},
        {"arrived", "taken to the host by"},
    };
    size_t i;
    json_t *step;
    json_array_foreach (field(finding, "trail"), i, step) {
        size_t role = 0;
        while (role + 1 < COUNT_OF(leads) && !field_is(step, "role", leads[role][0]))
            role++;
        const char *kernel = field_text(step, "kernel"), *called = field_text(step, "operator");
        char *name = names_shorten(kernel ?: field_or(step, "api", ""), WORDS_WIDTH / 2);
        if (field_number(step, "skipped"))
            words_line(out, "  and by %s more", NUMBER(field_number(step, "skipped")));
        prose_line(out, "  %s %s%s%s%s%sat", leads[role][1], kernel ? "kernel " : "", name,
                   called ? " in " : "", called ?: "", *name ? ", " : "");
        free(name);
        stack_print(out, field(step, "stack"), STACK_LEAD, NULL);
    }
}

static void print_other(FILE *out, const json_t *finding, const json_t *other)
{
    const char *kernel = field_text(other, "kernel");
    char *name = names_shorten(kernel ? kernel : field_or(other, "api", "?"),
                               WORDS_WIDTH - (int)strlen("  the earlier write, by kernel , at"));
    const char *access = field_or(other, "access", "access");
    if (field_is(other, "api", RECORD_HOST))
        prose_line(out, "  the host's %s, at", access);
    else
        prose_line(out, "  the earlier %s, by %s%s, at", access, kernel ? "kernel " : "", name);
    free(name);
    stack_print(out, field(other, "stack"), STACK_SIDE, finding);
}

static void print_allocation(FILE *out, const json_t *finding, const json_t *allocation)
{
    /* A leak has no other stack. */
    size_t frames = field_is(finding, "kind", "leak") ? STACK_MAIN : STACK_SIDE;
    finding = frames == STACK_MAIN ? NULL : finding;
    const char *kind = field_or(allocation, "kind", "device");
    const char *name = field_text(allocation, "name");
    bool plain = strcmp(kind, "device") == 0 || strcmp(kind, "stream-ordered") == 0;
    words_print(out, "  %s%sbuffer", plain ? "" : kind, plain ? "" : " ");
    if (name)
        words_print(out, " \"%s\"", name);
    if (field_true(allocation, "inferred"))
        fputs(" (inferred)", out);
    fputs(" allocated at\n", out);
    stack_print(out, field(allocation, "stack"), frames, finding);
    if (field(allocation, "free_stack")) {
        fputs(field_is(allocation, "state", "reset") ? "  freed with its context at\n"
                                                     : "  freed at\n",
              out);
        stack_print(out, field(allocation, "free_stack"), frames, finding);
    }
}

static void print_process(FILE *out, const json_t *finding)
{
    char *text =
        text_format("%lld (%s) on %s", field_number(finding, "pid"),
                    basename(field_or(finding, "program", "?")), field_or(finding, "host", "?"));
    if (field(finding, "rank"))
        text_append(&text, ", rank %lld", field_number(finding, "rank"));
    if (field_text(finding, "test"))
        text_append(&text, ", test %s", field_text(finding, "test"));
    prose_line(out, "  in process %s", text);
    free(text);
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
    prose_headline(out, colour ? RENDER_RED : NULL, "gpuguard: %s", title);
    free(title);
    prose_line(out, "  %s", field_or(finding, "summary", "no details"));
    cause_print(out, finding);
    print_sentences(out, "hint", field(finding, "hints"));
    fputc('\n', out);

    const json_t *other = field(finding, "other"), *allocation = field(finding, "allocation");
    if (field(finding, "site"))
        print_site(out, "", field(finding, "site"));
    if (field(finding, "rerun"))
        print_rerun(out, finding, field(finding, "rerun"));
    if (field(other, "site"))
        print_site(out, field(other, "access") ? "the other write is " : "the other barrier is ",
                   field(other, "site"));
    print_culprit(out, finding);
    print_further_stacks(out, finding);
    print_trail(out, finding);
    if (other && !field(other, "site"))
        print_other(out, finding, other);
    if (allocation && !field_is(allocation, "kind", "device-heap") &&
        !field_is(allocation, "kind", "variable"))
        print_allocation(out, finding, allocation);
    arguments_print(out, finding);
    print_process(out, finding);
    print_sentences(out, "note", field(finding, "notes"));
    if (field_text(finding, "saved_launch"))
        words_line(out, "  saved for gpuguard replay: %s", field_text(finding, "saved_launch"));
    if (field_text(finding, "dump"))
        words_line(out, "  GPU core dump: %s", field_text(finding, "dump"));
    fputc('\n', out);
}

/* The explanation can take seconds, so what a checked copy or a dump has told is said now. */
void render_announcement(FILE *out, const json_t *finding, bool explaining, const char *record,
                         bool colour)
{
    char *title = finding_title(finding);
    prose_headline(out, colour ? RENDER_RED : NULL, "gpuguard: process %lld has %s (%s); %s",
                   field_number(finding, "pid"),
                   field_true(finding, "fatal") ? "faulted" : "an error", title,
                   explaining ? "looking for the cause" : "waiting for its GPU core dump");
    free(title);
    if (record || field(finding, "site"))
        prose_line(out, "  %s", field_or(finding, "summary", "no details"));
    if (field(finding, "site"))
        print_thread(out, "", field(finding, "site"));
    else if (record && finding_user_frame(field(finding, "stack")))
        stack_print(out, field(finding, "stack"), STACK_LEAD, NULL);
    if (record)
        words_line(out, "  if no report follows, run gpuguard report %.*s",
                   (int)(basename(record) - record), record);
}

void render_running(FILE *out, const json_t *running, bool colour)
{
    const char *kernel = field_text(field(running, "kernel"), "name");
    char *name =
        kernel ? names_shorten(kernel, WORDS_WIDTH / 2)
               : text_format("one of %zu launches", json_array_size(field(running, "candidates")));
    prose_headline(out, colour ? RENDER_RED : NULL, "gpuguard: %s%s has not finished after %.1f s",
                   kernel ? "kernel " : "", name, json_number_value(field(running, "seconds")));
    free(name);
    print_culprit(out, running);
    print_process(out, running);
    fputc('\n', out);
}

char *render_finding_text(const json_t *finding)
{
    char *text;
    size_t size;
    FILE *out = words_need(open_memstream(&text, &size));
    render_finding(out, finding, false);
    return words_need(fclose(out) == 0 ? text : NULL);
}
