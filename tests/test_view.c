/* Strided views, against offsets worked out by hand and against walking every element. */
#include "support/testing.h"

#include "base/random.h"
#include "compute/view.h"

static void expect_view(View view, View expected) {
    assert_int_equal(view.rank, expected.rank);
    assert_int_equal(view.offset, expected.offset);
    assert_memory_equal(view.sizes, expected.sizes, (size_t)view.rank * sizeof(int64_t));
    assert_memory_equal(view.strides, expected.strides, (size_t)view.rank * sizeof(int64_t));
}

static void views_follow_pytorchs_axes(void **) {
    View image = view_of(image_shape(2, 6, 4, 5));
    expect_view(image, (View){4, {2, 6, 4, 5}, {120, 1, 30, 6}});
    expect_view(view_narrow(image, 3, 4, 3, -2), (View){4, {2, 6, 4, 3}, {120, 1, 30, -12}, 24});
    assert_int_equal(view_offset(image, 120 + 2 * 20 + 3 * 5 + 4), 120 + 2 + 3 * 30 + 4 * 6);
    expect_view(view_select(image, 2, 3), (View){3, {2, 6, 5}, {120, 1, 6}, 90});
    expect_view(view_split(image, 1, 2), (View){5, {2, 3, 2, 4, 5}, {120, 2, 1, 30, 6}});
    expect_view(view_broadcast(view_of((Shape){2, {4, 1}}), image_shape(2, 6, 4, 5)),
                (View){4, {2, 6, 4, 5}, {0, 0, 1, 0}});
    View written = view_of((Shape){4, {2, 4, 5, 6}});
    assert_true(views_coincide(view_permute(image, (int[]){0, 2, 3, 1}), written));
    assert_false(views_coincide(image, view_of((Shape){4, {2, 6, 4, 5}})));
}

static void shapes_broadcast_and_reshape_as_in_numpy(void **) {
    Shape result;
    assert_true(shape_broadcast((Shape){2, {4, 1}}, image_shape(2, 6, 1, 5), &result));
    assert_true(shape_same_sizes(result, image_shape(2, 6, 4, 5)) && result.channels_last);
    assert_false(shape_broadcast((Shape){2, {4, 2}}, image_shape(2, 6, 1, 5), &result));
    assert_true(shape_same_order(image_shape(2, 6, 1, 1), (Shape){3, {2, 2, 3}}));
    assert_true(shape_same_order(image_shape(2, 6, 4, 5), image_shape(2, 6, 10, 2)));
    assert_false(shape_same_order(image_shape(2, 6, 4, 5), (Shape){2, {2, 120}}));
}

static void simplified_views_pair_the_same_elements(void **) {
    View pair[] = {view_of(image_shape(2, 6, 4, 5)),
                   view_broadcast(view_of(image_shape(1, 6, 1, 1)), image_shape(2, 6, 4, 5))};
    views_simplify(pair, 2);
    expect_view(pair[1], (View){2, {40, 6}, {0, 1}});

    Random random = {1};
    for (int trial = 0; trial < 500; trial++) {
        Shape shape = {4, .channels_last = trial & 1}, other = {4, .channels_last = trial & 2};
        for (int axis = 0; axis < 4; axis++) {
            shape.sizes[axis] = 1 + (int)random_below(&random, 3);
            other.sizes[axis] = random_below(&random, 3) ? shape.sizes[axis] : 1;
        }
        View views[] = {view_of(shape), view_broadcast(view_of(other), shape)};
        if (trial & 4)
            views[1] = view_narrow(views[1], 2, shape.sizes[2] - 1, shape.sizes[2], -1);
        int64_t partners[3 * 3 * 3 * 3] = {};
        for (int64_t i = 0; i < shape_count(shape); i++)
            partners[view_offset(views[0], i)] = view_offset(views[1], i);
        views_simplify(views, 2);
        expect_view(view_select(view_insert(views[0], 0, 2), 0, 1), views[0]);
        assert_int_equal(view_count(views[1]), shape_count(shape));
        for (int64_t i = 0; i < shape_count(shape); i++) {
            assert_int_equal(view_offset(views[0], i), i);
            assert_int_equal(view_offset(views[1], i), partners[i]);
        }
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(views_follow_pytorchs_axes),
        cmocka_unit_test(shapes_broadcast_and_reshape_as_in_numpy),
        cmocka_unit_test(simplified_views_pair_the_same_elements),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
