/* Reads, matches and generates suppressions. */
#include "report/suppressions.h"

#include "common/options.h"
#include "common/syntax.h"
#include "diagnose/diagnose.h"
#include "report/finding.h"
#include "report/harmless.h"
#include "report/words.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool matches(const char *pattern, const char *text)
{
    return text && fnmatch(pattern, text, 0) == 0;
}

static bool matches_path(const char *pattern, const char *path)
{
    for (const char *tail = path; tail; tail = strchr(tail, '/')) {
        if (matches(pattern, tail) || (*tail == '/' && matches(pattern, ++tail)))
            return true;
    }
    return false;
}

/* "void scale<float>(float*)" also answers to "scale<float>" and to "scale". */
static bool matches_function(const char *pattern, const char *name)
{
    if (!name || matches(pattern, name))
        return name != NULL;
    char *copy = xstrdup(strncmp(name, "void ", 5) == 0 ? name + 5 : name);
    bool found = matches(pattern, copy);
    struct syntax_part last = syntax_last(copy);
    const char *ends[] = {last.parameters.start, last.arguments.start};
    for (size_t i = 0; i < COUNT_OF(ends) && !found; i++) {
        if (ends[i])
            copy[ends[i] - 1 - copy] = '\0';
        found = matches(pattern, copy);
    }
    free(copy);
    return found;
}

static bool matches_frame(const char *pattern, const json_t *frame)
{
    const char *file = field_text(frame, "file");
    if (matches_function(pattern, field_text(frame, "function")) || matches_path(pattern, file) ||
        matches_path(pattern, field_text(frame, "module")))
        return true;
    if (!file || !field(frame, "line"))
        return false;
    char *place = text_format("%s:%lld", file, field_number(frame, "line"));
    bool found = matches_path(pattern, place);
    free(place);
    return found;
}

static bool matches_frames(const char *pattern, const json_t *stack)
{
    size_t i;
    json_t *frame;
    json_array_foreach (stack, i, frame) {
        if (matches_frame(pattern, frame))
            return true;
    }
    return false;
}

static bool matches_launch(const char *pattern, const json_t *launch)
{
    return matches_function(pattern, field_text(launch, "name")) ||
           matches(pattern, field_text(launch, "mangled"));
}

static bool rule_kind(const char *pattern, const json_t *finding)
{
    return fnmatch(pattern, field_or(finding, "kind", ""), FNM_CASEFOLD) == 0;
}

static bool rule_access(const char *pattern, const json_t *finding)
{
    return strcasecmp(pattern, field_or(finding, "access", "")) == 0;
}

static bool rule_api(const char *pattern, const json_t *finding)
{
    return matches(pattern, field_text(finding, "api"));
}

/* With several candidates, the one that does not match may be the guilty one. */
static bool rule_kernel(const char *pattern, const json_t *finding)
{
    if (field_true(finding, "maybe_another_process"))
        return false;
    const json_t *candidates = field(finding, "candidates");
    size_t i;
    json_t *candidate;
    json_array_foreach (candidates, i, candidate) {
        if (!matches_launch(pattern, candidate))
            return false;
    }
    return json_array_size(candidates) || matches_launch(pattern, field(finding, "kernel"));
}

static bool rule_stack(const char *pattern, const json_t *finding)
{
    const json_t *site = finding_own_site(finding);
    const json_t *graph = field(field(finding, "kernel"), "graph");
    return matches_frames(pattern, field(finding, "stack")) || matches_frame(pattern, site) ||
           matches_frames(pattern, field(site, "stack")) ||
           matches_frames(pattern, field(graph, "capture_stack"));
}

static bool rule_allocation(const char *pattern, const json_t *finding)
{
    const json_t *allocation = field(finding, "allocation");
    return matches(pattern, field_text(allocation, "name")) ||
           matches_frames(pattern, field(allocation, "stack"));
}

/* Spelled as for --slack. Returns NULL, or what a size looks like. */
static const char *parse_size(const char *text, uint64_t *size)
{
    const struct option_info *option = options_find("slack", strlen("slack"));
    return option->parse(option, text, size);
}

static bool rule_within(const char *pattern, const json_t *finding)
{
    uint64_t size = 0;
    parse_size(pattern, &size);
    return field(finding, "reach") && (uint64_t)field_number(finding, "reach") <= size;
}

static const struct {
    const char *key;
    bool (*holds)(const char *pattern, const json_t *finding);
    bool repeatable;
} rules[] = {
    {"kind", rule_kind, false},     {"access", rule_access, false},
    {"kernel", rule_kernel, false}, {"api", rule_api, false},
    {"stack", rule_stack, true},    {"allocation", rule_allocation, true},
    {"within", rule_within, false},
};
enum { RULE_COUNT = sizeof rules / sizeof *rules };

