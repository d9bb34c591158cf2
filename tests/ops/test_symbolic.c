// What is proven of shapes and of small integer tensors, and what must stay unknown.
#include "ops/builder.h"
#include "support/harness.h"

// A graph with the input x of shape [batch, length, 768].
typedef struct {
    Builder builder;
    Error error;
    Value *x;
    Dim batch, length;
} Scene;

static Value *add_input(Scene *scene, ElementType type, int rank, const Dim *dims) {
    Shape shape = shape_unranked(type);
    shape_set_dims(&shape, rank, dims);
    return graph_add_input(scene->builder.graph, "input", &shape);
}

static Scene *scene_create(Arena *arena) {
    Scene *scene = ARENA_NEW(arena, Scene);
    scene->builder = (Builder){.graph = graph_create(arena), .error = &scene->error};
    scene->x =
        add_input(scene, SARD_FLOAT32, 3, (Dim[]){dim_unknown(), dim_unknown(), dim_integer(768)});
    scene->batch = scene->x->shape.dims[0];
    scene->length = scene->x->shape.dims[1];
    return scene;
}

// These use the variable `scene`.
#define OP(text, ...) emit(&scene->builder, VALUES(__VA_ARGS__), text)
#define INTEGERS(...) EMIT_INTEGERS(&scene->builder, __VA_ARGS__)
#define SCALAR(number) emit_scalar(&scene->builder, SARD_INT64, number)
#define SIZE(axis) OP("Gather", OP("Shape", scene->x), INTEGERS(axis))
#define SHAPE(...) OP("Concat axis=0", __VA_ARGS__)

#define ASSERT_DIMS(value, ...)                          \
    do {                                                 \
        Shape expected = {0}, found = (value)->shape;    \
        SHAPE_SET(&expected, __VA_ARGS__);               \
        ASSERT_OK(scene->builder.status, &scene->error); \
        assert_true(shape_same_dims(&found, &expected)); \
    } while (0)

static Dim first_element(const Scene *scene, const Value *value) {
    ASSERT_OK(scene->builder.status, &scene->error);
    return shape_element(&value->shape, 0);
}

static void splitting_and_merging_heads_keeps_every_size(void **state) {
    Scene *scene = scene_create(*state);
    Dim batch = scene->batch, length = scene->length;
    Value *heads = OP("Reshape", scene->x, SHAPE(SIZE(0), SIZE(1), INTEGERS(-1, 64)));
    ASSERT_DIMS(heads, batch, length, dim_integer(12), dim_integer(64));
    Value *rows = OP("Reshape", heads, INTEGERS(-1, 768));
    ASSERT_DIMS(rows, dim_multiply(batch, length), dim_integer(768));
    ASSERT_DIMS(OP("Reshape", rows, OP("Shape", scene->x)), batch, length, dim_integer(768));
    Value *stacked = SHAPE(OP("Mul", SIZE(0), INTEGERS(12)), INTEGERS(-1, 64));
    ASSERT_DIMS(OP("Reshape", heads, stacked), dim_multiply(batch, dim_integer(12)), length,
                dim_integer(64));
}

static void a_size_that_may_be_zero_is_not_trusted_where_zero_would_copy(void **state) {
    Scene *scene = scene_create(*state);
    Value *other = add_input(scene, SARD_FLOAT32, 2, (Dim[]){dim_unknown(), dim_unknown()});
    Value *shape = SHAPE(OP("Shape", other), INTEGERS(768));
    Value *copying = OP("Reshape", scene->x, shape);
    assert_false(dim_equal(copying->shape.dims[0], other->shape.dims[0]));
    assert_true(dim_is(copying->shape.dims[2], 768));
    ASSERT_DIMS(OP("Reshape allowzero=1", scene->x, shape), other->shape.dims[0],
                other->shape.dims[1], dim_integer(768));
}

