// Running through sard.h: the caller's memory, allocation, threads and fork.
#include "base/system.h"
#include "runtime/context.h"
#include "support/trial.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Neither the thread sanitizer nor qemu can follow threads that start after a fork.
#if (defined(__unix__) || defined(__APPLE__)) && !defined(__SANITIZE_THREAD__) && !defined(EMULATED)
#define CAN_FORK
#include <sys/wait.h>
#include <unistd.h>
#endif

enum { WIDTH = 64, MOST_ROWS = 96 };

static Value *encoder_layer(Trial *trial, Value *x) {
    Builder *builder = &trial->builder;
    Value *query = emit(builder, VALUES(x, trial_weight(trial, DIMS(WIDTH, WIDTH))), "MatMul");
    Value *scores = emit(builder, VALUES(query, emit(builder, VALUES(x), "Transpose")), "MatMul");
    Value *mixed = emit(builder, VALUES(emit(builder, VALUES(scores), "Softmax"), x), "MatMul");
    Value *sum = emit(builder, VALUES(emit(builder, VALUES(mixed), "Gelu"), x), "Add");
    return emit(builder, VALUES(sum, trial_weight(trial, DIMS(WIDTH))), "LayerNormalization");
}

// A shape that is known only once part of the model has run, which makes a second stage.
static Value *reshape_by_data(Builder *builder, Value *x) {
    Value *never = emit(builder, VALUES(emit(builder, VALUES(x), "ReduceMax keepdims=0")), "IsInf");
    Value *zero = emit(builder, VALUES(never), "Cast to=int64");
    return emit(builder,
                VALUES(x, emit(builder, VALUES(EMIT_INTEGERS(builder, -1, WIDTH), zero), "Add")),
                "Reshape");
}

static void remove_file(void *path) { (void)remove(path); }

// Writes a model from float[rows, WIDTH] to the same, and returns its path.
static const char *write_model(Arena *arena) {
    Error error;
    Trial trial = {.builder = {.graph = graph_create(arena), .error = &error}, .arena = arena};
    Shape shape = {.type = SARD_FLOAT32};
    SHAPE_SET(&shape, dim_unknown(), dim_integer(WIDTH));
    Value *x = graph_add_input(trial.builder.graph, "x", &shape);
    Value *y = encoder_layer(&trial, reshape_by_data(&trial.builder, encoder_layer(&trial, x)));
    ASSERT_OK(trial.builder.status, &error);
    graph_set_outputs(trial.builder.graph, &y, 1);

    SardType type = {
        SARD_TENSOR, SARD_FLOAT32, 2, (int64_t[]){-1, WIDTH}, (const char *[]){"rows", ""}, NULL};
    SardModelInfo info = {&(SardPort){"x", "", &type, false},
                          1,
                          &(SardPort){"y", "", &type, false},
                          1,
                          .producer_name = "",
                          .producer_version = "",
                          .domain = "",
                          .description = "",
                          .graph_name = "",
                          .graph_description = ""};
    Model model = {.info = info, .graph = trial.builder.graph, .defaults = (Datum *[]){NULL}};
    char *path = arena_format(arena, "/tmp/sard-test-%" PRIu64 ".onnx", process_identity());
    arena_defer(arena, remove_file, path);
    ASSERT_OK(model_write(&model, path, &error), &error);
    return path;
}

static void free_engine(void *engine) { sard_engine_free(engine); }
static void free_value(void *value) { sard_value_free(value); }

static SardEngine *load(const char *path) {
    Error error;
    SardOptions *options;
    SardEngine *engine;
    ASSERT_OK(sard_options_create(&options, &error), &error);
    ASSERT_OK(sard_options_set(options, "threads", "3", &error), &error);
    ASSERT_OK(sard_engine_load(path, options, &engine, &error), &error);
    sard_options_free(options);
    return engine;
}

static SardEngine *load_model(Arena *arena) {
    SardEngine *engine = load(write_model(arena));
    arena_defer(arena, free_engine, engine);
    return engine;
}

