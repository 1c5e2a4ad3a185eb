/* Shortens a name by trying ever briefer forms of it until one fits. */
#include "report/names.h"

#include "report/functor.h"
#include "report/words.h"

#include <stdlib.h>
#include <string.h>

enum {
    ARGUMENT_LIMIT = 16, /* the most that are shown of a list that has to be cut */
    SHORT_TYPE = 16,     /* as long as __nv_bfloat16 and complex<double>, which are worth showing */
};

/* Which of the name's own template arguments are shown. */
enum choice {
    ALL_ARGUMENTS,
    TELLING_ARGUMENTS, /* functors without their wrappers, literals and short types */
    FUNCTOR_ONLY,
};

struct form {
    enum choice choice;
    int depth;    /* levels of template arguments that are shown */
    int count;    /* of TELLING_ARGUMENTS, before "..." stands for the others */
    bool scoped;  /* with its namespaces */
    bool lambdas; /* with "::lambda#2" after the function that holds one */
};

static void print_name(FILE *out, struct slice name, struct form form);

static void print_slice(FILE *out, struct slice slice)
{
    fwrite(slice.start, 1, slice_length(slice), out);
}

static char *spell(struct slice name, struct form form)
{
    char *text;
    size_t size;
    FILE *out = words_need(open_memstream(&text, &size));
    print_name(out, name, form);
    return words_need(fclose(out) == 0 ? text : NULL);
}

static struct form argument_form(struct form outer)
{
    return (struct form){.depth = outer.depth - 1, .lambdas = outer.lambdas};
}

/* To free. NULL for an argument that says too little for its length. */
static char *spell_if_telling(struct slice argument, struct form form)
{
    struct slice functor = functor_in(argument);
    char *text = spell(functor.start ? functor : argument, form);
    if (functor.start || (strlen(text) <= SHORT_TYPE && !strcasestr(text, "policy")))
        return text;
    free(text);
    return NULL;
}

static void print_arguments(FILE *out, struct slice arguments, struct form form)
{
    struct slice argument;
    bool after_gap = false;
    fputc('<', out);
    for (int i = 0; syntax_next(&arguments, ",", &argument); i++) {
        char *text = NULL;
        if (form.choice == ALL_ARGUMENTS)
            text = spell(argument, argument_form(form));
        else if (i < form.count)
            text = spell_if_telling(argument, argument_form(form));
        if (text || !after_gap)
            fprintf(out, "%s%s", i ? ", " : "", text ? text : "...");
        after_gap = !text;
        free(text);
    }
    fputc('>', out);
}

/* Namespaces that nobody writes, or that every name of a library has. */
static bool is_noise(struct slice scope)
{
    static const char *const prefixes[] = {
        "(anonymous namespace)", "_GLOBAL__N_", "CUB_", "THRUST_", "__cxx11", "__4", NULL};
    return slice_starts_with_any(scope, prefixes) ||
           (slice_length(scope) == sizeof "detail" - 1 && slice_starts_with(scope, "detail"));
}

/* Where the name proper begins: at its first template or function, or at an operator's class. */
static const char *skip_scopes(struct slice name)
{
    const char *start = name.start;
    struct slice text;
    while (syntax_next(&name, "::", &text)) {
        struct syntax_part part = syntax_part(text);
        if (slice_starts_with(text, "operator()") || slice_starts_with(text, "{lambda"))
            break;
        start = text.start;
        if (part.arguments.start || part.parameters.start)
            break;
    }
    return start;
}

static void print_lambda(FILE *out, struct slice word)
{
    const char *number = memrchr(word.start, '#', slice_length(word));
    fputs("lambda", out);
    if (number && word.end[-1] == '}')
        print_slice(out, (struct slice){number, word.end - 1});
}

static void print_functor(FILE *out, struct slice functor, struct form form)
{
    if (!functor.start)
        return;
    fputc('<', out);
    print_name(out, functor, argument_form(form));
    fputc('>', out);
}

