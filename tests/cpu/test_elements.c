// Element-wise kernels, those along rows, and copies against their reference kernels.
#include "ops/elementwise.h"
#include "support/trial.h"

#include <float.h>
#include <math.h>

// One axis is long, so that there are whole vectors, tails and more than one block.
static Tensor random_dims(Trial *trial, int least_rank) {
    int rank = (int)trial_integer(trial, least_rank, 4);
    int64_t dims[4];
    for (int i = 0; i < rank; i++) dims[i] = trial_integer(trial, 1, 6);
    dims[trial_integer(trial, 0, rank - 1)] =
        trial_integer(trial, 1, trial_chance(trial, 20) ? 1500 : 70);
    return tensor_dense(SARD_FLOAT32, rank, dims, NULL);
}

static Value *input_like(Trial *trial, const Tensor *like) {
    return trial_input(trial, like->type, like->rank, like->dims);
}

static Value *broadcast_input(Trial *trial, Tensor like, ElementType type) {
    for (int i = 0; i < like.rank; i++)
        if (trial_chance(trial, 30)) like.dims[i] = 1;
    int dropped = (int)trial_integer(trial, 0, 1);
    return trial_input(trial, type, like.rank - dropped, like.dims + dropped);
}

// Special values, and ordinary ones of every magnitude up to a limit.
static Value *wide_range(Trial *trial, float limit) {
    static const float specials[] = {0,    -0.f, 1,      -1,       0.5f,      -0.5f,
                                     1.5f, 2.5f, 1e-20f, INFINITY, -INFINITY, NAN};
    Datum *datum = datum_tensor(trial->arena, SARD_FLOAT32, DIMS(trial_integer(trial, 500, 530)));
    float *numbers = datum->tensor.data;
    for (int64_t i = 0; i < datum->tensor.count; i++) {
        float scale = limit / (float)(1 << trial_integer(trial, 0, 12));
        numbers[i] = trial_chance(trial, 10)
                         ? specials[trial_integer(trial, 0, COUNT_OF(specials) - 1)]
                         : (float)trial_integer(trial, -1000000, 1000000) / 1e6f * scale;
    }
    return trial_feed(trial, datum);
}

static Value *apply(Trial *trial, Function function, float limit) {
    Value *inputs[] = {wide_range(trial, limit), NULL};
    int arity = function_arity(function);
    if (arity > 1)
        inputs[1] = emit(&trial->builder,
                         VALUES(inputs[0], EMIT_INTEGERS(&trial->builder, -1),
                                EMIT_INTEGERS(&trial->builder, INT64_MIN), NULL,
                                EMIT_INTEGERS(&trial->builder, -1)),
                         "Slice");
    bool tests = function == FUNCTION_IS_NAN || function >= FUNCTION_EQUAL;
    Instruction instruction = {
        {function, 0.25f, 1.5f}, tests ? SARD_BOOL : SARD_FLOAT32, {0, arity - 1}};
    return emit_pointwise(&trial->builder, (Values){inputs, arity}, &instruction, 1);
}

// Those whose small results come from a difference, so that only their absolute error is small.
static bool cancels(Function function) {
    return function == FUNCTION_GELU || function == FUNCTION_GELU_TANH ||
           function == FUNCTION_HARD_SIGMOID || function == FUNCTION_HARD_SWISH;
}

static bool is_slope(Function function) {
    return function >= FUNCTION_SWISH_SLOPE && function <= FUNCTION_GELU_TANH_SLOPE;
}

static Value *exact_function(Trial *trial) {
    for (;;) {
        Function function = (Function)trial_integer(trial, FUNCTION_ABS, FUNCTION_GREATER_OR_EQUAL);
        bool needs_no_floats = function == FUNCTION_IS_INF || function == FUNCTION_NOT ||
                               function == FUNCTION_BITWISE_NOT;
        if (!needs_no_floats && !cancels(function) && !is_slope(function) &&
            function != FUNCTION_MOD)
            return apply(trial, function, 200);
    }
}

