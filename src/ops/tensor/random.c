// The random operators, and Dropout.
//
// Draw n of a node is a hash of its seed and n. The node counts the draws that it has handed out,
// so each run gets new numbers, and a model with seeds repeats the same runs each time it is
// loaded.
#include "ops/random.h"
#include "ops/expect.h"

#include "base/system.h"
#include "ops/infer.h"
#include "ops/scramble.h"
#include "ops/tensor/lists.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
    bool has_seed;
    uint64_t key;
    _Atomic uint64_t drawn;
} Generator;

// The draws that one run has claimed.
typedef struct {
    uint64_t key, next;
} Draws;

static Generator *generator_create(Arena *arena, bool has_seed, uint64_t seed) {
    Generator *generator = ARENA_NEW(arena, Generator);
    generator->has_seed = has_seed;
    generator->key =
        scramble(has_seed ? seed : hash_mix(clock_nanoseconds(), (uintptr_t)generator));
    return generator;
}

static Draws claim(Generator *generator, int64_t count) {
    return (Draws){generator->key, atomic_fetch_add(&generator->drawn, (uint64_t)count)};
}

// At least 0 and below 1.
static double draw(Draws *draws) {
    return (double)(split_mix(draws->key, draws->next++) >> 11) * 0x1p-53;
}

// ---- Sampling ----

typedef struct {
    bool is_normal;
    float first, second; // The mean and scale, or the low and high ends.
    float seed;
    ElementType dtype;
    Integers shape;
    int64_t sample_size;
    Generator *generator;
} Random;

static const Field normal_fields[] = {{FIELD(Random, shape), .required = true},
                                      {FIELD_NAMED("mean", Random, first)},
                                      {FIELD_NAMED("scale", Random, second)},
                                      {FIELD(Random, seed)},
                                      {FIELD(Random, dtype)},
                                      {0}};
static const Field uniform_fields[] = {{FIELD(Random, shape), .required = true},
                                       {FIELD_NAMED("low", Random, first)},
                                       {FIELD_NAMED("high", Random, second)},
                                       {FIELD(Random, seed)},
                                       {FIELD(Random, dtype)},
                                       {0}};
static const Field multinomial_fields[] = {
    {FIELD(Random, sample_size)}, {FIELD(Random, seed)}, {FIELD(Random, dtype)}, {0}};

static Status random_prepare(Arena *arena, void *attributes, Error *error) {
    Random *random = attributes;
    uint32_t seed;
    memcpy(&seed, &random->seed, sizeof seed);
    random->generator = generator_create(arena, !isnan(random->seed), seed);
    REQUIRE(random->sample_size >= 0, error, "sample_size is %" PRId64 ", expected at least 0",
            random->sample_size);
    return dims_check(random->shape.items, (int64_t)random->shape.count, error);
}

// The output has the type that dtype names, or else the input's.
static Status set_type(const ShapeCall *call, TypeSet allowed, const char *expected, Error *error) {
    ElementType type = ((const Random *)call->attributes)->dtype;
    if (!type && call->input_count > 0) type = call->inputs[0].type;
    REQUIRE(type_in(type, allowed), error, "the output would hold %s, expected %s",
            element_name(type), expected);
    call->outputs[0].type = type;
    return SARD_OK;
}

static Status random_type(const ShapeCall *call, Error *error) {
    return set_type(call, TYPES_FLOAT, "a floating-point type", error);
}

static Status random_shape(const ShapeCall *call, Error *error) {
    (void)error;
    Integers shape = ((const Random *)call->attributes)->shape;
    call->outputs[0].rank = (int)shape.count;
    for (size_t i = 0; i < shape.count; i++) call->outputs[0].dims[i] = dim_integer(shape.items[i]);
    return SARD_OK;
}

static void store(const Tensor *output, int64_t position, double number) {
    elements_convert(SARD_FLOAT64, &number, output->type, element_at(output, position), 1);
}

static Status random_reference(const RunCall *call, Error *error) {
    (void)error;
    const Random *random = call->attributes;
    const Tensor *output = &call->outputs[0];
    double first = random->first, second = random->second;
    Draws draws = claim(random->generator, 2 * output->count);
    for (int64_t i = 0; i < output->count; i++) {
        double u = draw(&draws), v = draw(&draws);
        if (random->is_normal) { // Box and Muller's method.
            store(output, i, first + second * sqrt(-2 * log1p(-u)) * cos(2 * M_PI * v));
            continue;
        }
        store(output, i, first + (second - first) * u);
        // Rounding to the output's type must not reach the high end, which is excluded.
        if (element_number(output->type, output->data, (size_t)i) == second)
            store(output, i, first);
    }
    return SARD_OK;
}

static Status bernoulli_type(const ShapeCall *call, Error *error) {
    return set_type(call, TYPES_NUMBER | TYPE_BIT(SARD_BOOL), "numbers or bool", error);
}