/* An assert has no access, but gpuguard 0.1 generated entries that give it one. */
static bool covers(const json_t *entry, const json_t *finding)
{
    bool names_assert = false, access_differs = false;
    size_t i;
    json_t *rule;
    json_array_foreach (field(entry, "rules"), i, rule) {
        __auto_type holds = rules[field_number(rule, "rule")].holds;
        bool held = holds(field_text(rule, "pattern"), finding);
        if (!held && holds != rule_access)
            return false;
        access_differs |= !held;
        names_assert |= holds == rule_kind && field_is(rule, "pattern", "device-assert");
    }
    return !access_differs || names_assert;
}

json_t *suppressions_match(const json_t *entries, const json_t *finding)
{
    size_t i;
    json_t *entry;
    json_array_foreach (entries, i, entry) {
        if (covers(entry, finding))
            return entry;
    }
    return NULL;
}

/* Spaces include the no-break space that comes with text copied from a web page. */
static char *trim(char *text)
{
    while (isspace((unsigned char)*text) || strncmp(text, "\u00a0", 2) == 0)
        text += *text == '\xc2' ? 2 : 1;
    char *end = text + strlen(text);
    while (end > text &&
           (isspace((unsigned char)end[-1]) || (end - text > 1 && !strncmp(end - 2, "\u00a0", 2))))
        end -= end[-1] == '\xa0' ? 2 : 1;
    *end = '\0';
    return text;
}

/* A # inside a word is no comment: C++ lambdas are named {lambda(int)#1}. */
static char *strip_comment(char *line)
{
    for (char *hash = line; (hash = strchr(hash, '#')); hash++) {
        if (hash == line || isspace((unsigned char)hash[-1])) {
            *hash = '\0';
            break;
        }
    }
    return trim(line);
}

/* This and the parsers below return NULL, or what is wrong, to free. */
static char *check_kind(const char *pattern)
{
    char *choices = text_format("unknown kind '%.100s': expected *", pattern);
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        if (fnmatch(pattern, kind_table[kind].name, FNM_CASEFOLD) == 0) {
            free(choices);
            return NULL;
        }
        text_append(&choices, ", %s", kind_table[kind].name);
    }
    return choices;
}

static char *parse_rule(json_t *entry, char *line)
{
    char *equals = strchr(line, '=');
    if (!equals)
        return text_format("expected [a name] or key = pattern, not '%.100s'", line);
    *equals = '\0';
    const char *key = trim(line);
    const char *pattern = trim(equals + 1);
    int index = 0;
    while (index < RULE_COUNT && strcasecmp(key, rules[index].key) != 0)
        index++;
    if (index == RULE_COUNT)
        return text_format(
            "unknown key '%.100s': expected kind, access, kernel, api, stack, allocation or within",
            key);
    if (!entry)
        return text_format("'%s' needs a [name] line above it", key);
    if (!*pattern)
        return text_format("'%s' has no pattern", key);
    if (*pattern == '"' || *pattern == '\'')
        return text_format("write the pattern without quotes");
    if (rules[index].holds == rule_access && strcasecmp(pattern, "read") != 0 &&
        strcasecmp(pattern, "write") != 0)
        return text_format("unknown access '%.100s': expected read or write", pattern);
    const char *expected =
        rules[index].holds == rule_within ? parse_size(pattern, &(uint64_t){0}) : NULL;
    if (expected)
        return text_format("bad size '%.100s': expected %s", pattern, expected);

    size_t i;
    json_t *earlier;
    json_array_foreach (field(entry, "rules"), i, earlier) {
        if (!rules[index].repeatable && field_number(earlier, "rule") == index)
            return text_format("a second '%s' in one entry: start another with a [name]", key);
    }
    json_t *rule = json_pack("{si ss}", "rule", index, "pattern", pattern);
    if (json_array_append_new(field(entry, "rules"), rule) != 0)
        return text_format("the pattern is not UTF-8");
    return rules[index].holds == rule_kind ? check_kind(pattern) : NULL;
}

static char *parse_line(json_t *entries, char *line, const char *path, int number)
{
    size_t length = strlen(line);
    if (!length)
        return NULL;
    if (*line != '[')
        return parse_rule(json_array_get(entries, json_array_size(entries) - 1), line);
    if (line[length - 1] != ']')
        return text_format("the name has no closing ]");
    line[length - 1] = '\0';
    json_array_append_new(entries,
                          json_pack("{sososis[]si}", "name", diagnose_text(trim(line + 1)), "file",
                                    diagnose_text(path), "line", number, "rules", "count", 0));
    return NULL;
}

