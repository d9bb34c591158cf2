// The matrix product and attention against their reference kernels.
#include "support/trial.h"

#include <math.h>

static Value *floats(Trial *trial, int rank, const int64_t *dims) {
    return trial_input(trial, SARD_FLOAT32, rank, dims);
}

static int64_t one_or(Trial *trial, int64_t size) { return trial_chance(trial, 25) ? 1 : size; }

static Value *product(Trial *trial, int64_t batch, int64_t rows, int64_t depth, int64_t columns) {
    bool transposed = trial_chance(trial, 50);
    int64_t down = transposed ? columns : depth, across = transposed ? depth : columns;
    Value *a = floats(trial, DIMS(one_or(trial, batch), rows, depth));
    Value *b = trial_chance(trial, 50) ? trial_weight(trial, DIMS(down, across))
               : trial_chance(trial, 50)
                   ? floats(trial, DIMS(down, across))
                   : floats(trial, DIMS(2, one_or(trial, batch), down, across));
    Value *bias = trial_optional(trial, DIMS(columns));
    // At times the residual is smaller than the product, and at times larger.
    int64_t residual[] = {one_or(trial, batch), one_or(trial, rows), one_or(trial, columns)};
    Value *added = trial_optional(trial, 3, residual);
    return emit(&trial->builder, VALUES(a, b, bias, added), "MatMul transpose_b=%d alpha=0.5 %s",
                transposed, trial_activation(trial));
}

static Value *small_product(Trial *trial) {
    int64_t batch = trial_integer(trial, 1, 3), rows = trial_integer(trial, 1, 20);
    int64_t depth = trial_integer(trial, 0, 40);
    return product(trial, batch, rows, depth, trial_integer(trial, 1, 140));
}

static void products_of_every_tile_size_agree(void **state) {
    trial_compare(*state, (Comparison){small_product, 300, "gemm", 2e-6, false});
}

// Each size in turn goes beyond what one block holds.
static Value *large_product(Trial *trial) {
    int64_t sizes[] = {trial_integer(trial, 1, 14), trial_integer(trial, 1, 30),
                       trial_integer(trial, 50, 80)};
    sizes[trial_integer(trial, 0, 2)] = trial_integer(trial, 300, 4500);
    return product(trial, 1, sizes[0], sizes[1], sizes[2]);
}

static void products_of_several_blocks_agree(void **state) {
    trial_compare(*state, (Comparison){large_product, 30, "gemm", 2e-5, false});
}

// The rows that pass between these lie apart in memory.
static Value *two_products(Trial *trial) {
    Value *first = product(trial, 2, trial_integer(trial, 1, 20), 9, 512);
    return emit(&trial->builder, VALUES(first, trial_weight(trial, DIMS(512, 7))), "MatMul");
}

static void a_product_reads_the_rows_of_another(void **state) {
    trial_compare(*state, (Comparison){two_products, 30, "gemm", 2e-5, false});
}

static Value *by_vector(Trial *trial) {
    int64_t batch = trial_integer(trial, 1, 3), size = trial_integer(trial, 1, 200),
            depth = trial_integer(trial, 1, 300);
    bool is_left = trial_chance(trial, 30), transposed = trial_chance(trial, 50);
    bool depth_is_last = !is_left || transposed;
    int64_t dims[] = {batch, depth_is_last ? size : depth, depth_is_last ? depth : size};
    int rank = is_left ? 3 : (int)trial_integer(trial, 1, 3);
    Value *matrix = floats(trial, rank, dims + 3 - rank), *vector = floats(trial, DIMS(depth));
    Value *bias = rank > 1 ? trial_optional(trial, DIMS(size)) : NULL;
    int64_t residual[] = {2, one_or(trial, batch), one_or(trial, size)};
    int added_rank = (int)trial_integer(trial, 0, 3);
    Value *added =
        bias && !is_left ? NULL : trial_optional(trial, added_rank, residual + 3 - added_rank);
    return emit(&trial->builder,
                VALUES(is_left ? vector : matrix, is_left ? matrix : vector, bias, added),
                "MatMul transpose_b=%d %s", is_left && transposed, trial_activation(trial));
}

static void products_with_a_vector_agree(void **state) {
    trial_compare(*state, (Comparison){by_vector, 150, "gemm", 2e-6, false});
}

static Value *numbers_for_each_batch(Trial *trial, int64_t batch, int64_t low, int64_t high) {
    if (trial_chance(trial, 50)) return NULL;
    Datum *numbers = datum_tensor(trial->arena, SARD_INT64, DIMS(batch, 1));
    for (int64_t i = 0; i < batch; i++)
        ((int64_t *)numbers->tensor.data)[i] = trial_integer(trial, low, high);
    return trial_feed(trial, numbers);
}

// Hides some keys, and at times all of them.
static Value *mask(Trial *trial, int rank, const int64_t *dims) {
    Datum *bias = datum_tensor(trial->arena, SARD_FLOAT32, rank, dims);
    for (int64_t i = 0; i < bias->tensor.count; i++)
        ((float *)bias->tensor.data)[i] =
            trial_chance(trial, 30) ? -INFINITY : (float)trial_integer(trial, -2, 2);
    return trial_feed(trial, bias);
}

static Value *attention(Trial *trial) {
    int64_t batch = trial_integer(trial, 1, 2), heads = trial_integer(trial, 1, 2),
            queries = trial_integer(trial, 1,
                                    trial_chance(trial, 30)   ? 2
                                    : trial_chance(trial, 30) ? 9
                                                              : 70);
    int64_t group = trial_integer(trial, 1, queries <= 9 ? 10 : 2);
    int64_t keys = trial_integer(trial, 1, 90), depth = trial_integer(trial, 1, 40),
            width = trial_integer(trial, 1, 70);
    Value *query = floats(trial, DIMS(batch, heads * group, queries, depth));
    Value *key = floats(trial, DIMS(one_or(trial, batch), heads, keys, depth));
    Value *value = floats(trial, DIMS(batch, heads, keys, width));
    int64_t bias_dims[] = {one_or(trial, batch), 1, one_or(trial, queries), one_or(trial, keys)};
    Value *bias =
        trial_chance(trial, 40) ? mask(trial, 4, bias_dims) : trial_optional(trial, 4, bias_dims);
    Value *offsets = numbers_for_each_batch(trial, batch, -3, keys);
    Value *lengths = numbers_for_each_batch(trial, batch, -1, keys + 1);
    int softcap = trial_chance(trial, 20), causal = trial_chance(trial, 50);
    int window = trial_chance(trial, 30) ? (int)trial_integer(trial, 1, 30) : 0;
    return emit(
        &trial->builder, VALUES(query, key, value, bias, offsets, lengths),
        "ScaledAttention scale=0.7 group=%d softcap=%d causal=%d window=%d zero_nan_weights=%d",
        (int)group, 3 * softcap, causal, window, trial_chance(trial, 50));
}

static void attention_agrees_with_masks_windows_and_grouped_heads(void **state) {
    trial_compare(*state, (Comparison){attention, 200, "attention", 2e-6, false});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(products_of_every_tile_size_agree),
        TEST(products_of_several_blocks_agree),
        TEST(a_product_reads_the_rows_of_another),
        TEST(products_with_a_vector_agree),
        TEST(attention_agrees_with_masks_windows_and_grouped_heads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