static void functions_keep_their_relative_accuracy_and_special_values(void **state) {
    trial_compare(*state, (Comparison){exact_function, 400, "pointwise", 8 * FLT_EPSILON, true});
}

static Value *cancelling_function(Trial *trial) {
    for (;;) {
        Function function = (Function)trial_integer(trial, FUNCTION_ABS, FUNCTION_SHRINK);
        if (cancels(function)) return apply(trial, function, 12);
    }
}

static void gelu_and_its_kin_keep_their_absolute_accuracy(void **state) {
    trial_compare(*state, (Comparison){cancelling_function, 30, "pointwise", FLT_EPSILON, false});
}

static Value *slope(Trial *trial) {
    int64_t function = trial_integer(trial, FUNCTION_SWISH_SLOPE, FUNCTION_GELU_TANH_SLOPE);
    return apply(trial, (Function)function, 12);
}

// Each is a sum of two rounded terms, and passes through zero.
static void slopes_keep_their_absolute_accuracy(void **state) {
    trial_compare(*state, (Comparison){slope, 30, "pointwise", 4 * FLT_EPSILON, false});
}

static Value *chain(Trial *trial) {
    Tensor like = random_dims(trial, 1);
    Value *inputs[] = {
        broadcast_input(trial, like, SARD_FLOAT32), broadcast_input(trial, like, SARD_FLOAT32),
        broadcast_input(trial, like, SARD_BOOL), broadcast_input(trial, like, SARD_INT64)};
    const Instruction instructions[] = {
        {{.function = FUNCTION_CAST}, SARD_FLOAT32, {3}},
        {{.function = FUNCTION_MUL}, SARD_FLOAT32, {0, 4}},
        {{.function = FUNCTION_LESS}, SARD_BOOL, {0, 1}},
        {{.function = FUNCTION_XOR}, SARD_BOOL, {2, 6}},
        {{.function = FUNCTION_WHERE}, SARD_FLOAT32, {7, 5, 1}},
        {{.function = FUNCTION_CAST}, SARD_BOOL, {8}},
    };
    return emit_pointwise(&trial->builder, (Values){inputs, 4}, instructions,
                          5 + trial_chance(trial, 20));
}

static void chains_agree_under_any_broadcasting_and_layout(void **state) {
    trial_compare(*state, (Comparison){chain, 300, "pointwise", 0, false});
}

static Value *integer_chain(Trial *trial) {
    static const ElementType types[] = {SARD_INT64, SARD_INT32, SARD_INT8, SARD_UINT8, SARD_UINT16};
    static const Function arithmetic[] = {FUNCTION_ADD, FUNCTION_SUB, FUNCTION_MUL, FUNCTION_MIN,
                                          FUNCTION_MAX};
    ElementType type = types[trial_integer(trial, 0, COUNT_OF(types) - 1)];
    Function function = arithmetic[trial_integer(trial, 0, COUNT_OF(arithmetic) - 1)];
    Function comparison = (Function)trial_integer(trial, FUNCTION_EQUAL, FUNCTION_GREATER_OR_EQUAL);
    Tensor like = random_dims(trial, 1);
    Value *inputs[] = {broadcast_input(trial, like, type), broadcast_input(trial, like, type),
                       broadcast_input(trial, like, SARD_FLOAT32)};
    const Instruction instructions[] = {
        {{.function = function}, type, {0, 1}},
        {{.function = comparison}, SARD_BOOL, {3, 0}},
        {{.function = FUNCTION_WHERE}, type, {4, 1, 3}},
        {{.function = FUNCTION_CAST}, SARD_FLOAT32, {5}},
        {{.function = FUNCTION_DIV}, SARD_FLOAT32, {6, 2}},
        {{.function = FUNCTION_CAST}, SARD_INT16, {7}},
        {{.function = FUNCTION_NEG}, SARD_INT16, {8}},
        {{.function = FUNCTION_ABS}, SARD_INT16, {9}},
        {{.function = FUNCTION_CAST}, SARD_BOOL, {10}},
    };
    return emit_pointwise(&trial->builder, (Values){inputs, 3}, instructions,
                          (int)trial_integer(trial, 1, COUNT_OF(instructions)));
}

