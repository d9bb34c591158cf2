// RNN, GRU and LSTM.
#include "ops/recurrent.h"

#include "ops/compose.h"
#include "ops/neural/arithmetic.h"

#include <math.h>
#include <string.h>

// ---- Attributes ----

// An activation by name. It takes its parameters from the front of the lists, where they have any.
typedef struct {
    const char *name;
    Formula formula;
    int parameter_count;
} NamedFunction;

static const NamedFunction named_functions[] = {
    {"sigmoid", {FUNCTION_SIGMOID, 0, 0}, 0},
    {"tanh", {FUNCTION_TANH, 0, 0}, 0},
    {"relu", {FUNCTION_RELU, 0, 0}, 0},
    {"softsign", {FUNCTION_SOFTSIGN, 0, 0}, 0},
    {"softplus", {FUNCTION_SOFTPLUS, 0, 0}, 0},
    {"elu", {FUNCTION_ELU, 1, 0}, 1},
    {"leakyrelu", {FUNCTION_LEAKY_RELU, 0.01f, 0}, 1},
    {"thresholdedrelu", {FUNCTION_THRESHOLDED_RELU, 1, 0}, 1},
    {"hardsigmoid", {FUNCTION_HARD_SIGMOID, 0.2f, 0.5f}, 2},
    {"affine", {FUNCTION_IDENTITY, 1, 0}, 2},
    {"scaledtanh", {FUNCTION_TANH, 1, 1}, 2},
};

static bool is_named(String text, const char *lower_case) {
    if (text.length != strlen(lower_case)) return false;
    for (size_t i = 0; i < text.length; i++)
        if ((text.bytes[i] | 0x20) != lower_case[i]) return false;
    return true;
}

static void take_parameter(Numbers *list, float *parameter) {
    if (list->count == 0) return;
    *parameter = *list->items++;
    list->count--;
}

static Status gate_function(String name, Numbers *alphas, Numbers *betas, GateFunction *gate,
                            Error *error) {
    for (size_t i = 0; i < COUNT_OF(named_functions); i++) {
        const NamedFunction *named = &named_functions[i];
        if (!is_named(name, named->name)) continue;
        Formula formula = named->formula;
        if (named->parameter_count >= 1) take_parameter(alphas, &formula.alpha);
        if (named->parameter_count == 2) take_parameter(betas, &formula.beta);
        *gate = (GateFunction){formula, 1, 1, 0};
        if (is_named(name, "affine"))
            *gate = (GateFunction){formula, 1, formula.alpha, formula.beta};
        if (is_named(name, "scaledtanh"))
            *gate = (GateFunction){formula, formula.beta, formula.alpha, 0};
        return SARD_OK;
    }
    return error_set(error, SARD_INVALID_MODEL,
                     "activations names '%s', expected one such as Sigmoid, Tanh or Relu",
                     name.bytes);
}

static int64_t direction_count(const Recurrent *recurrent) {
    return recurrent->direction == DIRECTION_BOTH ? 2 : 1;
}

static Status recurrent_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    Recurrent *recurrent = attributes;
    if (recurrent->hidden_size != INTEGER_ABSENT)
        TRY(expect_size(recurrent->hidden_size, "hidden_size", 1, error));
    REQUIRE(recurrent->clip > 0, error, "clip is %s, expected more than 0",
            number_text(recurrent->clip, 6).text);
    size_t each = recurrent->cell == CELL_SIMPLE ? 1 : recurrent->cell - 1;
    size_t needed = each * (size_t)direction_count(recurrent), given = recurrent->activations.count;
    REQUIRE(given == 0 || given == needed || given == 2 * each, error,
            "activations has %zu items, expected %zu", given, needed);

    Numbers alphas = recurrent->activation_alpha, betas = recurrent->activation_beta;
    recurrent->is_plain = isinf(recurrent->clip) && !recurrent->input_forget;
    for (size_t i = 0; i < needed; i++) {
        const char *usual = i % each == 0 && recurrent->cell != CELL_SIMPLE ? "sigmoid" : "tanh";
        String name = given ? recurrent->activations.items[i] : (String){usual, strlen(usual)};
        TRY(gate_function(name, &alphas, &betas, &recurrent->functions[i / each][i % each], error));
        recurrent->is_plain &= is_named(name, usual);
    }
    return SARD_OK;
}

// ---- Shapes ----