static Status bernoulli_reference(const RunCall *call, Error *error) {
    (void)error;
    const Random *random = call->attributes;
    const double *chances = call->inputs[0].data;
    Draws draws = claim(random->generator, call->outputs[0].count);
    for (int64_t i = 0; i < call->outputs[0].count; i++)
        store(&call->outputs[0], i, draw(&draws) < chances[i]);
    return SARD_OK;
}

static Status multinomial_type(const ShapeCall *call, Error *error) {
    return set_type(call, TYPES_INDEX, "int32 or int64", error);
}

static Status multinomial_shape(const ShapeCall *call, Error *error) {
    const Random *random = call->attributes;
    const Shape *input = &call->inputs[0];
    REQUIRE(input->rank == 2, error, "the input has the shape %s, expected a batch of classes",
            shape_text(input).text);
    SHAPE_SET(&call->outputs[0], input->dims[0], dim_integer(random->sample_size));
    return SARD_OK;
}

// Turns log-probabilities into running totals of weights. False if they give no distribution.
static bool total_weights(const double *logits, double *totals, int64_t count) {
    double largest = -INFINITY, total = 0;
    for (int64_t i = 0; i < count; i++) largest = fmax(largest, logits[i]);
    for (int64_t i = 0; i < count; i++) totals[i] = total += exp(logits[i] - largest);
    return total > 0;
}

static int64_t first_above(const double *totals, int64_t count, double threshold) {
    int64_t low = 0, high = count - 1;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (totals[middle] > threshold) high = middle;
        else low = middle + 1;
    }
    return low;
}

static Status multinomial_reference(const RunCall *call, Error *error) {
    const Random *random = call->attributes;
    const Tensor *input = &call->inputs[0];
    int64_t classes = input->dims[1], *samples = call->outputs[0].data;
    double *totals = ARENA_ARRAY(call->scratch, double, (size_t)classes);
    Draws draws = claim(random->generator, call->outputs[0].count);
    for (int64_t row = 0; row < input->dims[0]; row++) {
        REQUIRE(classes > 0 && total_weights(element_at(input, row * classes), totals, classes),
                error,
                "row %" PRId64 " gives no distribution: it needs a finite log-probability, and no "
                "NaN or plus infinity",
                row);
        for (int64_t i = 0; i < random->sample_size; i++)
            *samples++ = first_above(totals, classes, draw(&draws) * totals[classes - 1]);
    }
    return SARD_OK;
}

// ---- Dropout ----

enum { DROPOUT_DATA, DROPOUT_RATIO, DROPOUT_TRAINING };

typedef struct {
    int64_t seed;
    Generator *generator;
} Dropout;

static const Field dropout_fields[] = {{FIELD(Dropout, seed)}, {0}};

static Status dropout_prepare(Arena *arena, void *attributes, Error *error) {
    (void)error;
    Dropout *dropout = attributes;
    dropout->generator =
        generator_create(arena, dropout->seed != INTEGER_ABSENT, (uint64_t)dropout->seed);
    return SARD_OK;
}

static Status dropout_lower(const LowerCall *call, Error *error) {
    (void)error;
    Builder *builder = call->builder;
    const Value *training = call->inputs[DROPOUT_TRAINING];
    bool is_off = !training || (dim_is(shape_count(&training->shape), 1) &&
                                dim_is(shape_element(&training->shape, 0), 0));
    if (!is_off) return lower_keep(call);
    call->outputs[0] = call->inputs[DROPOUT_DATA];
    if (!call->wanted[1]) return SARD_OK;
    Value *sizes = emit(builder, VALUES(call->inputs[DROPOUT_DATA]), "Shape");
    call->outputs[1] = emit(builder, VALUES(emit_scalar(builder, SARD_BOOL, 1), sizes), "Expand");
    return SARD_OK;
}

static Status dropout_shape(const ShapeCall *call, Error *error) {
    TRY(expect_single(&call->inputs[DROPOUT_RATIO], "ratio", error));
    TRY(expect_single(&call->inputs[DROPOUT_TRAINING], "training_mode", error));
    return shape_like_input(call, error);
}

static Status dropout_reference(const RunCall *call, Error *error) {
    const Dropout *dropout = call->attributes;
    const Tensor *data = &call->inputs[DROPOUT_DATA], *given = &call->inputs[DROPOUT_RATIO];
    double ratio = tensor_is_present(given) ? *(const double *)given->data : 0.5;
    if (!*(const int64_t *)call->inputs[DROPOUT_TRAINING].data) ratio = 0;
    REQUIRE(ratio >= 0 && ratio < 1, error, "ratio is %s, expected at least 0 and below 1",
            number_text(ratio, 9).text);
    double *output = call->outputs[0].data;
    int64_t *mask = tensor_is_present(&call->outputs[1]) ? call->outputs[1].data : NULL;
    Draws draws = claim(dropout->generator, data->count);
    for (int64_t i = 0; i < data->count; i++) {
        bool kept = draw(&draws) >= ratio;
        output[i] = ((const double *)data->data)[i] * kept / (1 - ratio);
        if (mask) mask[i] = kept;
    }
    return SARD_OK;
}