static void expanding_with_minus_one_for_as_it_is_keeps_every_size(void **state) {
    Scene *scene = scene_create(*state);
    Value *wanted = SHAPE(SIZE(0), INTEGERS(-1, -1));
    Value *ones = OP("Expand", SCALAR(1), OP("Shape", wanted));
    Value *shape = OP("Where", OP("Equal", wanted, OP("Neg", ones)), ones, wanted);
    Value *token =
        add_input(scene, SARD_FLOAT32, 3, (Dim[]){dim_integer(1), dim_integer(1), dim_integer(8)});
    ASSERT_DIMS(OP("Expand", token, shape), scene->batch, dim_integer(1), dim_integer(8));
}

static void ranges_slices_and_pads_have_symbolic_lengths(void **state) {
    Scene *scene = scene_create(*state);
    Dim batch = scene->batch, length = scene->length;
    Value *past = OP("Squeeze", SIZE(0)), *total = OP("Add", past, OP("Squeeze", SIZE(1)));
    ASSERT_DIMS(OP("Range", past, total, SCALAR(1)), length);
    Value *half = OP("Div", SIZE(-1), INTEGERS(2));
    ASSERT_DIMS(OP("Slice", scene->x, half, INTEGERS(INT64_MAX), INTEGERS(2)), batch, length,
                dim_integer(384));
    ASSERT_DIMS(OP("Slice", scene->x, INTEGERS(0), SIZE(1), INTEGERS(1)), batch, length,
                dim_integer(768));
    ASSERT_DIMS(OP("Pad", scene->x, SHAPE(INTEGERS(0, 2, 0, 0), SIZE(0), INTEGERS(0))), batch,
                dim_add(dim_add(length, batch), dim_integer(2)), dim_integer(768));
}

static void sizes_survive_a_cast_to_int32_but_not_to_a_narrower_type(void **state) {
    Scene *scene = scene_create(*state);
    Value *product = OP("ReduceProd", OP("Cast to=int32", OP("Shape end=2", scene->x)));
    assert_true(
        dim_equal(first_element(scene, product), dim_multiply(scene->batch, scene->length)));
    assert_true(dim_is_unknown(first_element(scene, OP("Cast to=int8", SIZE(0)))));
    assert_true(dim_is(first_element(scene, OP("Cast to=uint8", SIZE(2))), 0));
}

static void nothing_is_claimed_that_depends_on_an_unproven_sign(void **state) {
    Scene *scene = scene_create(*state);
    Value *difference = OP("Sub", SIZE(0), SIZE(1));
    assert_true(dim_is_unknown(first_element(scene, OP("Div", difference, INTEGERS(2)))));
    assert_true(dim_is_unknown(first_element(scene, OP("Mod", difference, INTEGERS(2)))));
    assert_true(dim_is_unknown(first_element(scene, OP("Greater", SIZE(0), INTEGERS(0)))));
    assert_true(dim_is_unknown(first_element(scene, OP("Equal", SIZE(0), SIZE(1)))));
    assert_true(dim_is(first_element(scene, OP("Less", SIZE(0), INTEGERS(0))), 0));
    // A start of minus zero is the beginning, so the last n elements may be all of them.
    Value *tail = OP("Slice", scene->x, OP("Neg", SIZE(1)), INTEGERS(INT64_MAX), INTEGERS(2));
    assert_false(dim_at_most(tail->shape.dims[2], scene->length));
}

static void a_bad_index_or_divisor_is_left_for_the_run_to_report(void **state) {
    Scene *scene = scene_create(*state);
    assert_true(dim_is_unknown(first_element(scene, SIZE(3))));
    assert_true(dim_is_unknown(first_element(scene, OP("Div", SIZE(2), INTEGERS(0)))));
    assert_true(dim_is_unknown(first_element(scene, OP("Div", SIZE(0), INTEGERS(0)))));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(splitting_and_merging_heads_keeps_every_size),
        TEST(a_size_that_may_be_zero_is_not_trusted_where_zero_would_copy),
        TEST(expanding_with_minus_one_for_as_it_is_keeps_every_size),
        TEST(ranges_slices_and_pads_have_symbolic_lengths),
        TEST(sizes_survive_a_cast_to_int32_but_not_to_a_narrower_type),
        TEST(nothing_is_claimed_that_depends_on_an_unproven_sign),
        TEST(a_bad_index_or_divisor_is_left_for_the_run_to_report),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
