/* Reading and writing .npy files. */
#include "base/numbers.h"
#include "support/data_files.h"

static void assert_sample(const char *path, int sample, const float *expected, int count) {
    Npy array;
    Error error;
    float values[16];
    assert_succeeds(npy_open(&array, path, &error), error);
    assert_int_equal(npy_sample_count(&array), count);
    npy_read_floats(&array, sample, values);
    assert_memory_equal(values, expected, (size_t)count * sizeof *values);
    npy_close(&array);
}

static void assert_refused(const char *path, const char *reason) {
    Npy array;
    Error error;
    assert_false(npy_open(&array, path, &error));
    assert_contains(error.message, path);
    assert_contains(error.message, reason);
}

static void every_type_and_byte_order_is_read(void **) {
    static const struct {
        const char *type, *bytes;
        float value;
    } cases[] = {
        {"|b1", "\1", 1},
        {"|u1", "\xfe", 254},
        {"|i1", "\xfe", -2},
        {"<u2", "\1\xff", 65281},
        {">i2", "\xff\1", -255},
        {"<i4", "\xfd\xff\xff\xff", -3},
        {">u4", "\0\1\0\0", 65536},
        {"<i8", "\7\0\0\0\0\0\0\0", 7},
        {">u8", "\0\0\0\1\0\0\0\0", 0x1p32F},
        {"<f2", "\0\xc1", -2.5F},
        {">f2", "\0\1", 0x1p-24F},
        {"<f2", "\0\x7c", INFINITY},
        {">f4", "\x3f\xc0\0\0", 1.5F},
        {"<f8", "\0\0\0\0\0\0\xd0\xbf", -0.25F},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        size_t bytes = (size_t)(cases[i].type[2] - '0');
        assert_sample(write_array("one.npy", cases[i].type, "(1,)", cases[i].bytes, bytes), 0,
                      &cases[i].value, 1);
    }
}

/* NumPy's asfortranarray(arange(12).reshape(2, 2, 3)), with a version 2 header as Python 2 spelt it. */
static void fortran_order_is_undone(void **) {
    static const char file[] =
        "\x93NUMPY\2\0\x3f\0\0\0{'descr': '|u1', 'fortran_order': True, 'shape': (2L, 2L, 3L)}\n"
        "\0\6\3\x09\1\7\4\x0a\2\x08\5\x0b";
    assert_sample(scratch_bytes("fortran.npy", file, sizeof file - 1), 1, (float[]){6, 7, 8, 9, 10, 11}, 6);
}

static void a_written_file_has_the_specified_form(void **) {
    const float values[] = {1, 2, 3, 4, 5, 6};
    const char *path = scratch_path("out.npy");
    Error error;
    Mapping file;
    assert_succeeds(npy_write(path, (Shape){2, {2, 3}, false}, values, &error), error);
    assert_succeeds(file_map(path, &file, &error), error);
    static const char start[] =
        "\x93NUMPY\1\0\xb6\0{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }  ";
    assert_memory_equal(file.data, start, sizeof start - 1);
    assert_int_equal(file.bytes, 192 + sizeof values);
    assert_int_equal(((const char *)file.data)[191], '\n');
    file_unmap(&file);
    assert_sample(path, 1, values + 3, 3);
}

static void unusable_files_are_refused_with_the_cause(void **) {
    assert_refused(write_array("short.npy", "<f4", "(2, 3)", "12345678", 8), "truncated");
    assert_refused(write_array("vast.npy", "<f8", "(9, 2000000000, 2000000000)", "", 0), "has over");
    assert_refused(write_array("empty.npy", "<f4", "(0, 3)", "", 0), "no samples");
    assert_refused(write_array("scalar.npy", "<f4", "()", "1234", 4), "no samples");
    assert_refused(write_array("negative.npy", "<f4", "(-1,)", "1234", 4), "damaged");
    assert_refused(write_array("objects.npy", "|O", "(1,)", "12345678", 8), "pickled");
    assert_refused(write_array("strings.npy", "<U1", "(1,)", "1234", 4), "'<U1'");
    assert_refused(scratch_text("archive.npy", "PK\3\4"), "unzip");
    assert_refused(scratch_text("nothing.npy", ""), "not a NumPy");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_and_byte_order_is_read),
        cmocka_unit_test(fortran_order_is_undone),
        cmocka_unit_test(a_written_file_has_the_specified_form),
        cmocka_unit_test(unusable_files_are_refused_with_the_cause),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