static void integer_chains_wrap_around_as_separate_operators_do(void **state) {
    trial_compare(*state, (Comparison){integer_chain, 300, "pointwise", 0, false});
}

// Rounding makes ties, and the square root NaNs.
static Value *search(Trial *trial) {
    Tensor like = random_dims(trial, 1);
    Value *input = emit(&trial->builder, VALUES(input_like(trial, &like)), "%s",
                        trial_chance(trial, 70) ? "Round" : "Sqrt");
    const char *name = trial_chance(trial, 50) ? "ArgMax" : "ArgMin";
    int axis = (int)trial_integer(trial, 0, like.rank - 1), keep = trial_chance(trial, 50);
    return emit(&trial->builder, VALUES(input), "%s axis=%d keepdims=%d select_last_index=%d", name,
                axis, keep, trial_chance(trial, 50));
}

static void searches_agree_on_ties_and_nan(void **state) {
    trial_compare(*state, (Comparison){search, 200, "search", 0, false});
}

static Value *softmax(Trial *trial) {
    Tensor like = random_dims(trial, 1);
    Value *input = emit(
        &trial->builder,
        VALUES(input_like(trial, &like), emit_scalar(&trial->builder, SARD_FLOAT32, 30)), "Mul");
    int axis = (int)trial_integer(trial, -like.rank, like.rank - 1);
    return emit(&trial->builder, VALUES(input), "%s axis=%d",
                trial_chance(trial, 50) ? "Softmax" : "LogSoftmax", axis);
}

static void softmax_agrees_along_any_axis(void **state) {
    trial_compare(*state, (Comparison){softmax, 150, "softmax", 1e-6, false});
}

static Value *normalization(Trial *trial) {
    Tensor like = random_dims(trial, 3);
    int64_t kind = trial_integer(trial, 0, 3), groups = like.dims[1];
    int axis = (int)trial_integer(trial, 0, like.rank - 1);
    if (kind == 3) like.dims[1] *= 2;
    Value *input = input_like(trial, &like);
    int rank = kind < 2 ? like.rank - axis : 1;
    const int64_t *dims = like.dims + (kind < 2 ? axis : 1);
    // A layer's scale may differ from row to row.
    Value *scale = kind < 2 && trial_chance(trial, 30)
                       ? broadcast_input(trial, like, SARD_FLOAT32)
                       : trial_input(trial, SARD_FLOAT32, rank, dims);
    Value *bias = trial_weight(trial, rank, dims);
    Builder *builder = &trial->builder;
    if (kind == 0)
        return emit(builder, VALUES(input, scale, bias), "LayerNormalization epsilon=0.01 axis=%d",
                    axis);
    if (kind == 1) return emit(builder, VALUES(input, scale), "RMSNormalization axis=%d", axis);
    if (kind == 2)
        return emit(builder, VALUES(input, scale, bias), "InstanceNormalization epsilon=0.01");
    return emit(builder, VALUES(input, scale, bias),
                "GroupNormalization epsilon=0.01 num_groups=%d", (int)groups);
}

// Enough pixels for several pieces, laid out channels-last.
static Value *normalized_image(Trial *trial) {
    Builder *builder = &trial->builder;
    int64_t groups = trial_integer(trial, 2, 9), channels = groups * trial_integer(trial, 4, 7);
    Value *pixels = trial_weight(
        trial, DIMS(2, trial_integer(trial, 1, 50), trial_integer(trial, 2, 50), channels));
    Value *image = emit(builder, VALUES(pixels), "Transpose perm=[0,3,1,2]");
    Value *scale = trial_weight(trial, DIMS(channels)), *bias = trial_weight(trial, DIMS(channels));
    if (trial_chance(trial, 30))
        return emit(builder, VALUES(image, scale, bias), "InstanceNormalization");
    return emit(builder, VALUES(image, scale, bias), "GroupNormalization num_groups=%d",
                (int)groups);
}