// The caller's memory, filled with a fixed pattern.
static SardValue *own_rows(Arena *arena, int64_t rows) {
    float *numbers = ARENA_ARRAY(arena, float, (size_t)(rows * WIDTH));
    for (int64_t i = 0; i < rows * WIDTH; i++) numbers[i] = (float)(i * 7 % 23 - 11) / 16;
    Error error;
    SardValue *value;
    SardTensor tensor = {
        .type = SARD_FLOAT32, .rank = 2, .dims = (int64_t[]){rows, WIDTH}, .data = numbers};
    ASSERT_OK(sard_tensor_create(&tensor, &value, &error), &error);
    arena_defer(arena, free_value, value);
    return value;
}

static SardValue *answer(Arena *arena, SardEngine *engine, SardValue *input) {
    Error error;
    SardValue *output = NULL;
    ASSERT_OK(sard_run(engine, &input, &output, NULL, &error), &error);
    arena_defer(arena, free_value, output);
    return output;
}

static bool same_bits(const SardValue *a, const SardValue *b) {
    return tensor_same_dims(&a->tensor, &b->tensor) &&
           memcmp(a->tensor.data, b->tensor.data, tensor_bytes(&a->tensor)) == 0;
}

static void a_repeated_run_into_the_callers_memory_allocates_nothing(void **state) {
    Error error;
    SardEngine *engine = load_model(*state);
    SardValue *input = own_rows(*state, 50), *output = own_rows(*state, 50);
    ASSERT_OK(sard_run(engine, &input, &output, NULL, &error), &error);
    uint64_t before = memory_allocation_count();
    for (int i = 0; i < 200; i++)
        ASSERT_OK(sard_run(engine, &input, &output, NULL, &error), &error);
    assert_int_equal(memory_allocation_count(), before);

    assert_true(same_bits(output, answer(*state, engine, input)));
    assert_true(memory_allocation_count() > before);
}

static void an_output_may_be_the_very_memory_of_an_input(void **state) {
    Error error;
    SardEngine *engine = load_model(*state);
    SardValue *both = own_rows(*state, 50), *expected = answer(*state, engine, both);
    ASSERT_OK(sard_run(engine, &both, &both, NULL, &error), &error);
    assert_true(same_bits(both, expected));
}

static void an_output_of_the_wrong_shape_is_refused_by_name(void **state) {
    Error error;
    SardValue *input = own_rows(*state, 5), *output = own_rows(*state, 4);
    assert_int_equal(sard_run(load_model(*state), &input, &output, NULL, &error),
                     SARD_INVALID_ARGUMENT);
    assert_string_equal(error.message,
                        "output 'y' is float[5, 64], but the value given for it is float[4, 64]");
}

static void results_that_the_caller_keeps_are_never_reused(void **state) {
    SardEngine *engine = load(write_model(*state));
    SardValue *first = answer(*state, engine, own_rows(*state, 200));
    SardValue *copy = datum_copy(*state, &first->tensor), *next = first;
    for (int i = 0; i < 5; i++) next = answer(*state, engine, next);
    sard_engine_free(engine);
    assert_true(same_bits(first, copy));
    assert_false(same_bits(first, next));
}

// Under the address sanitizer this also shows that no failure leaks.
static void each_allocation_that_fails_gives_an_error(void **state) {
    const char *path = write_model(*state);
    SardValue *input = own_rows(*state, 50), *expected = answer(*state, load_model(*state), input);
    int failures = 0;
    for (uint64_t nth = 1;; nth++) {
        Error error;
        SardEngine *engine;
        SardValue *output = NULL;
        uint64_t before = memory_allocation_count();
        memory_fail_allocation(nth);
        Status status = sard_engine_load(path, NULL, &engine, &error);
        if (!status) status = sard_run(engine, &input, &output, NULL, &error);
        memory_fail_allocation(0);
        bool reached = memory_allocation_count() - before >= nth;
        if (status) assert_int_equal(status, SARD_NO_MEMORY);
        // The engine still works after a run that failed.
        if (status && engine) ASSERT_OK(sard_run(engine, &input, &output, NULL, &error), &error);
        if (engine) assert_true(same_bits(output, expected));
        failures += status != SARD_OK;
        sard_value_free(output);
        sard_engine_free(engine);
        if (!reached) break;
    }
    assert_true(failures > 20);
}

