/* What every renderer asks of a finding. */
#include "report/finding.h"

#include "report/names.h"
#include "report/words.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool finding_has_trait(const json_t *finding, enum kind_trait trait)
{
    return kind_table[kind_named(field_or(finding, "kind", ""))].traits & trait;
}

/* `taken` is the length of the headline so far. */
static char *title_place(const json_t *finding, size_t taken)
{
    const char *kernel = field_text(field(finding, "kernel"), "name");
    size_t candidates = json_array_size(field(finding, "candidates"));
    const char *api = field_text(finding, "api");
    if (field_true(finding, "maybe_another_process"))
        return text_format(" by another process%s", candidates ? ", or by a launch below" : "");
    if (!kernel && candidates)
        return text_format(" in one of %zu launches", candidates);
    if (!kernel)
        return text_format("%s%s", api ? " in " : "", api ? api : "");
    char *name = names_shorten(kernel, WORDS_WIDTH - (int)(taken + strlen(" in kernel ")));
    char *place = text_format(" in kernel %s", name);
    free(name);
    return place;
}

char *finding_title(const json_t *finding)
{
    const char *access =
        finding_has_trait(finding, KIND_NO_PLACE) || field_is(finding, "kind", "nan")
            ? NULL
            : field_text(finding, "access");
    char *what = text_format("%s%s%s", field_or(finding, "kind", "error"), access ? " " : "",
                             access ? access : "");
    char *where = title_place(finding, strlen("gpuguard: ") + strlen(what));
    char *title = text_format("%s%s", what, where);
    free(what);
    free(where);
    return title;
}

char *finding_sentence(const json_t *finding)
{
    char *title = finding_title(finding);
    char *sentence = text_format("%s: %s", title, field_or(finding, "summary", "no details"));
    free(title);
    return sentence;
}

static bool has_line(const json_t *place)
{
    return *field_or(place, "file", "") && field_number(place, "line") > 0;
}

json_t *finding_user_frame(const json_t *stack)
{
    size_t i;
    json_t *frame;
    json_array_foreach (stack, i, frame) {
        if (!field_true(frame, "framework") && has_line(frame))
            return frame;
    }
    return NULL;
}

const char *finding_checkout_path(const char *path)
{
    if (*path != '/')
        return strncmp(path, "./", 2) == 0 ? path + 2 : path;
    char directory[PATH_MAX];
    const char *root = getenv("GITHUB_WORKSPACE");
    if (!root || !*root)
        root = getenv("CI_PROJECT_DIR");
    if (!root || !*root)
        root = getcwd(directory, sizeof directory);
    size_t length = root ? strlen(root) : 0;
    while (length && root[length - 1] == '/')
        length--;
    return length && strncmp(path, root, length) == 0 && path[length] == '/' ? path + length + 1
                                                                             : NULL;
}

const char *finding_short_path(const char *path)
{
    const char *inside = finding_checkout_path(path);
    return inside ? inside : path;
}

json_t *finding_own_site(const json_t *finding)
{
    return field(finding, "rerun") ? NULL : field(finding, "site");
}

json_t *finding_place(const json_t *finding)
{
    json_t *places[] = {
        field(finding, "site"),
        finding_user_frame(field(finding, "stack")),
        finding_user_frame(field(field(finding, "allocation"), "stack")),
    };
    json_t *outside = NULL;
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        if (!has_line(places[i]))
            continue;
        /* A kernel compiled from a string has a relative name that is no file anywhere. */
        const char *file = field_text(places[i], "file");
        if (finding_checkout_path(file) && (*file == '/' || access(file, F_OK) == 0))
            return places[i];
        if (!outside)
            outside = places[i];
    }
    return outside;
}

static void put_field(char **text, const json_t *object, const char *key)
{
    if (json_is_integer(json_object_get(object, key)))
        text_append(text, "%lld\n", field_number(object, key));
    else
        text_append(text, "%s\n", field_or(object, key, ""));
}

/* Leaves out directories, which differ between nodes and for code compiled at run time. */
static void put_line(char **text, const json_t *place)
{
    text_append(text, "%s", basename(field_or(place, "file", field_or(place, "module", ""))));
    put_field(text, place, field(place, "line") ? "line" : "offset");
}

static void put_place(char **text, const json_t *place)
{
    put_field(text, place, "function");
    put_line(text, place);
}

/* A framework's own frames vary with its caches and workers, so they count only when alone. */
static void put_stack(char **text, const json_t *stack)
{
    bool has_user = finding_user_frame(stack);
    size_t i;
    json_t *frame;
    json_array_foreach (stack, i, frame) {
        if (!has_user || !field_true(frame, "framework"))
            put_place(text, frame);
    }
    text_append(text, "\f");
}

static void put_caller(char **text, const json_t *finding, const json_t *site)
{
    const json_t *graph = field(field(finding, "kernel"), "graph");
    put_field(text, graph, "node");
    put_stack(text, field(graph, "capture_stack"));
    put_place(text, site);
    put_stack(text, field(finding, "stack"));
}

char *finding_caller(const json_t *finding)
{
    char *text = NULL;
    put_caller(&text, finding, NULL);
    return text;
}

char *finding_identity(const json_t *finding)
{
    static const char *const keys[] = {"kind", "access", "side", "api", "evidence"};
    char *text = NULL;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        put_field(&text, finding, keys[i]);
    put_field(&text, field(finding, "kernel"), "name");
    put_caller(&text, finding, finding_own_site(finding));
    if (field(finding, "other"))
        put_stack(&text, field(field(finding, "other"), "stack"));

    const json_t *allocation = field(finding, "allocation");
    put_field(&text, allocation, "name");
    put_field(&text, allocation, "argument");
    put_stack(&text, field(allocation, "stack"));
    put_stack(&text, field(allocation, "free_stack"));

    size_t i;
    json_t *candidate;
    json_array_foreach (field(finding, "candidates"), i, candidate)
        put_field(&text, candidate, "name");
    return text;
}

/* A leak is a sum for one whole stack, and where there are candidates no line is known to be bad.
 */
char *finding_source(const json_t *finding)
{
    const json_t *site = field(finding, "site"),
                 *frame = finding_user_frame(field(finding, "stack"));
    bool has_instruction = field(site, "function") && field(site, "offset");
    if (!has_line(site) && !has_instruction &&
        (!frame || field_is(finding, "kind", "leak") ||
         json_array_size(field(finding, "candidates"))))
        return finding_identity(finding);
    char *text = NULL;
    put_field(&text, finding, "kind");
    if (has_line(site)) {
        put_line(&text, site);
        put_field(&text, site, "source");
    } else if (has_instruction) {
        put_place(&text, site);
    } else {
        put_field(&text, field(finding, "kernel"), "name");
        put_place(&text, frame);
    }
    return text;
}