static void normalizations_agree(void **state) {
    trial_compare(*state, (Comparison){normalized_image, 30, "normalize channels", 2e-6, false});
    trial_compare(*state, (Comparison){normalization, 200, "normalize", 2e-6, false});
}

static Value *reduction(Trial *trial) {
    static const char *const names[] = {"Sum", "Mean",      "Max",  "Min",       "L1",
                                        "L2",  "SumSquare", "Prod", "LogSumExp", "LogSum"};
    Tensor like = random_dims(trial, 1);
    int64_t axes[4];
    size_t count = 0;
    for (int i = 0; i < like.rank; i++)
        if (trial_chance(trial, 45)) axes[count++] = i;
    Value *input = input_like(trial, &like);
    const char *name = names[trial_integer(trial, 0, COUNT_OF(names) - 1)];
    // Positive and near one, so that neither a product nor a logarithm leaves the floats.
    if (text_equal(name, "Prod") || text_equal(name, "LogSum"))
        input = emit(&trial->builder, VALUES(input), "HardSigmoid alpha=0.01 beta=0.999");
    return emit(&trial->builder, VALUES(input, emit_integers(&trial->builder, axes, count)),
                "Reduce%s keepdims=%d", name, trial_chance(trial, 50));
}

static void reductions_agree_over_any_axes(void **state) {
    trial_compare(*state, (Comparison){reduction, 300, "reduce", 1e-5, false});
}

static Value *running_sum(Trial *trial) {
    static const ElementType types[] = {SARD_FLOAT32, SARD_INT32, SARD_INT64};
    Tensor like = random_dims(trial, 1);
    like.type = types[trial_integer(trial, 0, COUNT_OF(types) - 1)];
    Value *input = input_like(trial, &like);
    double axis = (double)trial_integer(trial, -like.rank, like.rank - 1);
    bool exclusive = trial_chance(trial, 50);
    return emit(&trial->builder, VALUES(input, emit_scalar(&trial->builder, SARD_INT32, axis)),
                "CumSum exclusive=%d reverse=%d", exclusive, trial_chance(trial, 50));
}

static void running_sums_agree_in_either_direction(void **state) {
    trial_compare(*state, (Comparison){running_sum, 150, "running sums", 0, false});
}

// Both sides of a transposition are long enough for squares of vectors.
static Value *crossed(Trial *trial) {
    static const ElementType types[] = {SARD_FLOAT32, SARD_UINT8, SARD_INT16};
    int64_t rows = trial_integer(trial, 130, 170), columns = trial_integer(trial, 50, 150);
    ElementType type = types[trial_integer(trial, 0, COUNT_OF(types) - 1)];
    Value *x = trial_input(trial, type, DIMS(2, rows, columns));
    Value *y = trial_input(trial, type, DIMS(2, columns, rows));
    y = emit(&trial->builder, VALUES(y), "Transpose perm=[0,2,1]");
    return emit(&trial->builder, VALUES(y, x), "Sub");
}

static void operands_that_lie_across_each_other_agree(void **state) {
    trial_compare(*state, (Comparison){crossed, 30, "transpose", 0, false});
}

