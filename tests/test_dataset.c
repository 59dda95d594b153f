/* Layouts, class names, the held-out split and the fingerprint. */
#include "base/memory.h"
#include "base/numbers.h"
#include "data/source.h"
#include "support/data_files.h"

#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

/* Writes a picture at each of the space-separated paths under `root`. */
static void write_tree(const char *root, const char *paths) {
    char *list = format_text("%s", paths), *rest = list;
    for (char *path = nullptr; (path = strsep(&rest, " "));) {
        char *name = path_join(root, path);
        write_flat(name, 0);
        free(name);
    }
    free(list);
}

/* Such as "cat,dog|001||1": the classes, and then each split's labels. It closes the data set. */
static void assert_holds(Dataset *dataset, const char *expected) {
    char *text = nullptr;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    for (int i = 0; i < dataset->classes.count; i++)
        fprintf(stream, i ? ",%s" : "%s", dataset->classes.items[i]);
    for (int split = 0; split < SPLIT_COUNT; split++) {
        fputc('|', stream);
        for (int i = 0; i < dataset->splits[split].count; i++)
            fprintf(stream, "%d", dataset->splits[split].samples[i].label);
    }
    fclose(stream);
    assert_string_equal(text, expected);
    free(text);
    dataset_close(dataset);
}