static Status recurrent_shape(const ShapeCall *call, Error *error) {
    const Recurrent *recurrent = call->attributes;
    const Shape *inputs = call->inputs, *x = &inputs[RECURRENT_INPUT];
    TRY(expect_rank(x, "X", 3, 3, error));
    Dim hidden = recurrent->hidden_size == INTEGER_ABSENT
                     ? shape_dim(&inputs[RECURRENT_RECURRENCE], 2)
                     : dim_integer(recurrent->hidden_size);
    Dim directions = dim_integer(direction_count(recurrent)), batch = shape_dim(x, 1);
    Dim gates = dim_multiply(hidden, dim_integer(recurrent->cell));
    TRY(EXPECT_DIMS(&inputs[RECURRENT_RECURRENCE], "R", error, directions, gates, hidden));
    TRY(EXPECT_DIMS(&inputs[RECURRENT_WEIGHTS], "W", error, directions, gates, shape_dim(x, 2)));
    TRY(EXPECT_DIMS(&inputs[RECURRENT_BIAS], "B", error, directions, dim_add(gates, gates)));
    TRY(EXPECT_DIMS(&inputs[RECURRENT_LENGTHS], "sequence_lens", error, batch));
    TRY(EXPECT_DIMS(&inputs[RECURRENT_HIDDEN], "initial_h", error, directions, batch, hidden));
    if (recurrent->cell == CELL_LSTM) {
        TRY(EXPECT_DIMS(&inputs[RECURRENT_CELL], "initial_c", error, directions, batch, hidden));
        TRY(EXPECT_DIMS(&inputs[RECURRENT_PEEPHOLES], "P", error, directions,
                        dim_multiply(hidden, dim_integer(3))));
    }
    SHAPE_SET(&call->outputs[RECURRENT_HISTORY], shape_dim(x, 0), directions, batch, hidden);
    for (int i = RECURRENT_LAST_HIDDEN; i < call->output_count; i++)
        SHAPE_SET(&call->outputs[i], directions, batch, hidden);
    return SARD_OK;
}

static Value *swap_first_axes(Builder *builder, Value *value) {
    return value ? emit(builder, VALUES(value), "Transpose perm=[1,0,2]") : NULL;
}

static Status recurrent_lower(const LowerCall *call, Error *error) {
    (void)error;
    Recurrent recurrent = *(const Recurrent *)call->attributes;
    if (!recurrent.batch_first) return lower_keep(call);
    Builder *builder = call->builder;
    Value *inputs[RECURRENT_PEEPHOLES + 1], **outputs = call->outputs;
    for (int i = 0; i < call->input_count; i++) {
        bool is_batched = i == RECURRENT_INPUT || i == RECURRENT_HIDDEN || i == RECURRENT_CELL;
        inputs[i] = is_batched ? swap_first_axes(builder, call->inputs[i]) : call->inputs[i];
    }
    recurrent.batch_first = false;
    TRY(lower_to(call, (Values){inputs, call->input_count}, call->entry->name, &recurrent));
    if (outputs[0]) outputs[0] = emit(builder, VALUES(outputs[0]), "Transpose perm=[2,0,1,3]");
    for (int i = 1; i < call->output_count; i++) outputs[i] = swap_first_axes(builder, outputs[i]);
    return builder->status;
}

// ---- The reference kernel ----

// One sequence on its way through one direction. What the node lacks is zero.
typedef struct {
    const Recurrent *recurrent;
    const GateFunction *functions;
    int64_t size;
    const double *recurrence, *recurrence_bias, *peepholes;
    double *gates; // Starts each step as the input's share.
    double *hidden, *cell, *spare;
} Walk;

static void activate(const GateFunction *function, double clip, double *numbers, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        numbers[i] =
            function->gain * (fabs(numbers[i]) > clip ? copysign(clip, numbers[i]) : numbers[i]);
    formula_apply(&function->formula, numbers, (size_t)count);
    for (int64_t i = 0; i < count; i++) numbers[i] = function->scale * numbers[i] + function->shift;
}

// The share that a state has in one unit of the gates.
static double recurring(const Walk *walk, int64_t unit, const double *state) {
    return dot(walk->recurrence + unit * walk->size, state, walk->size) +
           walk->recurrence_bias[unit];
}

