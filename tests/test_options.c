#include "support/testing.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "config/options.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    bool pad;
    int filters, stride;
    float probability;
    enum { LINEAR, RELU, LEAKY } activation;
    const char *name;
    Numbers steps;
} Example;

static const char *const activations[] = {"linear", "relu", "leaky", nullptr};

static const Option table[] = {
    FLAG_OPTION(Example, pad, .fallback = 1),
    INT_OPTION(Example, filters, .min = 1, .required = true),
    INT_OPTION(Example, stride, .fallback = -1, .fallback_help = "size", .min = 1, .max = 64),
    FLOAT_OPTION(Example, probability, .fallback = 0.5, .max = 1),
    CHOICE_OPTION(Example, activation, .choices = activations, .fallback = LEAKY),
    TEXT_OPTION(Example, name, .help = ""),
    NUMBERS_OPTION(Example, steps, .min = -INFINITY),
    UNUSED_OPTION(workspace_size_limit_MB),
    END_OPTIONS,
};

/* The name is not valid afterwards, since the config owns it. */
static bool read_example(const char *lines, Example *example, Error *error) {
    char *text = format_text("[net]\n%s", lines);
    Config *config = config_parse(text, "a.cfg", error);
    assert_succeeds(config, *error);
    memset(example, 1, sizeof *example);
    bool valid = options_check_keys(config->sections, (const Option *[]){table, nullptr}, error) &&
                 options_read(config->sections, table, example, error);
    if (valid && example->name)
        assert_string_equal(example->name, "Stem");
    config_destroy(config);
    free(text);
    return valid;
}

static void absent_keys_take_their_defaults(void **) {
    Example example;
    Error error;
    assert_succeeds(read_example("filters=3", &example, &error), error);
    assert_true(example.pad);
    assert_int_equal(example.stride, -1);
    assert_true(example.probability == 0.5F);
    assert_int_equal(example.activation, LEAKY);
    assert_null(example.name);
    assert_int_equal(example.steps.count, 0);
}

static void values_are_read_as_people_type_them(void **) {
    Example example;
    Error error;
    record_notices();
    assert_succeeds(read_example("pad=False\nfilters=1e3\nstride=064.0\nprobability=1\nActivation=ReLU\n"
                                 "name=Stem\nsteps=-1, 100 ,.5,\nworkspace_size_limit_MB=9",
                                 &example, &error),
                    error);
    assert_false(example.pad);
    assert_int_equal(example.filters, 1000);
    assert_int_equal(example.stride, 64);
    assert_true(example.probability == 1);
    assert_int_equal(example.activation, RELU);
    assert_non_null(example.name);
    assert_int_equal(example.steps.count, 3);
    assert_memory_equal(example.steps.items, ((double[]){-1, 100, 0.5}), 3 * sizeof(double));
    assert_string_equal(recorded_notices(), "a.cfg:9: workspace_size_limit_mb has no effect in nnc\n");
}

#define EIGHT(text) text text text text text text text text

static void bad_values_are_refused_with_their_line(void **) {
    const char *cases[][2] = {
        {"", "a.cfg:1: [net] needs filters="},
        {"filter=3", "a.cfg:2: [net] has no option 'filter'; did you mean 'filters'?"},
        {"filters=0", "a.cfg:2: filters must be a whole number from 1 up, not '0'"},
        {"filters=2.5", "not '2.5'"},
        {"filters=32x", "not '32x'"},
        {"filters=1,000", "without a comma"},
        {"filters=\"8\"", "without quotes"},
        {"filters=4294967297", "too large"},
        {"filters=1\nstride=65", "a.cfg:3: stride must be a whole number from 1 to 64"},
        {"filters=1\nprobability=0,5", "with a point"},
        {"filters=1\nprobability=-.1", "a number from 0 to 1"},
        {"filters=1\nprobability=nan", "a number from 0 to 1"},
        {"pad=2", "pad must be 0 or 1"},
        {"filters=1\nactivation=leeky", "linear, relu or leaky, not 'leeky'; did you mean 'leaky'?"},
        {"filters=1\nsteps=1,,2", "comma-separated numbers"},
        {"filters=1\nsteps=1 2", "comma-separated numbers"},
        {"filters=1\nsteps=1;2", "comma-separated numbers"},
        {"filters=1\nsteps=" EIGHT(EIGHT("1,")) "1", "at most 64 numbers"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Example example;
        Error error;
        assert_false(read_example(cases[i][0], &example, &error));
        assert_contains(error.message, cases[i][1]);
    }
}

static void help_shows_each_default(void **) {
    const char *defaults[] = {"1", "required", "size", "0.5", "leaky", "none", "none"};
    for (int i = 0; i < COUNT_OF(defaults); i++) {
        OptionHelp help = option_describe(&table[i]);
        assert_string_equal(help.fallback, defaults[i]);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(absent_keys_take_their_defaults),
        cmocka_unit_test(values_are_read_as_people_type_them),
        cmocka_unit_test(bad_values_are_refused_with_their_line),
        cmocka_unit_test(help_shows_each_default),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
