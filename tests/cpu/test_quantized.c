// The kernels for bytes and for weights of a few bits against their reference kernels. These are
// the ones that each instruction set does in its own way.
#include "ops/quantized.h"
#include "support/trial.h"

static ElementType byte_type(Trial *trial) {
    return trial_chance(trial, 50) ? SARD_UINT8 : SARD_INT8;
}

// Over the type's whole range or half of it, and often at an end, where sums overflow first.
static Datum *bytes(Trial *trial, ElementType type, int rank, const int64_t *dims) {
    Datum *datum = datum_tensor(trial->arena, type, rank, dims);
    int64_t span = trial_chance(trial, 50) ? 256 : 128, low = type == SARD_INT8 ? -span / 2 : 0;
    for (int64_t i = 0; i < datum->tensor.count; i++)
        ((uint8_t *)datum->tensor.data)[i] =
            (uint8_t)(low + clamp(trial_integer(trial, -span / 2, span * 3 / 2), 0, span - 1));
    return datum;
}

static Value *constant(Trial *trial, Datum *datum) {
    return graph_add_constant(trial->builder.graph, "", datum);
}

static Value *zero_points(Trial *trial, ElementType type, int64_t count) {
    return trial_chance(trial, 30) ? NULL : constant(trial, bytes(trial, type, 1, &count));
}

static Value *integer_product(Trial *trial) {
    int64_t rows = trial_integer(trial, 1, 30), depth = trial_integer(trial, 1, 150);
    int64_t columns = trial_integer(trial, 1, 90);
    ElementType left = byte_type(trial), right = byte_type(trial);
    Value *a = trial_feed(trial, bytes(trial, left, DIMS(rows, depth)));
    Value *b = (trial_chance(trial, 30) ? trial_feed : constant)(
        trial, bytes(trial, right, DIMS(depth, columns)));
    Value *a_zero = zero_points(trial, left, 1);
    Value *b_zero = zero_points(trial, right, trial_chance(trial, 50) ? 1 : columns);
    return emit(&trial->builder, VALUES(a, b, a_zero, b_zero), "MatMulInteger");
}

static void integer_products_are_exact(void **state) {
    trial_compare(*state, (Comparison){integer_product, 80, "int8 gemm", 0, false});
}

static Value *number(Trial *trial, double value) {
    return emit_scalar(&trial->builder, SARD_FLOAT32, value);
}

// Floats hold every step exactly.
static Value *scaled_product(Trial *trial) {
    int64_t rows = trial_integer(trial, 1, 40), columns = 2 * trial_integer(trial, 1, 70);
    Value *a = trial_feed(trial, bytes(trial, byte_type(trial), DIMS(rows, 12)));
    Value *b = constant(trial, bytes(trial, SARD_INT8, DIMS(12, columns)));
    Value *scale = number(trial, 1. / 64), *bias = number(trial, 2.5);
    Value *step = trial_chance(trial, 50) ? number(trial, 8) : NULL;
    Value *zero = step ? constant(trial, bytes(trial, byte_type(trial), DIMS(1))) : NULL;
    return emit(&trial->builder, VALUES(a, b, NULL, NULL, scale, bias, NULL, step, zero),
                "MatMulInteger");
}

static Value *scaled_depthwise(Trial *trial) {
    int64_t channels = 2 * trial_integer(trial, 1, 70), kernel = trial_integer(trial, 2, 3);
    ElementType left = byte_type(trial), right = byte_type(trial);
    Value *x =
        trial_feed(trial, bytes(trial, left, DIMS(1, channels, 5, trial_integer(trial, 2, 7))));
    Value *w = constant(trial, bytes(trial, right, DIMS(channels, 1, kernel, kernel)));
    Value *x_zero = zero_points(trial, left, 1);
    Value *w_zero = right == SARD_UINT8 && trial_chance(trial, 70)
                        ? emit_scalar(&trial->builder, right, 128)
                        : NULL;
    Datum *scales = datum_tensor(trial->arena, SARD_FLOAT32, 1, &channels);
    for (int64_t i = 0; i < channels; i++)
        ((float *)scales->tensor.data)[i] = (float)trial_integer(trial, 1, 8) / 512;
    Value *zero = constant(trial, bytes(trial, byte_type(trial), DIMS(1)));
    return emit(&trial->builder,
                VALUES(x, w, x_zero, w_zero, constant(trial, scales), number(trial, 2.5), NULL,
                       number(trial, 4), zero),
                "ConvInteger group=%d pads=[1,0,1,1]", (int)channels);
}

static void scaled_products_are_exact(void **state) {
    trial_compare(*state, (Comparison){scaled_product, 60, "int8 gemm", 0, false});
    trial_compare(*state, (Comparison){scaled_depthwise, 40, "int8 depthwise", 0, false});
}