static Value *movement(Trial *trial) {
    static const ElementType types[] = {SARD_FLOAT32, SARD_FLOAT32, SARD_INT64, SARD_UINT8,
                                        SARD_FLOAT16};
    Builder *builder = &trial->builder;
    Tensor like = random_dims(trial, 1);
    like.type = types[trial_integer(trial, 0, COUNT_OF(types) - 1)];
    Value *input = input_like(trial, &like);
    int axis = (int)trial_integer(trial, 0, like.rank - 1);
    int64_t numbers[8], size = like.dims[axis];
    switch (trial_integer(trial, 0, 4)) {
    case 0: return emit(builder, VALUES(input), "Transpose");
    case 1:
        like.dims[axis] = trial_integer(trial, 0, 20);
        return emit(builder, VALUES(input, input_like(trial, &like), input), "Concat axis=%d",
                    axis);
    case 2:
        for (int i = 0; i < 2 * like.rank; i++)
            numbers[i] = trial_integer(trial, like.dims[i % like.rank] > 2 ? -1 : 0, 2);
        return emit(builder,
                    VALUES(input, emit_integers(builder, numbers, 2 * (size_t)like.rank),
                           emit_scalar(builder, like.type, 7)),
                    "Pad");
    case 3:
        for (int i = 0; i < like.rank; i++) numbers[i] = trial_integer(trial, 1, 2);
        return emit(builder, VALUES(input, emit_integers(builder, numbers, (size_t)like.rank)),
                    "Tile");
    default:
        for (int i = 0; i < 5; i++) numbers[i] = trial_integer(trial, -size, size - 1);
        return emit(
            builder,
            VALUES(input, emit_integers(builder, numbers, (size_t)trial_integer(trial, 1, 5))),
            "Gather axis=%d", axis);
    }
}

static Value *mirrored(Trial *trial) {
    static const char *const modes[] = {"reflect", "edge", "wrap"};
    Tensor like = random_dims(trial, 1);
    int64_t amounts[8], mode = trial_integer(trial, 0, 2);
    for (int i = 0; i < 2 * like.rank; i++)
        amounts[i] =
            trial_integer(trial, 0, mode == 1 ? 4 : minimum(like.dims[i % like.rank] - 1, 3));
    return emit(&trial->builder,
                VALUES(input_like(trial, &like),
                       emit_integers(&trial->builder, amounts, 2 * (size_t)like.rank)),
                "Pad mode=%s", modes[mode]);
}

static void borders_agree_in_every_mode(void **state) {
    trial_compare(*state, (Comparison){mirrored, 150, "copy", 0, false});
}

static void copies_agree_for_every_element_size_and_layout(void **state) {
    trial_compare(*state, (Comparison){movement, 400, "copy", 0, false});
}

static Value *row_scatter(Trial *trial) {
    Builder *builder = &trial->builder;
    int64_t width = trial_integer(trial, 2, 40), places[2][5];
    for (int i = 0; i < 10; i++) places[i / 5][i % 5] = trial_integer(trial, -4, 3);
    Value *data = trial_input(trial, SARD_FLOAT32, DIMS(3, 4, 3, width));
    Value *updates = trial_input(trial, SARD_FLOAT32, DIMS(2, 5, 3, width));
    Value *column = emit(
        builder,
        VALUES(emit_integers(builder, (int64_t *)places, 10), EMIT_INTEGERS(builder, 2, 5, 1, 1)),
        "Reshape");
    Value *indices = emit(builder, VALUES(column, EMIT_INTEGERS(builder, 3, width)), "Expand");
    return emit(builder, VALUES(data, indices, updates), "ScatterElements axis=1 reduction=%s",
                trial_chance(trial, 50) ? "add" : "none");
}

static void scatters_of_whole_rows_agree(void **state) {
    trial_compare(*state, (Comparison){row_scatter, 30, "scatter", 1e-6, false});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(functions_keep_their_relative_accuracy_and_special_values),
        TEST(gelu_and_its_kin_keep_their_absolute_accuracy),
        TEST(slopes_keep_their_absolute_accuracy),
        TEST(chains_agree_under_any_broadcasting_and_layout),
        TEST(integer_chains_wrap_around_as_separate_operators_do),
        TEST(searches_agree_on_ties_and_nan),
        TEST(softmax_agrees_along_any_axis),
        TEST(normalizations_agree),
        TEST(borders_agree_in_every_mode),
        TEST(reductions_agree_over_any_axes),
        TEST(running_sums_agree_in_either_direction),
        TEST(operands_that_lie_across_each_other_agree),
        TEST(scatters_of_whole_rows_agree),
        TEST(copies_agree_for_every_element_size_and_layout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