static void print_part(FILE *out, struct slice text, struct form form)
{
    struct syntax_part part = syntax_part(text);
    /* An enumerator is spelled as a cast, as in (cub::SortOrder)0. */
    const char *cast = slice_starts_with(part.word, "(")
                           ? memrchr(part.word.start, ')', slice_length(part.word))
                           : NULL;
    print_slice(out, cast && cast + 1 < part.word.end ? (struct slice){cast + 1, part.word.end}
                                                      : part.word);
    if (form.choice == FUNCTOR_ONLY)
        print_functor(out, functor_among_arguments(text), form);
    else if (part.arguments.start && form.depth)
        print_arguments(out, part.arguments, form);
    if (!part.parameters.start)
        print_slice(out, part.rest);
}

/* A lambda goes by the function that holds it, and of nested ones only the outermost counts. */
static void print_name(FILE *out, struct slice name, struct form form)
{
    const char *proper = skip_scopes(name), *separator = "";
    struct slice parts = name, text;
    while (syntax_next(&parts, "::", &text)) {
        struct syntax_part part = syntax_part(text);
        if (text.start < proper && (!form.scoped || is_noise(text)))
            continue;
        if (slice_starts_with(text, "{lambda")) {
            if (form.lambdas || !*separator) {
                fputs(separator, out);
                print_lambda(out, part.word);
            }
            break;
        }
        if (slice_starts_with(text, "operator()") && slice_starts_with(parts, "{lambda") &&
            (!part.arguments.start || !form.depth))
            continue;
        fputs(separator, out);
        print_part(out, text, form);
        separator = "::";
    }
}

/* Frees a `text` that is too long, and returns NULL for it. */
static char *if_fits(char *text, size_t width)
{
    if (strlen(text) <= width)
        return text;
    free(text);
    return NULL;
}

static char *try_form(struct slice name, struct form form, size_t width)
{
    form.scoped = true;
    char *text = if_fits(spell(name, form), width);
    form.scoped = false;
    return text ? text : if_fits(spell(name, form), width);
}

static char *without_parameters(const char *name)
{
    struct syntax_part last = syntax_last(name);
    return last.parameters.start ? xstrndup(name, last.rest.start - name) : xstrdup(name);
}

/* The first form that fits, or else the briefest. */
static char *abbreviate(struct slice name, size_t width)
{
    static const struct form with_functor[] = {
        {.choice = FUNCTOR_ONLY, .depth = FUNCTOR_DEPTH_LIMIT, .lambdas = true},
        {.choice = FUNCTOR_ONLY, .depth = 1, .lambdas = true},
    };
    struct form form = {.choice = ALL_ARGUMENTS, .depth = FUNCTOR_DEPTH_LIMIT, .lambdas = true};
    char *text = if_fits(without_parameters(name.start), width);
    if (!text)
        text = try_form(name, form, width);
    form.choice = TELLING_ARGUMENTS;
    form.count = ARGUMENT_LIMIT;
    if (!text)
        text = try_form(name, form, width);

    if (functor_among_arguments(name).start) {
        for (size_t i = 0; !text && i < sizeof with_functor / sizeof *with_functor; i++)
            text = try_form(name, with_functor[i], width);
        return text ? text : spell(name, (struct form){.choice = FUNCTOR_ONLY, .depth = 1});
    }
    while (!text && form.count--)
        text = if_fits(spell(name, form), width);
    return text ? text : spell(name, (struct form){.lambdas = true});
}

static bool continues_character(char c)
{
    return ((unsigned char)c & 0xc0) == 0x80;
}

/* Generated names often differ only at their ends, so the middle goes. */
static void cut_middle(char *text, size_t width)
{
    size_t length = strlen(text);
    if (length <= width)
        return;
    char *tail = text + length - width / 3, *gap = text + width - width / 3 - strlen("...");
    while (gap > text && continues_character(*gap))
        gap--;
    while (continues_character(*tail))
        tail++;
    memmove(mempcpy(gap, "...", strlen("...")), tail, strlen(tail) + 1);
}

char *names_shorten(const char *name, int width)
{
    size_t room = width > NAMES_LEAST_WIDTH ? width : NAMES_LEAST_WIDTH, length = strlen(name);
    struct slice whole = {name, name + length};
    char *text = length > room && syntax_is_balanced(whole) ? abbreviate(whole, room) : NULL;
    if (!text || !*text) {
        free(text);
        text = xstrdup(name);
    }
    cut_middle(text, room);
    return text;
}
