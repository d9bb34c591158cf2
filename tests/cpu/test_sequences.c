// The recurrent layers, the cache append and STFT against their reference kernels.
#include "ops/recurrent.h"
#include "support/trial.h"

// Small weights, so that the recurrence does not magnify rounding.
static Value *small_weights(Trial *trial, int rank, const int64_t *dims) {
    Datum *datum = datum_tensor(trial->arena, SARD_FLOAT32, rank, dims);
    for (int64_t i = 0; i < datum->tensor.count; i++)
        ((float *)datum->tensor.data)[i] =
            (float)trial_integer(trial, -100, 100) / (float)(200 + 20 * dims[2]);
    return trial_chance(trial, 75) ? graph_add_constant(trial->builder.graph, "", datum)
                                   : trial_feed(trial, datum);
}

static Value *random_lengths(Trial *trial, ElementType type, int64_t count, int64_t most) {
    Datum *datum = datum_tensor(trial->arena, type, 1, &count);
    for (int64_t i = 0; i < count; i++)
        elements_convert(SARD_INT64, &(int64_t){trial_integer(trial, 0, most)}, type,
                         (char *)datum->tensor.data + (size_t)i * element_size(type), 1);
    return trial_feed(trial, datum);
}

// All of the layer's outputs, one after another.
static Value *layer(Trial *trial, int64_t batch, int64_t size) {
    static const struct {
        const char *text;
        Cell cell;
    } kinds[] = {{"RNN", CELL_SIMPLE},
                 {"GRU", CELL_GRU},
                 {"GRU linear_before_reset=1", CELL_GRU},
                 {"LSTM", CELL_LSTM},
                 {"LSTM input_forget=1 clip=0.5", CELL_LSTM},
                 {"LSTM activations=[HardSigmoid,Softsign,Relu,Sigmoid,Elu,Tanh]", CELL_LSTM}};
    static const char *const directions[] = {"forward", "reverse", "bidirectional"};
    int64_t kind = trial_integer(trial, 0, COUNT_OF(kinds) - 1),
            direction = trial_integer(trial, 0, 2);
    int64_t count = direction == DIRECTION_BOTH ? 2 : 1, units = kinds[kind].cell * size;
    int64_t steps = trial_integer(trial, 1, 5), width = trial_integer(trial, 1, 30);
    bool has_cell = kinds[kind].cell == CELL_LSTM;
    Value *inputs[RECURRENT_PEEPHOLES + 1] = {trial_input(trial, SARD_FLOAT32,
                                                          DIMS(steps, batch, width))},
                                        *outputs[3];
    inputs[RECURRENT_WEIGHTS] = small_weights(trial, DIMS(count, units, width));
    inputs[RECURRENT_RECURRENCE] = small_weights(trial, DIMS(count, units, size));
    inputs[RECURRENT_BIAS] = trial_optional(trial, DIMS(count, 2 * units));
    if (trial_chance(trial, 50))
        inputs[RECURRENT_LENGTHS] = random_lengths(trial, SARD_INT32, batch, steps);
    inputs[RECURRENT_HIDDEN] = trial_optional(trial, DIMS(count, batch, size));
    if (has_cell) inputs[RECURRENT_CELL] = trial_optional(trial, DIMS(count, batch, size));
    if (has_cell) inputs[RECURRENT_PEEPHOLES] = trial_optional(trial, DIMS(count, 3 * size));
    Builder *builder = &trial->builder;
    emit_many(builder, (Values){inputs, has_cell ? 8 : 6}, outputs, 2 + has_cell, "%s direction=%s",
              kinds[kind].text, directions[direction]);
    for (int i = 0; i < 2 + has_cell; i++)
        outputs[i] = emit(builder, VALUES(outputs[i], EMIT_INTEGERS(builder, -1)), "Reshape");
    return emit(builder, (Values){outputs, 2 + has_cell}, "Concat axis=0");
}

static Value *narrow_layer(Trial *trial) {
    int64_t batch = trial_integer(trial, 1, 30);
    return layer(trial, batch, trial_integer(trial, 1, 80));
}

static void recurrent_layers_agree(void **state) {
    trial_compare(*state, (Comparison){narrow_layer, 80, "recurrence", 5e-6, false});
}

static Value *wide_layer(Trial *trial) { return layer(trial, 2, trial_integer(trial, 260, 300)); }

static void recurrent_layers_whose_steps_are_shared_agree(void **state) {
    trial_compare(*state, (Comparison){wide_layer, 16, "recurrence", 5e-6, false});
}

static Value *cache_append(Trial *trial) {
    int64_t batch = trial_integer(trial, 1, 3), past = trial_integer(trial, 0, 40);
    int64_t added = trial_integer(trial, 1, 4), size = trial_integer(trial, 1, 70);
    Value *before = past ? trial_input(trial, SARD_FLOAT32, DIMS(batch, 3, past, size)) : NULL;
    Value *rows = trial_input(trial, SARD_FLOAT32, DIMS(batch, 3, added, size));
    Value *starts = random_lengths(trial, SARD_INT64, batch, past);
    Value *length = EMIT_INTEGERS(&trial->builder, past + added);
    return emit(&trial->builder, VALUES(before, rows, starts, length), "CacheAppend");
}

static void cache_appends_agree(void **state) {
    trial_compare(*state, (Comparison){cache_append, 40, "append", 0, false});
}

static Value *stft(Trial *trial) {
    int64_t length = trial_integer(trial, 1, 130), parts = trial_integer(trial, 1, 2);
    Value *signal =
        trial_input(trial, SARD_FLOAT32, DIMS(2, length + trial_integer(trial, 0, 200), parts));
    Value *step = EMIT_INTEGERS(&trial->builder, trial_integer(trial, 1, 40));
    Value *window = trial_optional(trial, DIMS(length));
    return emit(&trial->builder,
                VALUES(signal, step, window, EMIT_INTEGERS(&trial->builder, length)),
                "STFT onesided=%d", parts == 1 && trial_chance(trial, 50));
}

static void short_time_transforms_agree(void **state) {
    trial_compare(*state, (Comparison){stft, 30, "fourier", 1e-6, false});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(recurrent_layers_agree), TEST(recurrent_layers_whose_steps_are_shared_agree),
        TEST(cache_appends_agree), TEST(short_time_transforms_agree)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
