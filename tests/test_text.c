#include "support/testing.h"

#include "base/numbers.h"
#include "base/suggest.h"
#include "base/text.h"

static void every_way_of_saving_gives_the_same_lines(void **) {
    const char *files[] = {"cat\n\n big dog\n", "cat\r\n\r\n big dog\r\n", "cat\r\r big dog\r",
                           "cat \t\n  \n big dog  ", "\ufeffcat\r\n\n big dog"};
    for (int i = 0; i < COUNT_OF(files); i++) {
        Text text;
        Error error;
        assert_succeeds(text_load(&text, scratch_text("names", files[i]), 100, &error), error);
        assert_string_equal(text_next_line(&text), "cat");
        assert_string_equal(text_next_line(&text), "");
        assert_string_equal(text_next_line(&text), " big dog");
        assert_null(text_next_line(&text));
        assert_int_equal(text.place.line, 3);
        text_close(&text);
    }
}

static void an_empty_file_has_no_lines(void **) {
    Text text;
    Error error;
    assert_succeeds(text_load(&text, scratch_text("empty", ""), 100, &error), error);
    assert_null(text_next_line(&text));
    text_close(&text);
}

static void a_file_may_be_as_long_as_the_limit(void **) {
    static char line[50001];
    memset(line, 'x', sizeof line - 1);
    const char *path = scratch_text("long", line);
    Text text;
    Error error;
    assert_succeeds(text_load(&text, path, 50000, &error), error);
    assert_string_equal(text_next_line(&text), line);
    text_close(&text);
    assert_false(text_load(&text, path, 49999, &error));
    assert_contains(error.message, "49999 bytes");
}

static void what_is_not_text_is_refused_by_name(void **) {
    const struct {
        const char *path, *cause;
    } cases[] = {
        {scratch_bytes("little", "\xff\xfex\0", 4), "UTF-16"},
        {scratch_bytes("big", "\xfe\xff\0x", 4), "UTF-16"},
        {scratch_bytes("unmarked", "x\0y\0", 4), "UTF-16"},
        {scratch_bytes("image", "\x89PNG\r\n\x1a\n\0\0", 10), "binary"},
        {scratch_path("missing"), "No such file"},
        {scratch_path("folder/"), "Is a directory"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Text text;
        Error error;
        assert_false(text_load(&text, cases[i].path, 100, &error));
        assert_contains(error.message, cases[i].path);
        assert_contains(error.message, cases[i].cause);
    }
}

static void numbers_are_whole_decimal_strings(void **) {
    double number = 0;
    assert_true(text_to_number(" -.5 ", &number) && number == -0.5);
    assert_true(text_to_number("+25E-2", &number) && number == 0.25);
    const char *junk[] = {"",    " ",   "-",     "1,5", "1 000", "12px", "0x10",
                          "nan", "inf", "1e999", "1e",  "1.2.3", "1-2"};
    for (int i = 0; i < COUNT_OF(junk); i++)
        if (text_to_number(junk[i], &number))
            FAIL_TEST("'%s' was read as %g", junk[i], number);
}

static void only_a_close_name_is_suggested(void **) {
    const char *names[] = {"train", "size", "stride", "stride_x", "filters", "batch_normalize"};
    const char *cases[][2] = {
        {"trian", "; did you mean 'train'?"},
        {"FILTER", "; did you mean 'filters'?"},
        {"stride-x", "; did you mean 'stride_x'?"},
        {"batch_norm", "; did you mean 'batch_normalize'?"},
        {"colour", ""},
        {"", ""},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Suggestion suggestion = {.typed = cases[i][0]};
        for (int j = 0; j < COUNT_OF(names); j++)
            suggestion_offer(&suggestion, names[j]);
        assert_string_equal(suggestion_text(&suggestion), cases[i][1]);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_of_saving_gives_the_same_lines),
        cmocka_unit_test(an_empty_file_has_no_lines),
        cmocka_unit_test(a_file_may_be_as_long_as_the_limit),
        cmocka_unit_test(what_is_not_text_is_refused_by_name),
        cmocka_unit_test(numbers_are_whole_decimal_strings),
        cmocka_unit_test(only_a_close_name_is_suggested),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
