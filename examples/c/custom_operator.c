// Adds an operator of one's own, and runs a model that uses it.
//
// example.MovingSum(x), with the attribute `width`, gives the sum of each run of that many
// neighbours along the last axis. The model needs one float vector as input, and one as output.
#include <stdio.h>
#include <stdlib.h>

#include "sard.h"

enum { WIDTH }; // Positions among the attributes.

static const SardAttribute attributes[] = {
    [WIDTH] = {.name = "width", .kind = SARD_ATTRIBUTE_INTEGER, .integer = 2},
};

static SardStatus refuse(SardError *error, const char *message) {
    (void)snprintf(error->message, sizeof error->message, "%s", message);
    return SARD_INVALID_MODEL;
}

static SardStatus moving_sum_shape(const SardCall *call, SardShape *outputs, SardError *error) {
    const SardTensor *x = &call->inputs[0];
    int64_t width = call->attributes[WIDTH].integer;
    if (x->type != SARD_FLOAT32 || x->rank == 0) return refuse(error, "x must be a float array");
    if (width < 1) return refuse(error, "width must be at least 1");

    outputs[0].type = SARD_FLOAT32;
    outputs[0].rank = x->rank;
    for (int i = 0; i < x->rank; i++) {
        int64_t size = x->dims[i];
        outputs[0].dims[i] = i < x->rank - 1 ? size : size < width ? 0 : size - width + 1;
    }
    return SARD_OK;
}

static SardStatus moving_sum_run(const SardCall *call, const SardTensor *outputs,
                                 SardError *error) {
    (void)error;
    const SardTensor *x = &call->inputs[0];
    int64_t rows = 1, width = call->attributes[WIDTH].integer;
    int64_t length = x->dims[x->rank - 1], count = outputs[0].dims[x->rank - 1];
    for (int i = 0; i < x->rank - 1; i++) rows *= x->dims[i];

    const float *source = x->data;
    float *target = outputs[0].data;
    for (int64_t row = 0; row < rows; row++, source += length, target += count)
        for (int64_t i = 0; i < count; i++) {
            target[i] = 0;
            for (int64_t k = 0; k < width; k++) target[i] += source[i + k];
        }
    return SARD_OK;
}

static const SardOperator moving_sum = {
    .size = sizeof(SardOperator),
    .domain = "example",
    .name = "MovingSum",
    .input_count = 1,
    .output_count = 1,
    .attributes = attributes,
    .attribute_count = sizeof attributes / sizeof *attributes,
    .shape = moving_sum_shape,
    .run = moving_sum_run,
};

static SardError error;

static void check(SardStatus status) {
    if (status == SARD_OK) return;
    (void)fprintf(stderr, "%s\n", error.message);
    exit(EXIT_FAILURE);
}

int main(int count, char **words) {
    if (count != 2) check(refuse(&error, "usage: custom_operator MODEL"));
    SardOptions *options;
    SardEngine *engine;
    check(sard_options_create(&options, &error));
    check(sard_options_add_operator(options, &moving_sum, &error));
    check(sard_engine_load(words[1], options, &engine, &error));
    sard_options_free(options);
    const SardModelInfo *info = sard_engine_info(engine);
    if (info->input_count != 1 || info->output_count != 1)
        check(refuse(&error, "the model must have one input and one output"));

    float numbers[] = {1, 2, 4, 8, 16};
    SardTensor x = {.type = SARD_FLOAT32, .rank = 1, .dims = (int64_t[]){5}, .data = numbers}, y;
    SardValue *input, *output = NULL;
    check(sard_tensor_create(&x, &input, &error));
    check(sard_run(engine, &input, &output, NULL, &error));
    if (!sard_tensor_describe(output, &y) || y.type != SARD_FLOAT32 || y.rank != 1)
        check(refuse(&error, "the model's output must be a float vector"));
    for (int64_t i = 0; i < y.dims[0]; i++) printf("%g\n", ((const float *)y.data)[i]);

    sard_value_free(output);
    sard_value_free(input);
    sard_engine_free(engine);
    return EXIT_SUCCESS;
}
