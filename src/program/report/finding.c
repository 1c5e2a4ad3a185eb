/* What every renderer asks of a finding. */
#include "report/finding.h"

#include "report/names.h"
#include "report/words.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

json_t *field(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

const char *field_text(const json_t *object, const char *key)
{
    return json_string_value(field(object, key));
}

const char *field_or(const json_t *object, const char *key, const char *fallback)
{
    const char *text = field_text(object, key);
    return text ? text : fallback;
}

json_int_t field_number(const json_t *object, const char *key)
{
    return json_integer_value(field(object, key));
}

bool field_true(const json_t *object, const char *key)
{
    const json_t *value = field(object, key);
    return json_is_true(value);
}

bool field_is(const json_t *object, const char *key, const char *text)
{
    return strcmp(field_or(object, key, ""), text) == 0;
}

void field_add(json_t *object, const char *key, json_int_t amount)
{
    json_int_t sum;
    if (amount < 0 || __builtin_add_overflow(field_number(object, key), amount, &sum))
        sum = LLONG_MAX;
    json_object_set_new(object, key, json_integer(sum));
}

const struct finding_kind finding_kinds[] = {
    {"out-of-bounds", "An access outside a buffer"},
    {"use-after-free", "An access to a freed buffer"},
    {"double-free", "A second free of a buffer"},
    {"invalid-free", "A free of something that is not the start of a buffer"},
    {"null-pointer", "An access through a null pointer"},
    {"host-pointer", "A device access to ordinary host memory"},
    {"wrong-device", "An access to another device's buffer without peer access"},
    {"wild-pointer", "An access to an address that belongs to no buffer"},
    {"misaligned", "An access that is not aligned to its size"},
    {"shared-out-of-bounds", "An access outside a block's shared memory"},
    {"local-out-of-bounds", "An access outside a thread's local memory"},
    {"stack-overflow", "A device thread ran out of stack"},
    {"device-assert", "An assertion failed in device code"},
    {"leak", "A buffer that was never freed"},
    {"uninitialized", "A read of memory that nothing has written"},
    {"stream-race", "Two streams use the same bytes with no order between them"},
    {"data-race", "A kernel's plain access to bytes that are being written"},
    {"barrier-misuse", "A warp mask that lacks its thread, or a block at different barriers"},
    {"kernel-fault", "A kernel died, and the evidence says no more"},
    {NULL, NULL},
};

/* `taken` is the length of the headline so far. */
static char *title_place(const json_t *finding, size_t taken)
{
    const char *kernel = field_text(field(finding, "kernel"), "name");
    size_t candidates = json_array_size(field(finding, "candidates"));
    const char *api = field_text(finding, "api");
    if (field_true(finding, "maybe_another_process"))
        return words_format(" by another process%s", candidates ? ", or by a launch below" : "");
    if (!kernel && candidates)
        return words_format(" in one of %zu launches", candidates);
    if (!kernel)
        return words_format("%s%s", api ? " in " : "", api ? api : "");
    char *name = names_shorten(kernel, WORDS_WIDTH - (int)(taken + strlen(" in kernel ")));
    char *place = words_format(" in kernel %s", name);
    free(name);
    return place;
}

char *finding_title(const json_t *finding)
{
    /* Neither is an access that went to the wrong place, whichever instruction it stopped at. */
    bool plain =
        field_is(finding, "kind", "device-assert") || field_is(finding, "kind", "stack-overflow");
    const char *access = plain ? NULL : field_text(finding, "access");
    char *what = words_format("%s%s%s", field_or(finding, "kind", "error"), access ? " " : "",
                              access ? access : "");
    char *where = title_place(finding, strlen("gpuguard: ") + strlen(what));
    char *title = words_format("%s%s", what, where);
    free(what);
    free(where);
    return title;
}

char *finding_sentence(const json_t *finding)
{
    char *title = finding_title(finding);
    char *sentence = words_format("%s: %s", title, field_or(finding, "summary", "no details"));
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

static void put_field(FILE *out, const json_t *object, const char *key)
{
    const json_t *value = field(object, key);
    if (json_is_integer(value))
        fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_string(value))
        fputs(json_string_value(value), out);
    fputc('\n', out);
}

/* Leaves out directories, which differ between nodes and for code compiled at run time. */
static void put_place(FILE *out, const json_t *place)
{
    put_field(out, place, "function");
    fputs(basename(field_or(place, "file", field_or(place, "module", ""))), out);
    put_field(out, place, field(place, "line") ? "line" : "offset");
}

/* A framework's own frames vary with its caches and workers, so they count only when alone. */
static void put_stack(FILE *out, const json_t *stack)
{
    bool has_user = finding_user_frame(stack);
    size_t i;
    json_t *frame;
    json_array_foreach (stack, i, frame) {
        if (!has_user || !field_true(frame, "framework"))
            put_place(out, frame);
    }
    fputc('\f', out);
}

char *finding_identity(const json_t *finding)
{
    char *text;
    size_t size;
    FILE *out = words_need(open_memstream(&text, &size));
    static const char *const keys[] = {"kind", "access", "side", "api", "evidence"};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        put_field(out, finding, keys[i]);

    const json_t *kernel = field(finding, "kernel");
    put_field(out, kernel, "name");
    put_field(out, field(kernel, "graph"), "node");
    put_stack(out, field(field(kernel, "graph"), "capture_stack"));
    put_place(out, finding_own_site(finding));
    put_stack(out, field(finding, "stack"));

    if (field(finding, "other"))
        put_stack(out, field(field(finding, "other"), "stack"));

    const json_t *allocation = field(finding, "allocation");
    put_field(out, allocation, "name");
    put_field(out, allocation, "argument");
    put_stack(out, field(allocation, "stack"));
    put_stack(out, field(allocation, "free_stack"));

    size_t i;
    json_t *candidate;
    json_array_foreach (field(finding, "candidates"), i, candidate)
        put_field(out, candidate, "name");
    return words_need(fclose(out) == 0 ? text : NULL);
}