static void simple_step(const Walk *walk) {
    for (int64_t i = 0; i < walk->size; i++) walk->gates[i] += recurring(walk, i, walk->hidden);
    activate(&walk->functions[0], walk->recurrent->clip, walk->gates, walk->size);
    memcpy(walk->hidden, walk->gates, (size_t)walk->size * sizeof(double));
}

static void gru_step(const Walk *walk) {
    int64_t size = walk->size;
    double *update = walk->gates, *reset = update + size, *fresh = reset + size;
    for (int64_t i = 0; i < 2 * size; i++) walk->gates[i] += recurring(walk, i, walk->hidden);
    activate(&walk->functions[0], walk->recurrent->clip, walk->gates, 2 * size);
    for (int64_t i = 0; i < size; i++) walk->spare[i] = reset[i] * walk->hidden[i];
    for (int64_t i = 0; i < size; i++)
        fresh[i] += walk->recurrent->linear_before_reset
                        ? reset[i] * recurring(walk, 2 * size + i, walk->hidden)
                        : recurring(walk, 2 * size + i, walk->spare);
    activate(&walk->functions[1], walk->recurrent->clip, fresh, size);
    for (int64_t i = 0; i < size; i++)
        walk->hidden[i] = (1 - update[i]) * fresh[i] + update[i] * walk->hidden[i];
}

static void peep_and_activate(const Walk *walk, int64_t gate) {
    double *numbers = walk->gates + gate * walk->size;
    for (int64_t i = 0; i < walk->size; i++)
        numbers[i] += walk->peepholes[gate * walk->size + i] * walk->cell[i];
    activate(&walk->functions[0], walk->recurrent->clip, numbers, walk->size);
}

static void lstm_step(const Walk *walk) {
    enum { INPUT, OUTPUT, FORGET };
    int64_t size = walk->size;
    double *input = walk->gates, *output = input + size, *forget = output + size,
           *fresh = forget + size;
    for (int64_t i = 0; i < 4 * size; i++) walk->gates[i] += recurring(walk, i, walk->hidden);
    peep_and_activate(walk, INPUT);
    peep_and_activate(walk, FORGET);
    activate(&walk->functions[1], walk->recurrent->clip, fresh, size);
    for (int64_t i = 0; i < size; i++) {
        double kept = walk->recurrent->input_forget ? 1 - input[i] : forget[i];
        walk->hidden[i] = walk->cell[i] = kept * walk->cell[i] + input[i] * fresh[i];
    }
    peep_and_activate(walk, OUTPUT);
    activate(&walk->functions[2], INFINITY, walk->hidden, size);
    for (int64_t i = 0; i < size; i++) walk->hidden[i] *= output[i];
}

// A copy of one row of an optional input, or zeros.
static double *row_or_zeros(const RunCall *call, int input, int64_t row, int64_t size) {
    if (input >= call->input_count || call->inputs[input].count == 0)
        return doubles_zeroed(call->scratch, size);
    return arena_copy(call->scratch, (const double *)call->inputs[input].data + row * size,
                      (size_t)size, sizeof(double));
}

static void store_row(const RunCall *call, int output, int64_t row, const double *numbers,
                      int64_t size) {
    if (output < call->output_count && tensor_is_present(&call->outputs[output]))
        memcpy((double *)call->outputs[output].data + row * size, numbers,
               (size_t)size * sizeof *numbers);
}

static void walk_sequence(const RunCall *call, int64_t direction, int64_t sequence,
                          int64_t length) {
    static void (*const steps[])(const Walk *) = {
        [CELL_SIMPLE] = simple_step, [CELL_GRU] = gru_step, [CELL_LSTM] = lstm_step};
    const Recurrent *recurrent = call->attributes;
    const Tensor *x = &call->inputs[RECURRENT_INPUT],
                 *recurrence = &call->inputs[RECURRENT_RECURRENCE];
    int64_t batch = x->dims[1], width = x->dims[2], units = recurrence->dims[1],
            size = recurrence->dims[2];
    int64_t state_row = direction * batch + sequence;
    const double *weights =
        (const double *)call->inputs[RECURRENT_WEIGHTS].data + direction * units * width;
    const double *bias = row_or_zeros(call, RECURRENT_BIAS, direction, 2 * units);
    Walk walk = {.recurrent = recurrent,
                 .functions = recurrent->functions[direction],
                 .size = size,
                 .recurrence = (const double *)recurrence->data + direction * units * size,
                 .recurrence_bias = bias + units,
                 .peepholes = row_or_zeros(call, RECURRENT_PEEPHOLES, direction, 3 * size),
                 .gates = doubles_zeroed(call->scratch, units),
                 .hidden = row_or_zeros(call, RECURRENT_HIDDEN, state_row, size),
                 .cell = row_or_zeros(call, RECURRENT_CELL, state_row, size),
                 .spare = doubles_zeroed(call->scratch, size)};
    for (int64_t step = 0; step < length; step++) {
        int64_t time = recurrent_runs_backwards(recurrent, direction) ? length - 1 - step : step;
        const double *input = (const double *)x->data + (time * batch + sequence) * width;
        for (int64_t i = 0; i < units; i++)
            walk.gates[i] = dot(weights + i * width, input, width) + bias[i];
        steps[recurrent->cell](&walk);
        store_row(call, RECURRENT_HISTORY, time * direction_count(recurrent) * batch + state_row,
                  walk.hidden, size);
    }
    store_row(call, RECURRENT_LAST_HIDDEN, state_row, walk.hidden, size);
    store_row(call, RECURRENT_LAST_CELL, state_row, walk.cell, size);
}

