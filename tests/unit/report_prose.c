/* Sentences are wrapped on a terminal, and nowhere else. */
#include "report/prose.h"
#include "report_testing.h"

#include <pty.h>
#include <unistd.h>

#define HINT "  hint: A canary shows the bytes but not the instruction. Run with --thorough."

static void expect_on_terminal(unsigned short columns, const char *text, const char *expected)
{
    int ours, theirs;
    struct termios raw = {0};
    cfmakeraw(&raw);
    assert_int_equal(openpty(&ours, &theirs, NULL, &raw, &(struct winsize){.ws_col = columns}), 0);
    FILE *out = fdopen(theirs, "w");
    prose_line(out, "%s", text);
    fclose(out);

    char shown[256] = "";
    size_t size = 0;
    for (ssize_t got; (got = read(ours, shown + size, sizeof shown - 1 - size)) > 0;)
        size += got;
    close(ours);
    assert_string_equal(shown, expected);
}

static void a_terminal_gets_whole_words_and_an_indent(void **state)
{
    (void)state;
    expect_on_terminal(40, HINT,
                       "  hint: A canary shows the bytes but not\n"
                       "    the instruction. Run with\n"
                       "    --thorough.\n");
    expect_on_terminal(78, HINT, HINT "\n");
    expect_on_terminal(40, "  /a/path/that/is/wider/than/the/whole/terminal x",
                       "  /a/path/that/is/wider/than/the/whole/terminal\n    x\n");
    expect_on_terminal(40, "éééééééééééééééééééé ééééééééééééééééééé",
                       "éééééééééééééééééééé ééééééééééééééééééé\n");
}

static void a_log_keeps_one_line(void **state)
{
    (void)state;
    expect_on_terminal(0, HINT, HINT "\n");
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    prose_line(out, "%s%s", HINT, HINT);
    fclose(out);
    assert_string_equal(text, HINT HINT "\n");
    free(text);
}

static void wrapping_makes_no_command_of_users_text(void **state)
{
    (void)state;
    expect_on_terminal(40, "  note: a test with an awkward name, ::error::x \033[2J",
                       "  note: a test with an awkward name, ::error::x\n    \\x1b[2J\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_terminal_gets_whole_words_and_an_indent),
        cmocka_unit_test(a_log_keeps_one_line),
        cmocka_unit_test(wrapping_makes_no_command_of_users_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
