// Col2Im, which adds sliding blocks back into an image.
#include "ops/neural/arithmetic.h"
#include "ops/neural/sliding.h"

enum { COLUMNS_INPUT, COLUMNS_IMAGE_SHAPE, COLUMNS_BLOCK_SHAPE };

static Status columns_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    return window_prepare(attributes, error);
}

static Status columns_shape(const ShapeCall *call, Error *error) {
    const Window *window = call->attributes;
    const Shape *input = &call->inputs[COLUMNS_INPUT], *image = &call->inputs[COLUMNS_IMAGE_SHAPE];
    const Shape *block = &call->inputs[COLUMNS_BLOCK_SHAPE];
    Shape *output = &call->outputs[0];
    TRY(expect_rank(input, "the input", 3, 3, error));
    TRY(expect_rank(image, "image_shape", 1, 1, error));
    TRY(EXPECT_DIMS(block, "block_shape", error, image->dims[0]));
    if (!dim_is_integer(image->dims[0])) return SARD_OK;
    TRY(rank_check(image->dims[0].number + 2, error));
    int spatial = (int)image->dims[0].number;
    TRY(window_check(window, spatial, NULL, error));

    Dim block_size = dim_integer(1), block_count = dim_integer(1);
    output->rank = 2 + spatial;
    for (int i = 0; i < spatial; i++) {
        Dim kernel = shape_element(block, i);
        if (dim_is_integer(kernel)) TRY(expect_size(kernel.number, "a block's size", 1, error));
        output->dims[2 + i] = shape_element(image, i);
        Dim count = window_output(window, i, spatial, output->dims[2 + i], kernel);
        REQUIRE(!dim_at_most(count, dim_integer(0)), error,
                "along axis %d the blocks are larger than the image with its padding", 2 + i);
        block_size = dim_multiply(block_size, kernel);
        block_count = dim_multiply(block_count, count);
    }
    REQUIRE(!dim_is_invalid(block_count), error, "the number of blocks overflows");
    output->dims[0] = input->dims[0];
    output->dims[1] = dim_divide(input->dims[1], block_size);
    return EXPECT_DIMS(input, "the input", error, input->dims[0],
                       dim_multiply(output->dims[1], block_size), block_count);
}

static Status columns_reference(const RunCall *call, Error *error) {
    (void)error;
    const Tensor *input = &call->inputs[COLUMNS_INPUT], *block = &call->inputs[COLUMNS_BLOCK_SHAPE];
    const Tensor *output = &call->outputs[0];
    Window window = *(const Window *)call->attributes;
    window.kernel_shape = (Integers){block->data, (size_t)block->count};
    WindowAxis axes[MAX_SPATIAL];
    window_resolve(&window, output, NULL, axes);
    int64_t taps = input->dims[1] / output->dims[1], blocks = input->dims[2];
    int64_t *targets = ARENA_ARRAY(call->scratch, int64_t, (size_t)blocks);
    tensor_clear(output);
    for (int64_t tap = 0; tap < taps; tap++) {
        window_sources(axes, output->rank - 2, tap, targets);
        for (int64_t row = 0; row < count_before(output, 2); row++)
            for (int64_t i = 0; i < blocks; i++) {
                if (targets[i] < 0) continue;
                int64_t from = (row * taps + tap) * blocks + i,
                        to = row * output->strides[1] + targets[i];
                if (input->type == SARD_FLOAT64)
                    ((double *)output->data)[to] += ((double *)input->data)[from];
                else ((uint64_t *)output->data)[to] += ((uint64_t *)input->data)[from];
            }
    }
    return SARD_OK;
}

static const Field columns_fields[] = {
    {FIELD(Window, strides)}, {FIELD(Window, dilations)}, {FIELD(Window, pads)}, {0}};

const Operator columns_operators[] = {
    {.name = "Col2Im",
     .opsets = {18, OPSET_LATEST},
     .signature = "input:T image_shape:int64! block_shape:int64! -> T",
     .types = TYPES_NUMBER | TYPE_BIT(SARD_BOOL),
     .flags = OPERATOR_WIDENS | OPERATOR_SYMBOLIC,
     ATTRIBUTES(Window, columns_fields, .auto_pad = PAD_EXPLICIT),
     .prepare = columns_prepare,
     .shape = columns_shape,
     .reference = columns_reference},
    {0},
};