typedef struct {
    float ratio;
    bool is_test;
} OldDropout;

static const Field first_dropout_fields[] = {
    {FIELD(OldDropout, is_test)}, {CONSUMED_INPUTS}, {FIELD(OldDropout, ratio)}, {0}};

static Status old_dropout_lower(const LowerCall *call, Error *error) {
    (void)error;
    const OldDropout *old = call->attributes;
    Builder *builder = call->builder;
    Value *data = call->inputs[0], *ratio = emit_scalar(builder, SARD_FLOAT32, old->ratio);
    Value *training = emit_scalar(builder, SARD_BOOL, !old->is_test);
    TRY(lower_to(call, VALUES(data, ratio, training), "Dropout", NULL));
    if (call->wanted[1] && call->opset < 10) // The mask had the data's type.
        call->outputs[1] = emit(builder, VALUES(call->outputs[1], data), "CastLike");
    return SARD_OK;
}

static Generator *generator_of(const Node *node) {
    if (node->entry->prepare == random_prepare) return ((Random *)node->attributes)->generator;
    if (node->entry->prepare == dropout_prepare) return ((Dropout *)node->attributes)->generator;
    return NULL;
}

uint64_t graph_seed(const Graph *graph, uint64_t seed) {
    for (const Node *node = graph->first; node; node = node->next) {
        Generator *generator = generator_of(node);
        if (generator && !generator->has_seed) seed = generator->key = scramble(seed + 1);
        for (int i = 0; i < node->subgraph_count; i++) seed = graph_seed(node->subgraphs[i], seed);
    }
    return seed;
}

#define RANDOM(table, ...) \
    ATTRIBUTES(Random, table, .seed = NAN, .second = 1, __VA_ARGS__), .prepare = random_prepare
#define OF_SHAPE                                                                                 \
    .signature = "-> own", .flags = OPERATOR_RANDOM, .type = random_type, .shape = random_shape, \
    .reference = random_reference
#define LIKE_INPUT                                                                      \
    .signature = "input:tensor -> own", .flags = OPERATOR_RANDOM | OPERATOR_READS_DIMS, \
    .type = random_type, .shape = shape_like_input, .reference = random_reference

const Operator random_operators[] = {
    {"RandomNormal", OF_SHAPE, RANDOM(normal_fields, .is_normal = true, .dtype = SARD_FLOAT32)},
    {"RandomNormalLike", LIKE_INPUT, RANDOM(&normal_fields[1], .is_normal = true)},
    {"RandomUniform", OF_SHAPE, RANDOM(uniform_fields, .dtype = SARD_FLOAT32)},
    {"RandomUniformLike", LIKE_INPUT, RANDOM(&uniform_fields[1], .is_normal = false)},
    {"Bernoulli", .signature = "input:real -> own", .flags = OPERATOR_RANDOM | OPERATOR_WIDENS,
     RANDOM(&multinomial_fields[1], .dtype = SARD_UNDEFINED), .type = bernoulli_type,
     .shape = shape_like_input, .reference = bernoulli_reference},
    {"Multinomial", .signature = "input:real -> own", .flags = OPERATOR_RANDOM | OPERATOR_WIDENS,
     RANDOM(multinomial_fields, .dtype = SARD_INT32, .sample_size = 1), .type = multinomial_type,
     .shape = multinomial_shape, .reference = multinomial_reference},
    {"Dropout", .opsets = {1, 6}, .signature = "data:T -> T T?", .types = TYPES_FLOAT,
     ATTRIBUTES(OldDropout, first_dropout_fields, .ratio = 0.5f), .lower = old_dropout_lower},
    {"Dropout", .opsets = {7, 11}, .signature = "data:T -> T own?", .types = TYPES_FLOAT,
     ATTRIBUTES(OldDropout, &first_dropout_fields[2], .ratio = 0.5f, .is_test = true),
     .lower = old_dropout_lower},
    {"Dropout", .opsets = {12, OPSET_LATEST},
     .signature = "data:T ratio:real? training_mode:bool? -> T bool?", .types = TYPES_FLOAT,
     .flags = OPERATOR_RANDOM | OPERATOR_WIDENS | OPERATOR_KEEPS_RANK,
     ATTRIBUTES(Dropout, dropout_fields, .seed = INTEGER_ABSENT), .prepare = dropout_prepare,
     .lower = dropout_lower, .shape = dropout_shape, .reference = dropout_reference},
    {0},
};
