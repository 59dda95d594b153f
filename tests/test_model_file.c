/* Atomic files, safetensors, and the model file's version and checksum. */
#include "support/testing.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "formats/json.h"
#include "formats/model_file.h"

#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

static Error error;

static const float WEIGHT[] = {1, -2, 3.5F, 0, 1e-30F, 6}, BIAS[] = {0.25F, -8};
static const NamedTensor TENSORS[] = {
    {"0.weight", {.rank = 2, .sizes = {2, 3}}, WEIGHT},
    {"0.bias", {.rank = 1, .sizes = {2}}, BIAS},
};
static const Metadata METADATA[] = {{"cfg", "[net]\n"}, {"note", "\"caf\xc3\xa9\""}};
static const TensorSet SET = {TENSORS, COUNT_OF(TENSORS), METADATA, COUNT_OF(METADATA)};

static void assert_file_holds(const char *path, const void *bytes, size_t count) {
    Mapping mapping;
    assert_succeeds(file_map(path, &mapping, &error), error);
    assert_int_equal(mapping.bytes, count);
    assert_memory_equal(mapping.data, bytes, count);
    file_unmap(&mapping);
}

static void a_failed_write_leaves_the_old_file_and_no_other(void **) {
    const char *path = scratch_text("full/model", "old");
    static const char large[1 << 16];
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, before.rlim_max});
    bool written = file_write(path, large, sizeof large, &error);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_false(written);
    assert_contains(error.message, "full/model: cannot write: File too large");
    assert_file_holds(path, "old", 3);

    assert_succeeds(file_write(path, "newer", 5, &error), error);
    assert_file_holds(path, "newer", 5);
    glob_t files;
    glob(scratch_path("full/*"), 0, nullptr, &files);
    assert_int_equal(files.gl_pathc, 1);
    globfree(&files);
}

static void folders_are_made_with_their_parents(void **) {
    char *deep = path_join(scratch_path("tree"), "a//b/");
    assert_succeeds(folder_create(deep, &error) && folder_create(deep, &error), error);
    assert_true(path_is_folder(deep));
    free(deep);
    assert_false(folder_create(scratch_text("plain", ""), &error));
    assert_contains(error.message, "plain: cannot create the folder");
    assert_false(folder_create("", &error));
}

static void only_regular_files_are_mapped(void **) {
    Mapping mapping;
    assert_int_equal(mkfifo(scratch_path("pipe"), 0600), 0);
    assert_false(file_map(scratch_path("pipe"), &mapping, &error));
    assert_contains(error.message, "a pipe");
    assert_false(file_map(scratch_path("."), &mapping, &error));
    assert_contains(error.message, "a folder");
}

static const char *file_with_header(const char *header, const void *data, size_t data_bytes) {
    char bytes[512];
    int64_t length = round_up((int64_t)strlen(header), 8);
    memcpy(bytes, &length, 8);
    snprintf(bytes + 8, sizeof bytes - 8, "%-*s", (int)length, header);
    memcpy(bytes + 8 + length, data, data_bytes);
    return scratch_bytes("made.safetensors", bytes, 8 + (size_t)length + data_bytes);
}

static void the_written_bytes_follow_the_format(void **) {
    const char *path = scratch_path("one.safetensors");
    assert_succeeds(safetensors_write(path, (TensorSet){TENSORS + 1, 1, METADATA, 1}, &error), error);
    char expected[8 + 120 + sizeof BIAS] = {120};
    snprintf(expected + 8, 121, "%-120s",
             "{\"__metadata__\":{\"cfg\":\"[net]\\n\"},"
             "\"0.bias\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,8]}}");
    memcpy(expected + 128, BIAS, sizeof BIAS);
    assert_file_holds(path, expected, sizeof expected);
}

static void what_the_format_cannot_hold_is_not_written(void **) {
    const char *path = scratch_path("never.safetensors");
    const NamedTensor twice[] = {TENSORS[0], TENSORS[0]};
    assert_false(safetensors_write(path, (TensorSet){twice, 2, nullptr, 0}, &error));
    assert_contains(error.message, "two things named '0.weight'");
    assert_false(safetensors_write(path, (TensorSet){nullptr, 0, &(Metadata){"cfg", "caf\xe9"}, 1}, &error));
    assert_contains(error.message, "UTF-8");
    assert_false(path_exists(path));
}

#define TENSOR(name, type, shape, offsets) \
    "\"" name "\":{\"dtype\":\"" type "\",\"shape\":[" shape "],\"data_offsets\":[" offsets "]}"

static void tensors_may_come_in_any_order_and_type(void **) {
    const char *header = "{" TENSOR("scalar", "F32", "", "4,8") "," TENSOR(
        "none", "F32", "0,3", "4,4") "," TENSOR("half", "F16", "2", "0,4") "}";
    Safetensors *file = safetensors_open(file_with_header(header, BIAS, sizeof BIAS), &error);
    assert_succeeds(file, error);
    assert_true(safetensors_find(file, "scalar")->values[0] == -8);
    assert_null(safetensors_find(file, "half")->values);
    assert_null(safetensors_find(file, "absent"));
    assert_null(safetensors_metadata(file, "absent"));
    safetensors_close(file);
}