static char *parse(json_t *entries, char *text, const char *path, int *number)
{
    for (*number = 1; *text; ++*number) {
        if (strncmp(text, "\ufeff", 3) == 0)
            text += 3;
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (*end != '\0') + (strncmp(end, "\r\n", 2) == 0);
        *end = '\0';
        /* A name may hold a #, as in [bug #12]. */
        char *line = trim(text);
        char *bracket = *line == '[' ? strchr(line, ']') : NULL;
        strip_comment(bracket ? bracket : line);
        char *problem = parse_line(entries, line, path, *number);
        if (problem)
            return problem;
        text = next;
    }
    size_t i;
    json_t *entry;
    json_array_foreach (entries, i, entry) {
        *number = (int)field_number(entry, "line");
        if (!json_array_size(field(entry, "rules")))
            return text_format("this entry has no rules, so it would hide every finding");
    }
    return NULL;
}

static const char *read_file(const char *path, char *text)
{
    FILE *in = fopen(path, "re");
    if (!in)
        return strerror(errno);
    size_t size = fread(text, 1, SUPPRESSIONS_SIZE_LIMIT + 1, in);
    const char *problem = ferror(in) ? strerror(errno) : NULL;
    fclose(in);
    if (size > SUPPRESSIONS_SIZE_LIMIT)
        return "it is larger than 16 MiB";
    return memchr(text, '\0', size) ? "it holds NUL bytes; save it as UTF-8 text" : problem;
}

json_t *suppressions_read(const char *path, char **error)
{
    char *text = xcalloc(SUPPRESSIONS_SIZE_LIMIT + 2, 1);
    json_t *entries = json_array();
    const char *unreadable = read_file(path, text);
    int number = 0;
    char *problem = unreadable ? NULL : parse(entries, text, path, &number);
    free(text);
    if (!unreadable && !problem)
        return entries;
    *error = problem ? text_format("%s:%d: %s", path, number, problem)
                     : text_format("cannot read the suppressions in %s: %s", path, unreadable);
    free(problem);
    json_decref(entries);
    return NULL;
}

json_t *suppressions_add_defaults(json_t *entries)
{
    char text[] = HARMLESS_OVERRUNS;
    json_t *defaults = json_array(), *entry;
    free(parse(defaults, text, NULL, &(int){0}));
    size_t i;
    json_array_foreach (defaults, i, entry)
        json_object_set_new(entry, "line", json_integer(-field_number(entry, "line")));
    entries = entries ?: json_array();
    json_array_extend(entries, defaults);
    json_decref(defaults);
    return entries;
}

bool suppressions_is_unused(const json_t *entry)
{
    return field(entry, "file") && !field_number(entry, "count");
}

/* Prints a rule whose pattern matches `text`, and survives the reader and a terminal. */
static void generate_rule(FILE *out, const char *key, const char *text)
{
    if (!text || !*text)
        return;
    fprintf(out, "%s = ", key);
    for (const char *c = text; *c;) {
        size_t hidden = strncmp(c, "\u00a0", 2) == 0 ? 2 : words_unsafe(c);
        if (*c == ' ' && (c == text || !c[1]))
            hidden = 1;
        if (!hidden && strchr("*?[\\#\"'", *c))
            fputc('\\', out);
        if (!hidden)
            fputc(*c++, out);
        for (; hidden; hidden--, c++)
            fputc('?', out);
    }
    fputc('\n', out);
}

/* By function, not by line, so that the entry outlives edits. */
static void generate_frame(FILE *out, const char *key, const json_t *stack)
{
    const json_t *frame = finding_user_frame(stack);
    if (!frame)
        frame = json_array_get(stack, 0);
    const char *function = field_text(frame, "function");
    if (!function || strcmp(function, "<module>") == 0)
        function = basename(field_or(frame, "file", field_or(frame, "module", "")));
    generate_rule(out, key, function);
}

void suppressions_generate(FILE *out, const json_t *finding)
{
    char *title = finding_title(finding);
    for (char *c = title; (c = strpbrk(c, "[]"));)
        *c = *c == '[' ? '(' : ')';
    words_line(out, "[%s]", title);
    free(title);
    generate_rule(out, "kind", field_text(finding, "kind"));
    generate_rule(out, "access", field_text(finding, "access"));
    const char *kernel = field_text(field(finding, "kernel"), "name");
    generate_rule(out, kernel ? "kernel" : "api", kernel ? kernel : field_text(finding, "api"));
    generate_frame(out, "stack", field(finding, "stack"));
    if (!field_is(finding, "kind", "leak"))
        generate_frame(out, "allocation", field(field(finding, "allocation"), "stack"));
    fputc('\n', out);
}
