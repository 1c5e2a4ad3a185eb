/* The options table and its parsers. */
#include "common/options.h"
#include "report_testing.h"

static struct options options;

static const char *parse(const char *flag, const char *text)
{
    const struct option_info *option = options_find(flag, strlen(flag));
    assert_non_null(option);
    return option->parse(option, text, (char *)&options + option->offset);
}

static void every_default_is_valid(void **state)
{
    (void)state;
    for (size_t i = 0; i < option_count; i++)
        assert_null(parse(option_table[i].flag, option_table[i].fallback));
    assert_int_equal(options.error_exitcode, 86);
    assert_true(options.require_cuda);
    assert_null(options.json);
}

static void values_as_people_type_them(void **state)
{
    (void)state;
    assert_null(parse("mode", " Fast\r\n"));
    assert_int_equal(options.mode, MODE_FAST);
    assert_null(parse("thorough", "TRUE"));
    assert_true(options.thorough);
    assert_null(parse("checks", " Init , streams\r\n"));
    assert_int_equal(options.checks, CHECK_INIT | CHECK_STREAMS);
    assert_null(parse("checks", "races"));
    assert_int_equal(options.checks, CHECK_RACES);
    assert_null(parse("checks", "all"));
    assert_int_equal(options.checks,
                     CHECK_MEMORY | CHECK_VIEWS | CHECK_INIT | CHECK_STREAMS | CHECK_RACES);
    assert_null(parse("slack", "3 MiB"));
    assert_int_equal(options.slack, 3 << 20);
    assert_null(parse("max-overhead", "2G"));
    assert_int_equal(options.max_overhead, UINT64_C(2) << 30);
    assert_null(parse("max-overhead", " Auto\n"));
    assert_int_equal(options.max_overhead, OPTION_AUTOMATIC);
    assert_non_null(strstr(parse("max-overhead", "4%"), "auto, or"));
    assert_null(parse("min-guarded", "99.5%"));
    assert_float_equal(options.min_guarded, 99.5, 1e-6);
}

static void bad_values_name_the_good_ones(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"mode", "fas", "sync|fast"},        {"mode", "", "sync|fast"},
        {"checks", "init,", "streams"},      {"checks", "init;streams", "commas"},
        {"leak-check", "2", "yes|no"},       {"align", "0", "power of two"},
        {"align", "48", "power of two"},     {"slack", "-1", "bytes"},
        {"slack", "1.5G", "bytes"},          {"slack", "2T", "up to 1T"},
        {"error-exitcode", "256", "to 255"}, {"slack", "99999999999999999999", "bytes"},
        {"min-guarded", "100.1", "to 100"},  {"min-guarded", "9,5", "to 100"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_contains(parse(cases[i][0], cases[i][1]), cases[i][2]);
    assert_null(options_find("mod", 3));
}

static void variables(void **state)
{
    (void)state;
    char error[OPTION_ERROR_SIZE];
    setenv("GPUGUARD_MAX_OVERHEAD", "1k", 1);
    setenv("GPUGUARD_GUARD", "", 1);
    assert_true(options_from_environment(&options, error));
    assert_int_equal(options.max_overhead, 1024);

    setenv("GPUGUARD_GUARD", "middle", 1);
    assert_false(options_from_environment(&options, error));
    assert_contains(error, "'middle' in GPUGUARD_GUARD: expected end|front");
    assert_int_equal(options.guard, GUARD_AUTO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_default_is_valid),
        cmocka_unit_test(values_as_people_type_them),
        cmocka_unit_test(bad_values_name_the_good_ones),
        cmocka_unit_test(variables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