static void a_bad_header_is_refused_with_its_cause(void **) {
    static const char *const cases[][2] = {
        {"{" TENSOR("a", "F32", "3", "0,8") "}", "bad type, shape or size"},
        {"{" TENSOR("a", "F32", "-2,-1", "0,8") "}", "bad type, shape or size"},
        {"{" TENSOR("a", "F32", "2.0", "0,8") "}", "bad type, shape or size"},
        {"{" TENSOR("a", "F32", "2", "-8,0") "}", "bad type, shape or size"},
        {"{" TENSOR("a", "F32", "2", "0,8,8") "}", "bad type, shape or size"},
        {"{" TENSOR("a", "F32", "1,1,1,1,1,1,2", "0,8") "}", "bad type, shape or size"},
        {"{" TENSOR("a", "F32", "65536,65536,65536,65536", "0,0") "}", "bad type, shape or size"},
        {"{" TENSOR("a", "F32", "1", "4,8") "}", "leaves a gap"},
        {"{" TENSOR("a", "F32", "2", "0,8") "," TENSOR("b", "F32", "1", "4,8") "}", "overlaps"},
        {"{" TENSOR("a", "F32", "1", "0,4") "," TENSOR("a", "F32", "1", "4,8") "}", "duplicate"},
        {"{" TENSOR("a", "F32", "3", "0,12") "}", "its last 4 bytes are missing"},
        {"{" TENSOR("a", "F32", "1", "0,4") "}", "4 bytes follow"},
        {"{\"__metadata__\":{\"a\":1}}", "'a' is not text"},
        {"{\"__metadata__\":[]}", "not an object"},
        {"{\"a\":", "the header is damaged"},
        {"{" TENSOR("a", "F16", "4", "0,8") "}", "not an nnc model"},
        {"{\"__metadata__\":{\"nnc_version\":\"2\"}," TENSOR("a", "I8", "8", "0,8") "}", "version 2"},
        {"{\"__metadata__\":{\"nnc_version\":\"x\"}," TENSOR("a", "I8", "8", "0,8") "}", "version is 'x'"},
        {"{\"__metadata__\":{\"nnc_version\":\"1\"}," TENSOR("a", "I8", "8", "0,8") "}", "not aligned F32"},
        {"{\"__metadata__\":{\"nnc_version\":\"1\"}," TENSOR("a", "F32", "2", "0,8") "}", "checksum"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_null(model_file_open(file_with_header(cases[i][0], BIAS, sizeof BIAS), &error));
        assert_contains(error.message, cases[i][1]);
    }
}

static void other_files_are_named_for_what_they_are(void **) {
    static const char *const cases[][2] = {
        {"", "empty"},
        {"<!DOCTYPE html><html>", "web page"},
        {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
        {"PK\3\4archive/data.pkl", "zip archive"},
        {"[net]\nbatch=1\n", "not a safetensors file"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_null(model_file_open(scratch_text("other.safetensors", cases[i][0]), &error));
        assert_contains(error.message, cases[i][1]);
    }
}

static Mapping sealed_file() {
    Mapping mapping = {};
    const char *path = scratch_path("sealed.safetensors");
    assert_succeeds(model_file_write(path, SET, &error) && file_map(path, &mapping, &error), error);
    return mapping;
}

static void a_model_file_reads_back(void **) {
    Mapping sealed = sealed_file();
    Safetensors *file = model_file_open(scratch_bytes("copy", sealed.data, sealed.bytes), &error);
    assert_succeeds(file, error);
    assert_memory_equal(safetensors_find(file, "0.weight")->values, WEIGHT, sizeof WEIGHT);
    assert_string_equal(safetensors_metadata(file, "note"), METADATA[1].value);
    /* From the recipe in docs/model-format.md, run in Python. */
    assert_string_equal(safetensors_metadata(file, "checksum"), "ed771be3");
    safetensors_close(file);
    file_unmap(&sealed);
}

/* Deleting is much quicker than overwriting, which some file systems answer with a flush. */
static Safetensors *open_bytes(const void *bytes, size_t count) {
    const char *path = scratch_bytes("changed", bytes, count);
    Safetensors *file = model_file_open(path, &error);
    remove(path);
    return file;
}

static void every_truncation_and_every_flipped_bit_is_refused(void **) {
    Mapping sealed = sealed_file();
    unsigned char *bytes = memcpy(allocate(sealed.bytes, 1), sealed.data, sealed.bytes);
    for (size_t at = 0; at < sealed.bytes; at++) {
        assert_null(open_bytes(bytes, at));
        assert_contains(error.message, at ? "truncated" : "empty");
        for (int bit = 0; bit < 8; bit++) {
            bytes[at] ^= 1U << bit;
            if (open_bytes(bytes, sealed.bytes))
                FAIL_TEST("bit %d of byte %zu went unnoticed", bit, at);
            bytes[at] ^= 1U << bit;
        }
    }
    free(bytes);
    file_unmap(&sealed);
}

static void any_bytes_become_json_text(void **) {
    static const char *const cases[][2] = {{"caf\xc3\xa9", "caf\xc3\xa9"}, {"caf\xe9 \"", "caf\\xe9 \""}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        json_t *text = json_text(cases[i][0]);
        assert_string_equal(json_string_value(text), cases[i][1]);
        json_decref(text);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_write_leaves_the_old_file_and_no_other),
        cmocka_unit_test(folders_are_made_with_their_parents),
        cmocka_unit_test(only_regular_files_are_mapped),
        cmocka_unit_test(the_written_bytes_follow_the_format),
        cmocka_unit_test(what_the_format_cannot_hold_is_not_written),
        cmocka_unit_test(tensors_may_come_in_any_order_and_type),
        cmocka_unit_test(a_bad_header_is_refused_with_its_cause),
        cmocka_unit_test(other_files_are_named_for_what_they_are),
        cmocka_unit_test(a_model_file_reads_back),
        cmocka_unit_test(every_truncation_and_every_flipped_bit_is_refused),
        cmocka_unit_test(any_bytes_become_json_text),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