static Value *integer_convolution(Trial *trial, int64_t groups, int64_t channels, int64_t filters) {
    ElementType left = byte_type(trial), right = byte_type(trial);
    int64_t side = trial_integer(trial, 3, 8), kernel = trial_integer(trial, 1, 3);
    Value *x = trial_feed(trial, bytes(trial, left, DIMS(1, groups * channels, side, side + 1)));
    Value *w =
        constant(trial, bytes(trial, right, DIMS(groups * filters, channels, kernel, kernel)));
    Value *x_zero = zero_points(trial, left, 1), *w_zero = zero_points(trial, right, 1);
    return emit(&trial->builder, VALUES(x, w, x_zero, w_zero),
                "ConvInteger group=%d pads=[1,0,1,1] strides=[%d,1]", (int)groups,
                (int)trial_integer(trial, 1, 2));
}

static Value *dense_convolution(Trial *trial) {
    int64_t groups = trial_integer(trial, 1, 2), channels = trial_integer(trial, 2, 20);
    return integer_convolution(trial, groups, channels, trial_integer(trial, 1, 24));
}

static Value *depthwise_convolution(Trial *trial) {
    return integer_convolution(trial, trial_integer(trial, 2, 80), 1, 1);
}

static void integer_convolutions_are_exact(void **state) {
    trial_compare(*state, (Comparison){dense_convolution, 40, "int8 gemm", 0, false});
    trial_compare(*state, (Comparison){depthwise_convolution, 30, "int8 depthwise", 0, false});
}

// Many quotients are ties, and many are beyond the type's range.
static Value *quantization(Trial *trial) {
    Datum *x = datum_tensor(trial->arena, SARD_FLOAT32, DIMS(trial_integer(trial, 1, 200)));
    for (int64_t i = 0; i < x->tensor.count; i++)
        ((float *)x->tensor.data)[i] = (float)trial_integer(trial, -1200, 1200) / 16;
    Value *input = trial_feed(trial, x), *scale = emit_scalar(&trial->builder, SARD_FLOAT32, 0.25);
    Value *zero = zero_points(trial, byte_type(trial), 1);
    return emit(&trial->builder, VALUES(input, scale, zero), "QuantizeLinear");
}

static Value *look_up(Trial *trial) {
    int64_t count = trial_integer(trial, 1, 600);
    Value *x = trial_feed(trial, bytes(trial, SARD_UINT8, 1, &count));
    Value *table = constant(trial, bytes(trial, SARD_UINT8, DIMS(BYTE_VALUES)));
    return emit(&trial->builder, VALUES(x, table), "LookUp");
}

static void conversions_are_exact(void **state) {
    trial_compare(*state, (Comparison){quantization, 30, "quantize", 0, false});
    trial_compare(*state, (Comparison){look_up, 20, "look up", 0, false});
}

// Bytes hold these exactly, since every group reaches the same extreme.
static Value *activations(Trial *trial, int64_t rows, int64_t depth) {
    Datum *a = datum_tensor(trial->arena, SARD_FLOAT32, DIMS(rows, depth));
    for (int64_t i = 0; i < a->tensor.count; i++)
        ((float *)a->tensor.data)[i] =
            (float)(i % depth % 16 ? trial_integer(trial, -127, 127) : 127) / 64;
    return trial_feed(trial, a);
}

static Value *low_bit_product(Trial *trial) {
    int64_t rows = trial_integer(trial, 1, 10), depth = trial_integer(trial, 1, 200);
    int64_t columns = trial_integer(trial, 1, 40), bits = 2 << trial_integer(trial, 0, 2);
    int64_t block = 16 << trial_integer(trial, 0, 2), blocks = divide_up(depth, block);
    Value *a = activations(trial, rows, depth);
    Value *b = constant(trial, bytes(trial, SARD_UINT8, DIMS(columns, blocks, block * bits / 8)));
    Value *scales = trial_weight(trial, DIMS(columns, blocks));
    Value *zeros = zero_points(trial, SARD_UINT8, columns * divide_up(blocks * bits, 8));
    return emit(&trial->builder, VALUES(a, b, scales, zeros),
                "MatMulNBits K=%d N=%d bits=%d block_size=%d accuracy_level=%d", (int)depth,
                (int)columns, (int)bits, (int)block, trial_chance(trial, 70) ? 4 : 0);
}

static void low_bit_products_agree(void **state) {
    trial_compare(*state, (Comparison){low_bit_product, 120, "low-bit gemm, int8", 2e-5, false});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(integer_products_are_exact),     TEST(scaled_products_are_exact),
        TEST(integer_convolutions_are_exact), TEST(conversions_are_exact),
        TEST(low_bit_products_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