static void class_folders_are_read_as_they_come(void **) {
    static const char *const cases[][2] = {
        {"dog/a.jpg cat/b.PNG cat/deep/er/c.jpeg", "cat,dog|001||"},
        {"2/a.png 10/a.png B/a.png a/a.png", "10,2,B,a|0123||"},
        {"train/a/1.png train/b/1.png Valid/b/1.png test/a/1.png", "a,b|01|1|0"},
        {"zip/zip/training/a/1.png zip/zip/training/b/1.png zip/__MACOSX/a/1.png", "a,b|01||"},
        {"seg_train/seg_train/a/1.png seg_train/seg_train/b/1.png seg_test/seg_test/b/1.png seg_pred/1.png",
         "a,b|01||1"},
        {"my_test_data/train/a/1.png my_test_data/train/b/1.png my_test_data/val/a/1.png", "a,b|01|0|"},
        {"train/a/1.png train/b/1.png train_old/c/1.png test/1.png", "a,b|01||"},
        {"train/a/images/1.png train/b/images/1.png val/images/1.png test/unknown/1.png", "a,b|01||"},
        {"bus/1.png train/1.png test_tube/1.png", "bus,test_tube,train|012||"},
        {"a/1.png a/._1.png a/Thumbs.db a/notes.txt b/1.png .ipynb_checkpoints/1.png docs/x.txt loose.png",
         "a,b|01||"},
        {"train/dog.0.jpg train/cat.0.jpg train/cat-like.1.jpg test1/1.jpg", "cat,cat-like,dog|102||"},
        {"test/a/1.png test/b/1.png", "a,b|||01"},
        {"cat/cat.1.png", "cat|0||"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char root[32];
        snprintf(root, sizeof root, "folders%d", i);
        write_tree(root, cases[i][0]);
        assert_holds(open_scratch_dataset(root), cases[i][1]);
    }
}

static void whatever_is_left_out_is_mentioned(void **) {
    write_tree("untidy",
               "train/a/1.png train/a/2 train/b/1.png train/c/x.txt train/1.png test/1.png extra/1.png");
    assert_int_equal(symlink("..", scratch_path("untidy/train/a/inner/loop")), 0);
    record_notices();
    assert_holds(open_scratch_dataset("untidy"), "a,b|01||");
    const char *expected[] = {"'extra' is left out", "train/c: it has no images", "named as images: 2",
                              "in no class's folder: 1", "test: left out"};
    for (int i = 0; i < COUNT_OF(expected); i++)
        assert_contains(recorded_notices(), expected[i]);
}

static void doubtful_folders_are_refused(void **) {
    static const char *const cases[][2] = {
        {"train/cats/1.png train/dogs/1.png val/cat/1.png",
         "'cat' has no training images; did you mean 'cats'?"},
        {"train/a/1.png val/a/1.png valid/a/1.png", "both 'val' and 'valid'"},
        {"train/1.png test/1.png", "no labelled images"},
        {"images/1.png masks/1.png", "no labelled images"},
        {"1.png 2.png", "no data set here"},
        {"mnist.npz", "unzip"},
        {"cifar-10-batches-py/data_batch_1 cifar-10-batches-py/batches.meta", "cifar-10-binary.tar.gz"},
        {"train test meta", "cifar-100-binary.tar.gz"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char root[32];
        snprintf(root, sizeof root, "doubtful%d", i);
        write_tree(root, cases[i][0]);
        assert_dataset_refused(root, cases[i][1]);
    }
    assert_dataset_refused("absent", "No such file");
    scratch_text("set.tar.gz", "");
    assert_dataset_refused("set.tar.gz", "unpack");
}

static const char IDX_IMAGES[] = "\0\0\x08\3\0\0\0\2\0\0\0\2\0\0\0\2abcdefgh",
                  IDX_LABELS[] = "\0\0\x08\1\0\0\0\2\2\0";

static const char *write_gzip(const char *name, const void *data, size_t bytes) {
    const char *path = scratch_path("%s", name);
    gzFile file = gzopen(path, "wb");
    gzfwrite(data, 1, bytes, file);
    gzclose(file);
    return path;
}

static void assert_last_picture(const Dataset *dataset, const void *pixels, size_t bytes) {
    const Split *train = &dataset->splits[SPLIT_TRAIN];
    Image picture;
    Error error;
    assert_succeeds(sample_read_picture(&train->samples[train->count - 1], (Size){}, &picture, &error),
                    error);
    assert_memory_equal(picture.pixels, pixels, bytes);
    image_free(&picture);
}

static void idx_files_are_read_in_every_spelling(void **) {
    write_gzip("mnist/MNIST/raw/train-images-idx3-ubyte.gz", IDX_IMAGES, sizeof IDX_IMAGES - 1);
    write_gzip("mnist/MNIST/raw/train-labels-idx1-ubyte", IDX_LABELS, sizeof IDX_LABELS - 1);
    scratch_bytes("mnist/MNIST/raw/t10k-images.idx3-ubyte", IDX_IMAGES, sizeof IDX_IMAGES - 1);
    scratch_bytes("mnist/MNIST/raw/t10k-labels-idx1-ubyte/t10k-labels-idx1-ubyte", IDX_LABELS,
                  sizeof IDX_LABELS - 1);
    write_flat("mnist/MNIST/raw/sample.jpg", 0);
    Dataset *dataset = open_scratch_dataset("mnist");
    assert_last_picture(dataset, "efgh", 4);
    assert_holds(dataset, "0,1,2|20||20");

    static const char wide_labels[] = "\0\0\x0c\2\0\0\0\2\0\0\0\2"
                                      "\0\0\0\1\0\0\0\x09"
                                      "\0\0\0\0\0\0\0\x09";
    scratch_bytes("emnist/emnist-digits-train-images-idx3-ubyte", IDX_IMAGES, sizeof IDX_IMAGES - 1);
    scratch_bytes("emnist/emnist-digits-train-labels-idx2-int", wide_labels, sizeof wide_labels - 1);
    dataset = open_scratch_dataset("emnist");
    assert_last_picture(dataset, "egfh", 4);
    assert_holds(dataset, "0,1|10||");
    scratch_text("emnist/emnist-letters-train-images-idx3-ubyte", "");
    assert_dataset_refused("emnist", "different sets");
}

static void damaged_idx_files_are_refused(void **) {
    const char *name = "damaged/train-images-idx3-ubyte.gz";
    scratch_text(name, "<html>Not found</html>");
    assert_dataset_refused("damaged", "not an IDX file");
    write_gzip(name, IDX_IMAGES, sizeof IDX_IMAGES - 2);
    assert_dataset_refused("damaged", "truncated");
    FILE *file = fopen(write_gzip(name, IDX_IMAGES, sizeof IDX_IMAGES - 1), "r+be");
    assert_dataset_refused("damaged", "labels file is missing");
    if (!file)
        FAIL_TEST("cannot open %s", name);
    fseek(file, -8, SEEK_END);
    fputs("CRC!", file);
    fclose(file);
    assert_dataset_refused("damaged", "a damaged one");
}

static void cifar_records_become_pictures(void **) {
    static uint8_t record[2 + 3 * 1024] = {[0] = 19,  [1] = 7,          [2] = 'r',
                                           [3] = 'R', [2 + 1024] = 'g', [2 + 2048] = 'b'};
    const char *names[] = {"ten/bin/data_batch_1.bin", "ten/bin/data_batch_2.bin", "ten/bin/data_batch_3.bin",
                           "ten/bin/data_batch_4.bin", "ten/bin/test_batch.bin"};
    for (int i = 0; i < COUNT_OF(names); i++)
        scratch_bytes(names[i], record + 1, sizeof record - 1);
    assert_dataset_refused("ten", "data_batch_5.bin");
    scratch_bytes("ten/bin/data_batch_5.bin", record + 1, sizeof record - 2);
    assert_dataset_refused("ten", "truncated");
    scratch_bytes("ten/bin/data_batch_5.bin", record + 1, sizeof record - 1);
    scratch_text("ten/bin/batches.meta.txt", "a\nb\nc\nd\ne\nf\ng\nh\ni\nj\n\n");
    Dataset *dataset = open_scratch_dataset("ten");
    assert_last_picture(dataset, "rgbR", 4);
    assert_holds(dataset, "a,b,c,d,e,f,g,h,i,j|77777||7");

    scratch_bytes("hundred/train.bin", record, sizeof record);
    dataset = open_scratch_dataset("hundred");
    assert_last_picture(dataset, "rgbR", 4);
    assert_int_equal(dataset->classes.count, 100);
    assert_int_equal(dataset->splits[SPLIT_TRAIN].samples[0].label, 7);
    dataset_close(dataset);
}

static void write_three_samples(const char *name) {
    write_array(name, "<f4", "(3, 1)", (float[]){1, 2, 3}, 3 * sizeof(float));
}

static void array_labels_come_in_several_forms(void **) {
    write_three_samples("arrays/X_train.npy");
    assert_dataset_refused("arrays", "needs its labels in y_train.npy");
    write_three_samples("arrays/x_valid.npy");
    write_three_samples("arrays/x_test.npy");
    write_array("arrays/y_train.npy", "<i8", "(3,)", (int64_t[]){2, 0, 1}, 3 * sizeof(int64_t));
    write_array("arrays/y_valid.npy", "<f8", "(3, 1)", (double[]){1, 1, 0}, 3 * sizeof(double));
    assert_holds(open_scratch_dataset("arrays"), "0,1,2|201|110|");
    write_array("arrays/y_test.npy", "|b1", "(3, 4)", "\0\1\0\0\1\0\0\0\0\0\1\0", 12);
    assert_holds(open_scratch_dataset("arrays"), "0,1,2,3|201|110|102");

    write_array("arrays/y_test.npy", "|b1", "(3, 2)", "\0\1\1\1\1\0", 6);
    assert_dataset_refused("arrays", "y_test.npy[1]: the row is not one-hot");
    write_array("arrays/y_test.npy", "<f4", "(3,)", (float[]){0, 1, 0.5F}, 3 * sizeof(float));
    assert_dataset_refused("arrays", "y_test.npy[2]: the label 0.5");
    write_array("arrays/y_test.npy", "|i1", "(3,)", "\xff\0\0", 3);
    assert_dataset_refused("arrays", "the label -1");
    write_array("arrays/y_test.npy", "|u1", "(2,)", "\0\0", 2);
    assert_dataset_refused("arrays", "it has 2 labels");
    write_array("arrays/x_test.npy", "|u1", "(2, 1, 1)", "\0\0", 2);
    assert_dataset_refused("arrays", "holds uint8 pictures");
}

static void a_names_file_names_the_classes(void **) {
    write_three_samples("named/x.npy");
    write_array("named/y.npy", "|u1", "(3,)", "\1\0\1", 3);
    scratch_text("named/classes.txt", "\xef\xbb\xbfT-shirt/top \r\n\r\nAnkle boot");
    assert_holds(open_scratch_dataset("named"), "T-shirt/top,Ankle boot|101||");
    scratch_text("named/classes.txt", "\n");
    assert_dataset_refused("named", "no names");
    scratch_text("named/classes.txt", "shirt\n");
    assert_dataset_refused("named", "only 1 names");
    scratch_text("named/classes.txt", "shirt\nshirt\n");
    assert_dataset_refused("named", "both named 'shirt'");
}

static void assert_adopts(const char *name, char *const *names, const char *expected) {
    Dataset *dataset = open_scratch_dataset(name);
    Error error;
    if (dataset_adopt_classes(dataset, names, 3, &error)) {
        assert_holds(dataset, expected);
        return;
    }
    assert_contains(error.message, expected);
    dataset_close(dataset);
}

static void labels_are_renumbered_to_match_a_model(void **) {
    write_tree("subset", "cat/1.png dog/1.png");
    assert_adopts("subset", (char *[]){"dog", "ant", "cat"}, "dog,ant,cat|20||");
    assert_adopts("subset", (char *[]){"dogs", "ant", "cat"}, "'dog' is not among the model's 3 classes");
    assert_adopts("subset", (char *[]){"0", "1", "2"}, "'cat' is not among");
    write_three_samples("numbers/x.npy");
    write_array("numbers/y.npy", "|u1", "(3,)", "\1\0\2", 3);
    assert_adopts("numbers", (char *[]){"dog", "ant", "cat"}, "dog,ant,cat|102||");
    assert_adopts("numbers", (char *[]){"2", "1", "0"}, "2,1,0|120||");
}

/* Returns a mask of the samples held out. */
static uint64_t hold_out(int seed, float share, const int expected[3]) {
    Dataset *dataset = open_scratch_dataset("uneven");
    dataset_hold_out(dataset, &(DataSettings){.seed = seed, .validation = share});
    uint64_t masks[2] = {};
    int counts[3] = {};
    for (int split = SPLIT_TRAIN; split <= SPLIT_VALIDATION; split++)
        for (int i = 0; i < dataset->splits[split].count; i++) {
            const Sample *sample = &dataset->splits[split].samples[i];
            assert_ptr_equal(sample->source, dataset->sources[SPLIT_TRAIN]);
            masks[split] |= UINT64_C(1) << sample->index;
            counts[sample->label] += split == SPLIT_VALIDATION;
        }
    assert_memory_equal(counts, expected, sizeof counts);
    assert_int_equal(masks[0] ^ masks[1], (UINT64_C(1) << 51) - 1);
    assert_int_equal(dataset->splits[SPLIT_TEST].count, 1);
    dataset_close(dataset);
    return masks[SPLIT_VALIDATION];
}

static void the_held_out_split_is_stratified_and_seeded(void **) {
    for (int i = 0; i < 51; i++) {
        char name[32];
        snprintf(name, sizeof name, "uneven/train/%d/%d.png", (i >= 40) + (i >= 50), i);
        write_flat(name, 0);
    }
    write_flat("uneven/test/0/0.png", 0);
    const int fifth[] = {8, 2, 0};
    assert_true(hold_out(1, 0.2F, fifth) == hold_out(1, 0.2F, fifth));
    assert_true(hold_out(1, 0.2F, fifth) != hold_out(2, 0.2F, fifth));
    hold_out(1, 0.9F, (int[]){36, 9, 0});
    hold_out(1, 0, (int[]){0, 0, 0});
}

static uint64_t fingerprint(const char *name) {
    Dataset *dataset = open_scratch_dataset(name);
    uint64_t value = dataset->fingerprint;
    dataset_close(dataset);
    return value;
}

static void the_fingerprint_follows_the_data_not_its_place(void **) {
    write_tree("here", "a/1.png b/2.png");
    write_tree("far/away", "a/1.png b/2.png");
    write_tree("renamed", "a/1.png b/3.png");
    assert_true(fingerprint("here/") == fingerprint("far"));
    assert_true(fingerprint("here") != fingerprint("renamed"));
    write_three_samples("values/x.npy");
    write_array("values/y.npy", "|u1", "(3,)", "\1\0\1", 3);
    uint64_t before = fingerprint("values");
    write_array("values/x.npy", "<f4", "(3, 1)", (float[]){1, 2, 4}, 3 * sizeof(float));
    assert_true(fingerprint("values") != before);
}

static void assert_natural_shape(const char *name, const char *expected) {
    Dataset *dataset = open_scratch_dataset(name);
    Shape shape;
    Error error;
    assert_succeeds(dataset_natural_shape(dataset, &shape, &error), error);
    ShapeText text = shape_text(shape);
    assert_string_equal(text.text, expected);
    dataset_close(dataset);
}

static void the_natural_shape_is_the_typical_one(void **) {
    static uint8_t pixels[3 * 40 * 30];
    write_pnm("sizes/a/1.pgm", &(Image){pixels, 8, 6, 1, {}});
    write_pnm("sizes/a/2.pgm", &(Image){pixels, 40, 30, 1, {}});
    write_pnm("sizes/b/1.pgm", &(Image){pixels, 2, 2, 1, {}});
    scratch_text("sizes/b/broken.png", "");
    assert_natural_shape("sizes", "1x6x8");
    write_pnm("sizes/b/1.pgm", &(Image){pixels, 2, 2, 3, {}});
    assert_natural_shape("sizes", "3x6x8");
    write_array("keras/x.npy", "|u1", "(1, 30, 40, 3)", pixels, sizeof pixels);
    write_array("keras/y.npy", "|u1", "(1,)", pixels, 1);
    assert_natural_shape("keras", "3x30x40");
}

static void a_heading_in_the_names_file_does_not_pass_in_silence(void **) {
    write_array("headed/x.npy", "<f4", "(2, 1)", (float[]){0, 1}, sizeof(float[2]));
    write_array("headed/y.npy", "|u1", "(2,)", "\0\1", 2);
    scratch_text("headed/classes.txt", "label\ncat\ndog\n");
    record_notices();
    dataset_close(open_scratch_dataset("headed"));
    assert_contains(recorded_notices(),
                    "'dog' has no samples; the names file's first line, 'label', is class 0");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(class_folders_are_read_as_they_come),
        cmocka_unit_test(whatever_is_left_out_is_mentioned),
        cmocka_unit_test(doubtful_folders_are_refused),
        cmocka_unit_test(idx_files_are_read_in_every_spelling),
        cmocka_unit_test(damaged_idx_files_are_refused),
        cmocka_unit_test(cifar_records_become_pictures),
        cmocka_unit_test(array_labels_come_in_several_forms),
        cmocka_unit_test(a_names_file_names_the_classes),
        cmocka_unit_test(labels_are_renumbered_to_match_a_model),
        cmocka_unit_test(the_held_out_split_is_stratified_and_seeded),
        cmocka_unit_test(the_fingerprint_follows_the_data_not_its_place),
        cmocka_unit_test(the_natural_shape_is_the_typical_one),
        cmocka_unit_test(a_heading_in_the_names_file_does_not_pass_in_silence),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
