#include "support/testing.h"

#include "base/numbers.h"
#include "config/config.h"

#include <stdio.h>
#include <stdlib.h>

static Config *parse(const char *text) {
    Error error;
    Config *config = config_parse(text, "a.cfg", &error);
    assert_succeeds(config, error);
    return config;
}

static void assert_text_and_destroy(Config *config, const char *expected) {
    char *text = config_text(config);
    assert_string_equal(text, expected);
    config_destroy(config);
    config = parse(text);
    free(text);
    text = config_text(config);
    assert_string_equal(text, expected);
    free(text);
    config_destroy(config);
}

static void sections_keep_their_order_and_lines(void **) {
    Error error;
    const char *path = scratch_text("a.cfg", "\xef\xbb\xbf# a net\r\n[Network]\r\n B1 = .9 \r\n\r\n; more\r\n"
                                             "[avgpool]\r\n\t[ AVGPOOL ] # again\r\nName=Big pool");
    Config *config = config_load(path, &error);
    assert_succeeds(config, error);
    assert_int_equal(config->sections[2].place.line, 7);
    const Entry *entry = section_find(&config->sections[0], "B1");
    assert_string_equal(entry->place.file, path);
    assert_int_equal(entry->place.line, 3);
    assert_text_and_destroy(config, "[net]\nb1=.9\n\n[avgpool]\n\n[avgpool]\nname=Big pool\n");
}

static void comments_start_after_a_blank_or_a_number(void **) {
    assert_text_and_destroy(parse("[net]\na=40#32\nb=-1, 271###S4\nc=1e-3#x\nd=relu # x\ne=relu\t#x\n"
                                  "f=c#\ng=e1#2 #3\nh=x=y\n"),
                            "[net]\na=40\nb=-1, 271\nc=1e-3\nd=relu\ne=relu\nf=c#\ng=e1#2\nh=x=y\n");
}

static void a_line_may_hold_several_keys(void **) {
    assert_text_and_destroy(
        parse("[net] a=1\tb = -1, 2  c=two words # d=4\ne=5#f=6\ng=7 ; h=8\ni=1;2 j=x == y\n"
              "[avgpool]\u00a0k=9\u00a0#\n[softmax] ; l=10"),
        "[net]\na=1\nb=-1, 2\nc=two words\ne=5\ng=7\ni=1;2\nj=x == y\n\n[avgpool]\nk=9\n\n[softmax]\n");
}

static void repeated_and_empty_keys_are_skipped_aloud(void **) {
    record_notices();
    assert_text_and_destroy(parse("[net]\nbatch=1\nBatch=64\nsteps= # none\n"), "[net]\nbatch=1\n");
    assert_string_equal(recorded_notices(), "a.cfg:3: Batch is set twice; using 1 from line 2\n"
                                            "a.cfg:4: steps has no value; using its default\n");
}

static void bad_syntax_is_refused_with_its_line(void **) {
    const char *cases[][2] = {
        {"# nothing\n", "a.cfg: this cfg is empty"},
        {"\n<html>", "a.cfg:2: expected a cfg"},
        {"[softmax]", "a.cfg:1: the first section must be [net]"},
        {"[net]\n[net]", "a.cfg:2: a second [net]"},
        {"[net]\n[softmax", "a.cfg:2: expected a [section]"},
        {"[net]\n[softmax] groups", "a.cfg:2: expected key=value"},
        {"[net]\n[softmax 2]", "a.cfg:2: 'softmax 2' is not a section's name"},
        {"[net]\n[]", "a.cfg:2: '' is not a section's name"},
        {"[net]\n\nbatch: 4", "a.cfg:3: expected key=value"},
        {"[net]\n=4", "a.cfg:2: '' is not a key"},
        {"[net]\nlearning rate=4", "a.cfg:2: 'learning rate' is not a key"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Error error;
        assert_null(config_parse(cases[i][0], "a.cfg", &error));
        assert_contains(error.message, cases[i][1]);
    }
}

static void sizes_past_the_limits_are_refused(void **) {
    static char layers[200000] = "[net]\n";
    static char keys[200000] = "[net]\n";
    char *layers_end = layers + strlen(layers);
    char *keys_end = keys + strlen(keys);
    for (int i = 0; i <= 10000; i++) {
        layers_end += snprintf(layers_end, 16, "[avgpool]\n");
        keys_end += snprintf(keys_end, 16, "key%d=1\n", i);
    }
    Error error;
    assert_null(config_parse(layers, "a.cfg", &error));
    assert_contains(error.message, "a.cfg:10002: too many layers");
    assert_null(config_parse(keys, "a.cfg", &error));
    assert_contains(error.message, "a.cfg:258: too many keys");
}

static void overrides_reach_the_net_and_named_layers(void **) {
    Config *config = parse("[net]\nbatch=1\nseed=1\n[dropout]\n[connected]\nname=head.1\noutput=3\n");
    const char *assignments[] = {"BATCH=8", "steps = 1,2", "head.1.output=5", "0.probability=.1"};
    Error error;
    for (int i = 0; i < COUNT_OF(assignments); i++)
        assert_succeeds(config_override(config, assignments[i], &error), error);
    assert_true(entry_is_override(section_find(&config->sections[0], "batch")));
    assert_false(entry_is_override(section_find(&config->sections[0], "seed")));
    section_remove(&config->sections[0], "seed");
    assert_text_and_destroy(config, "[net]\nbatch=8\nsteps=1,2\n\n[dropout]\nprobability=.1\n\n"
                                    "[connected]\nname=head.1\noutput=5\n");
}

static void a_bad_override_changes_nothing(void **) {
    const char *text = "[net]\n\n[connected]\nname=head\n";
    const char *cases[][2] = {
        {"batch=1\n[dropout]", "line break"},
        {"batch=1\r[dropout]", "line break"},
        {"[dropout]#=1", "is not a key"},
        {"batch=1 #2", "starts a comment"},
        {"batch=1 seed=2", "'seed=2' starts another key"},
        {"batch=", "has no value"},
        {"batch", "expected key=value"},
        {"haed.output=1", "did you mean 'head'?"},
        {"1.output=1", "no layer is called '1'"},
        {"-1.output=1", "no layer is called '-1'"},
        {".output=1", "no layer is called ''"},
    };
    Config *config = parse(text);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Error error;
        assert_false(config_override(config, cases[i][0], &error));
        assert_contains(error.message, cases[i][1]);
    }
    assert_text_and_destroy(config, text);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sections_keep_their_order_and_lines),
        cmocka_unit_test(comments_start_after_a_blank_or_a_number),
        cmocka_unit_test(a_line_may_hold_several_keys),
        cmocka_unit_test(repeated_and_empty_keys_are_skipped_aloud),
        cmocka_unit_test(bad_syntax_is_refused_with_its_line),
        cmocka_unit_test(sizes_past_the_limits_are_refused),
        cmocka_unit_test(overrides_reach_the_net_and_named_layers),
        cmocka_unit_test(a_bad_override_changes_nothing),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