static void an_idle_context_gives_its_memory_back_while_another_works(void **state) {
    Error error;
    SardEngine *engine = load_model(*state);
    SardValue *input = own_rows(*state, 50), *expected = answer(*state, engine, input);
    Context *idle;
    ASSERT_OK(context_borrow(engine, &idle, &error), &error);
    answer(*state, engine, input); // A second context, which this thread then keeps to.
    context_return(idle, false);
    for (int i = 0; i < 64; i++) answer(*state, engine, input);
    assert_non_null(idle->host.memory);
    idle->last_used -= (uint64_t)2e9; // As if that long had passed.
    for (int i = 0; i < 64; i++) assert_true(same_bits(answer(*state, engine, input), expected));
    assert_null(idle->host.memory);
}

typedef struct {
    SardEngine *engine;
    SardValue **inputs, **answers; // By number of rows.
    int64_t seed, wrong;
    Thread thread;
} Caller;

static void *call_with_changing_shapes(void *argument) {
    Caller *caller = argument;
    for (int64_t i = 0; i < 60; i++) {
        int64_t rows = 1 + (i * 37 + caller->seed * 11) % MOST_ROWS;
        SardValue *output = NULL;
        caller->wrong += sard_run(caller->engine, &caller->inputs[rows], &output, NULL, NULL) ||
                         !same_bits(output, caller->answers[rows]);
        sard_value_free(output);
    }
    return NULL;
}

static void eight_threads_get_a_lone_callers_bits(void **state) {
    SardEngine *engine = load_model(*state);
    SardValue *inputs[MOST_ROWS + 1], *answers[MOST_ROWS + 1];
    for (int64_t rows = 1; rows <= MOST_ROWS; rows++) {
        inputs[rows] = own_rows(*state, rows);
        answers[rows] = answer(*state, engine, inputs[rows]);
    }
    Caller callers[8];
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        callers[i] =
            (Caller){.engine = engine, .inputs = inputs, .answers = answers, .seed = (int64_t)i};
        assert_true(thread_start(&callers[i].thread, call_with_changing_shapes, &callers[i]));
    }
    for (size_t i = 0; i < COUNT_OF(callers); i++) thread_join(callers[i].thread);
    for (size_t i = 0; i < COUNT_OF(callers); i++) assert_int_equal(callers[i].wrong, 0);
}

static void a_forked_child_runs_and_frees_its_parents_engine(void **state) {
#ifdef CAN_FORK
    SardEngine *engine = load(write_model(*state));
    SardValue *input = own_rows(*state, MOST_ROWS), *expected = answer(*state, engine, input);
    pid_t child = fork();
    if (child == 0) {
        SardValue *output = NULL;
        bool right = !sard_run(engine, &input, &output, NULL, NULL) && same_bits(output, expected);
        sard_engine_free(engine);
        _exit(right ? 0 : 1);
    }
    int result;
    assert_int_equal(waitpid(child, &result, 0), child);
    assert_int_equal(result, 0);
    assert_true(same_bits(answer(*state, engine, input), expected));
    sard_engine_free(engine);
#else
    (void)state;
    skip();
#endif
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_repeated_run_into_the_callers_memory_allocates_nothing),
        TEST(an_output_may_be_the_very_memory_of_an_input),
        TEST(an_output_of_the_wrong_shape_is_refused_by_name),
        TEST(results_that_the_caller_keeps_are_never_reused),
        TEST(each_allocation_that_fails_gives_an_error),
        TEST(an_idle_context_gives_its_memory_back_while_another_works),
        TEST(eight_threads_get_a_lone_callers_bits),
        TEST(a_forked_child_runs_and_frees_its_parents_engine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