Status recurrent_check_lengths(const Tensor *lengths, int64_t steps, Error *error) {
    for (int64_t i = 0; i < lengths->count; i++) {
        int64_t length = element_integer(lengths->type, lengths->data, (size_t)i);
        REQUIRE(length >= 0 && length <= steps, error,
                "item %" PRId64 " of sequence_lens is %" PRId64 ", expected 0 to %" PRId64, i,
                length, steps);
    }
    return SARD_OK;
}

static Status recurrent_reference(const RunCall *call, Error *error) {
    const Tensor *x = &call->inputs[RECURRENT_INPUT], *lengths = &call->inputs[RECURRENT_LENGTHS];
    TRY(recurrent_check_lengths(lengths, x->dims[0], error));
    for (int i = 0; i < call->output_count; i++) tensor_clear(&call->outputs[i]);
    for (int64_t direction = 0; direction < direction_count(call->attributes); direction++)
        for (int64_t i = 0; i < x->dims[1]; i++) {
            int64_t length = lengths->count ? ((const int64_t *)lengths->data)[i] : x->dims[0];
            if (length) walk_sequence(call, direction, i, length);
        }
    return SARD_OK;
}

static const char *const direction_names[] = {"forward", "reverse", "bidirectional", NULL};

#define SHARED_FIELDS                                                                              \
    {CHOICE("direction", Recurrent, direction, direction_names)}, {FIELD(Recurrent, hidden_size)}, \
        {FIELD_NAMED("layout", Recurrent, batch_first)}, {FIELD(Recurrent, clip)},                 \
        {FIELD(Recurrent, activations)}, {FIELD(Recurrent, activation_alpha)},                     \
        {FIELD(Recurrent, activation_beta)}, {                                                     \
        IGNORED("output_sequence")                                                                 \
    }

static const Field simple_fields[] = {SHARED_FIELDS, {0}};
static const Field gru_fields[] = {SHARED_FIELDS, {FIELD(Recurrent, linear_before_reset)}, {0}};
static const Field lstm_fields[] = {SHARED_FIELDS, {FIELD(Recurrent, input_forget)}, {0}};

#define SHARED_INPUTS "X:T W:T R:T B:T? sequence_lens:int32? initial_h:T?"
#define RECURRENT(fields, its_cell)                                                       \
    ATTRIBUTES(Recurrent, fields, .cell = (its_cell), .hidden_size = INTEGER_ABSENT,      \
               .clip = INFINITY),                                                         \
        .types = TYPES_FLOAT, .flags = OPERATOR_WIDENS | OPERATOR_ANY_RANK,               \
        .prepare = recurrent_prepare, .lower = recurrent_lower, .shape = recurrent_shape, \
        .reference = recurrent_reference

const Operator recurrent_operators[] = {
    {.name = "RNN", .signature = SHARED_INPUTS " -> T? T?", RECURRENT(simple_fields, CELL_SIMPLE)},
    {.name = "GRU", .signature = SHARED_INPUTS " -> T? T?", RECURRENT(gru_fields, CELL_GRU)},
    {.name = "LSTM",
     .signature = SHARED_INPUTS " initial_c:T? P:T? -> T? T? T?",
     RECURRENT(lstm_fields, CELL_LSTM)},
    {0},
};
