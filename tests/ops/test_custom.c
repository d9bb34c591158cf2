// Custom operators, through sard.h. The models are written with the library's own encoder.
#include "onnx/proto.h"
#include "support/harness.h"

#include <string.h>

enum { FACTOR, OFFSETS, LABEL };

static const SardAttribute attributes[] = {
    [FACTOR] = {.name = "factor", .kind = SARD_ATTRIBUTE_NUMBER, .required = true},
    [OFFSETS] = {.name = "offsets",
                 .kind = SARD_ATTRIBUTE_INTEGERS,
                 .integers = {(const int64_t[]){10, 20}, 2}},
    [LABEL] = {.name = "label", .kind = SARD_ATTRIBUTE_TEXT, .text = {"abc", 3}},
};

// y = x * factor + the last offset + the label's length. It fails on a negative first element.
static SardStatus scale_run(const SardCall *call, const SardTensor *outputs, SardError *error) {
    (void)error;
    const SardAttribute *given = call->attributes;
    const float *x = call->inputs[0].data;
    ++*(int *)call->user;
    if (x[0] < 0 || call->inputs[1].type != SARD_UNDEFINED) return SARD_INVALID_ARGUMENT;
    int64_t offset = given[OFFSETS].integers.items[given[OFFSETS].integers.count - 1];
    for (int64_t i = 0; i < outputs[0].dims[0]; i++)
        ((float *)outputs[0].data)[i] =
            x[i] * given[FACTOR].number + (float)offset + (float)given[LABEL].text.length;
    return SARD_OK;
}

static SardStatus unsteady_shape(const SardCall *call, SardShape *outputs, SardError *error) {
    (void)error;
    outputs[0].type = call->inputs[0].dims[0] < 0 ? SARD_FLOAT32 : SARD_FLOAT64;
    return SARD_OK;
}

static int run_count;

static const SardOperator scale = {.size = sizeof scale,
                                   .domain = "test",
                                   .name = "Scale",
                                   .input_count = 2,
                                   .optional_input_count = 1,
                                   .output_count = 1,
                                   .attributes = attributes,
                                   .attribute_count = COUNT_OF(attributes),
                                   .run = scale_run,
                                   .user = &run_count};

// y = Scale(x) for a float vector, with one attribute of the value 2.0.
static String make_model(Arena *arena, const char *attribute) {
    KindProto vector = {.elem_type = SARD_FLOAT32,
                        .shape = &(ShapeProto){.dim = {&(DimensionProto){.dim_param = "n"}, 1}}};
    ValueInfoProto x = {.name = "x", .type = &(TypeProto){.kinds = {&vector}}}, y = {.name = "y"};
    NodeProto node = {.op_type = "Scale",
                      .domain = "test",
                      .input = {&x.name, 1},
                      .output = {&y.name, 1},
                      .attribute = {&(AttributeProto){.name = attribute, .f = 2}, 1}};
    GraphProto graph = {.node = {&node, 1}, .input = {&x, 1}, .output = {&y, 1}};
    ModelProto model = {.graph = &graph,
                        .opset_import = {&(OpsetProto){.domain = "test", .version = 1}, 1}};
    Pieces pieces = {0};
    wire_encode(arena, &model_layout, &model, &pieces);
    return pieces.items[0];
}

// The engine is loaded from a copy of the options, and both are freed before it runs.
static SardStatus load_and_run(String model, const SardOperator *definition, float *numbers,
                               SardError *error) {
    SardOptions *options, *copy;
    SardEngine *engine;
    SardValue *value;
    ASSERT_OK(sard_options_create(&options, error), error);
    ASSERT_OK(sard_options_add_operator(options, definition, error), error);
    ASSERT_OK(sard_options_copy(options, &copy, error), error);
    sard_options_free(options);
    SardStatus status = sard_engine_load_bytes(model.bytes, model.length, copy, &engine, error);
    sard_options_free(copy);
    if (status) return status;
    SardTensor tensor = {.type = SARD_FLOAT32, .rank = 1, .dims = &(int64_t){2}, .data = numbers};
    ASSERT_OK(sard_tensor_create(&tensor, &value, error), error);
    status = sard_run(engine, &value, &value, NULL, error);
    sard_value_free(value);
    sard_engine_free(engine);
    return status;
}

static void assert_fails(SardStatus status, const SardError *error, const char *words) {
    assert_int_not_equal(status, SARD_OK);
    if (!strstr(error->message, words)) fail_msg("'%s' lacks '%s'", error->message, words);
}

static void the_kernel_sees_given_and_default_attributes(void **state) {
    SardError error;
    float numbers[] = {1, 2};
    run_count = 0;
    ASSERT_OK(load_and_run(make_model(*state, "factor"), &scale, numbers, &error), &error);
    assert_memory_equal(numbers, ((float[]){25, 27}), sizeof numbers);
    assert_int_equal(run_count, 1);
}

static void a_node_with_the_wrong_attributes_is_refused(void **state) {
    SardError error;
    assert_fails(load_and_run(make_model(*state, "other"), &scale, NULL, &error), &error,
                 "unknown attribute 'other'");
    assert_fails(load_and_run(make_model(*state, "label"), &scale, NULL, &error), &error,
                 "'label' is a float, expected a string");
}

static void a_failure_of_the_callers_code_names_the_node(void **state) {
    SardError error;
    String model = make_model(*state, "factor");
    assert_fails(load_and_run(model, &scale, (float[]){-1, 2}, &error), &error,
                 "node 'y' (Scale): its own code failed");
    SardOperator unsteady = scale;
    unsteady.shape = unsteady_shape;
    assert_fails(load_and_run(model, &unsteady, (float[]){1, 2}, &error), &error,
                 "changed the type or rank");
}

static void a_faulty_definition_is_refused(void **state) {
    (void)state;
    SardError error;
    SardOptions *options;
    ASSERT_OK(sard_options_create(&options, &error), &error);
    SardOperator faulty[] = {scale, scale, scale, scale, scale};
    faulty[0].is_open = true;
    faulty[1].run = NULL;
    faulty[2].output_count = 25;
    faulty[3].optional_input_count = 2;
    faulty[4].attributes = NULL;
    for (size_t i = 0; i < COUNT_OF(faulty); i++)
        assert_fails(sard_options_add_operator(options, &faulty[i], &error), &error, "cannot add");
    assert_fails(sard_options_add_operator(options, &(SardOperator){0}, &error), &error,
                 "expected sizeof(SardOperator)");
    struct {
        SardOperator known;
        size_t later;
    } newer = {scale, 1};
    newer.known.size = sizeof newer;
    assert_fails(sard_options_add_operator(options, &newer.known, &error), &error, "newer version");
    newer.later = 0;
    ASSERT_OK(sard_options_add_operator(options, &newer.known, &error), &error);
    assert_fails(sard_options_add_operator(options, &scale, &error), &error, "added already");
    sard_options_free(options);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_kernel_sees_given_and_default_attributes),
        TEST(a_node_with_the_wrong_attributes_is_refused),
        TEST(a_failure_of_the_callers_code_names_the_node),
        TEST(a_faulty_definition_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
