// ONNX's element-wise operators: each is a Formula, or is lowered to a few.
#include "ops/expect.h"
#include "ops/infer.h"
#include "ops/tensor/functions.h"
#include "ops/tensor/lists.h"

#include <inttypes.h>
#include <math.h>

// ---- Attributes ----

static const Field no_fields[] = {{CONSUMED_INPUTS}, {0}};
static const Field alpha_fields[] = {{FIELD(Formula, alpha)}, {CONSUMED_INPUTS}, {0}};
static const Field hard_sigmoid_fields[] = {
    {FIELD(Formula, alpha)}, {FIELD(Formula, beta)}, {CONSUMED_INPUTS}, {0}};
static const Field selu_fields[] = {
    {FIELD(Formula, alpha)}, {FIELD_NAMED("gamma", Formula, beta)}, {CONSUMED_INPUTS}, {0}};
static const Field shrink_fields[] = {
    {FIELD_NAMED("lambd", Formula, alpha)}, {FIELD_NAMED("bias", Formula, beta)}, {0}};

// For an operator that is one of two neighbouring functions.
typedef struct {
    Formula formula;
    Function first;
    int choice;
    int64_t fmod;
} Variant;

static const char *const approximations[] = {"none", "tanh", NULL};
static const char *const directions[] = {"LEFT", "RIGHT", NULL};
static const Field gelu_fields[] = {{CHOICE("approximate", Variant, choice, approximations)}, {0}};
static const Field shift_fields[] = {
    {CHOICE("direction", Variant, choice, directions), .required = true}, {0}};
static const Field mod_fields[] = {{FIELD(Variant, fmod)}, {0}};

static Status variant_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    Variant *variant = attributes;
    REQUIRE(variant->fmod == 0 || variant->fmod == 1, error, "fmod is %" PRId64 ", expected 0 or 1",
            variant->fmod);
    variant->formula.function = variant->first + (variant->choice || variant->fmod);
    return SARD_OK;
}

typedef struct {
    Formula formula;
    bool detect_negative, detect_positive;
} IsInf;

static const Field is_inf_fields[] = {
    {FIELD(IsInf, detect_negative)}, {FIELD(IsInf, detect_positive)}, {0}};

static Status is_inf_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena, (void)error;
    IsInf *is_inf = attributes;
    is_inf->formula = (Formula){FUNCTION_IS_INF, is_inf->detect_negative, is_inf->detect_positive};
    return SARD_OK;
}

// ---- Compositions ----

static Status identity_lower(const LowerCall *call, Error *error) {
    (void)error;
    call->outputs[0] = call->inputs[0];
    return SARD_OK;
}

static Value *emit_chain(const LowerCall *call, const char *name) {
    Value *result = call->inputs[0];
    for (int i = 1; i < call->input_count; i++)
        result = emit(call->builder, VALUES(result, call->inputs[i]), "%s", name);
    return result;
}

static Status extreme_lower(const LowerCall *call, Error *error) {
    (void)error;
    if (call->input_count == 2) return lower_keep(call);
    call->outputs[0] = emit_chain(call, call->entry->name);
    return SARD_OK;
}

static Status sum_lower(const LowerCall *call, Error *error) {
    (void)error;
    call->outputs[0] = emit_chain(call, "Add");
    return SARD_OK;
}

static Status mean_lower(const LowerCall *call, Error *error) {
    (void)error;
    Value *count = emit_scalar(call->builder, call->inputs[0]->shape.type, call->input_count);
    return lower_to(call, VALUES(emit_chain(call, "Add"), count), "Div", NULL);
}

static Status clip_lower(const LowerCall *call, Error *error) {
    Value *result = call->inputs[0];
    for (int i = 1; i <= 2; i++) {
        Value *bound = call->inputs[i];
        if (!bound) continue;
        TRY(expect_single(&bound->shape, i == 1 ? "min" : "max", error));
        if (bound->shape.rank != 0)
            bound = emit(call->builder, VALUES(bound, emit_integers(call->builder, NULL, 0)),
                         "Reshape");
        result = emit(call->builder, VALUES(result, bound), "%s", i == 1 ? "Max" : "Min");
    }
    call->outputs[0] = result;
    return SARD_OK;
}

static Status gated_lower(const LowerCall *call, const char *activation, Error *error) {
    TRY(expect_like(&call->inputs[1]->shape, "B", &call->inputs[0]->shape, error));
    Value *activated =
        emit_with(call->builder, VALUES(call->inputs[0]), activation, call->attributes);
    return lower_to(call, VALUES(activated, call->inputs[1]), "Mul", NULL);
}

static Status swiglu_lower(const LowerCall *call, Error *error) {
    return gated_lower(call, "Swish", error);
}

static Status geglu_lower(const LowerCall *call, Error *error) {
    return gated_lower(call, "Gelu", error);
}

// ---- Old versions ----

typedef struct {
    float min, max;
} OldClip;

static const Field old_clip_fields[] = {
    {FIELD(OldClip, min)}, {FIELD(OldClip, max)}, {CONSUMED_INPUTS}, {0}};

static Value *emit_bound(const LowerCall *call, float bound) {
    return isnan(bound) ? NULL : emit_scalar(call->builder, call->inputs[0]->shape.type, bound);
}

static Status old_clip_lower(const LowerCall *call, Error *error) {
    (void)error;
    const OldClip *clip = call->attributes;
    Value *low = emit_bound(call, clip->min), *high = emit_bound(call, clip->max);
    return lower_to(call, VALUES(call->inputs[0], low, high), "Clip", NULL);
}

static Status old_selu_lower(const LowerCall *call, Error *error) {
    (void)error;
    return lower_to(call, VALUES(call->inputs[0]), "Selu", call->attributes);
}

// Before opset 7, the second operand could start at any axis of the first.
typedef struct {
    bool broadcast;
    int64_t axis;
} OldBroadcast;

static const Field old_broadcast_fields[] = {
    {FIELD(OldBroadcast, broadcast)}, {FIELD(OldBroadcast, axis)}, {CONSUMED_INPUTS}, {0}};

static Status lower_aligned(const LowerCall *call, int64_t axis, Error *error) {
    Value *a = call->inputs[0], *b = call->inputs[1];
    if (axis != INTEGER_ABSENT && b->shape.rank != 0) {
        if (a->shape.rank == RANK_UNKNOWN || b->shape.rank == RANK_UNKNOWN)
            return error_set(error, SARD_UNSUPPORTED,
                             "broadcasting from an axis needs inputs whose ranks are known");
        TRY(axis_check(axis, a->shape.rank, error));
        int missing = a->shape.rank - axis_wrap(axis, a->shape.rank) - b->shape.rank;
        REQUIRE(missing >= 0, error, "%s does not fit in %s from axis %" PRId64 " on",
                shape_text(&b->shape).text, shape_text(&a->shape).text, axis);
        for (int i = 0; i < missing; i++)
            b = emit(call->builder, VALUES(b, EMIT_INTEGERS(call->builder, -1)), "Unsqueeze");
    }
    return lower_to(call, VALUES(a, b), call->entry->name, NULL);
}

static Status old_broadcast_lower(const LowerCall *call, Error *error) {
    const OldBroadcast *old = call->attributes;
    return lower_aligned(call, old->broadcast ? old->axis : INTEGER_ABSENT, error);
}

// A vector of slopes had one for each channel.
static Status old_prelu_lower(const LowerCall *call, Error *error) {
    bool by_channel = call->inputs[1]->shape.rank == 1 && call->inputs[0]->shape.rank > 2;
    return lower_aligned(call, by_channel ? 1 : INTEGER_ABSENT, error);
}

// ---- The table ----

#define TYPES_BOOL TYPE_BIT(SARD_BOOL)
#define TYPES_ORDERED (TYPES_NUMBER | TYPES_BOOL)

#define KERNEL(text, set)                                               \
    .signature = (text), .types = (set), .flags = OPERATOR_ELEMENTWISE, \
    .shape = shape_of_broadcast, .reference = formula_reference
#define FORMULA(name) ATTRIBUTES(Formula, no_fields, .function = FUNCTION_##name)
#define VARIANT(name, table) \
    ATTRIBUTES(Variant, table, .first = FUNCTION_##name), .prepare = variant_prepare

#define UNARY(text, name, set) {text, KERNEL("X:T -> T", set), FORMULA(name)}
#define ACTIVATION(text, name, table, ...)  \
    {text, KERNEL("X:T -> T", TYPES_FLOAT), \
     ATTRIBUTES(Formula, table, FUNCTION_##name, __VA_ARGS__)}

#define ARITHMETIC "A:T B:T -> T"
#define COMPARISON "A:T B:T -> bool"
#define BINARY(text, name, ports, set) {text, KERNEL(ports, set), FORMULA(name)}
#define BINARY_SINCE_1(text, name, ports, set)                               \
    {text,                                                                   \
     .opsets = {1, 6},                                                       \
     .signature = (ports),                                                   \
     .types = (set),                                                         \
     ATTRIBUTES(OldBroadcast, old_broadcast_fields, .axis = INTEGER_ABSENT), \
     .lower = old_broadcast_lower},                                          \
    {                                                                        \
        text, .opsets = {7, OPSET_LATEST}, KERNEL(ports, set), FORMULA(name) \
    }

const Operator elementwise_operators[] = {
    BINARY_SINCE_1("Add", ADD, ARITHMETIC, TYPES_NUMBER),
    BINARY_SINCE_1("Sub", SUB, ARITHMETIC, TYPES_NUMBER),
    BINARY_SINCE_1("Mul", MUL, ARITHMETIC, TYPES_NUMBER),
    BINARY_SINCE_1("Div", DIV, ARITHMETIC, TYPES_NUMBER),
    BINARY_SINCE_1("Pow", POW, "X:T Y:number -> T", TYPES_NUMBER),
    BINARY_SINCE_1("Equal", EQUAL, COMPARISON, TYPES_ORDERED | TYPE_BIT(SARD_STRING)),
    BINARY_SINCE_1("Less", LESS, COMPARISON, TYPES_NUMBER),
    BINARY_SINCE_1("Greater", GREATER, COMPARISON, TYPES_NUMBER),
    BINARY_SINCE_1("And", AND, ARITHMETIC, TYPES_BOOL),
    BINARY_SINCE_1("Or", OR, ARITHMETIC, TYPES_BOOL),
    BINARY_SINCE_1("Xor", XOR, ARITHMETIC, TYPES_BOOL),
    BINARY("LessOrEqual", LESS_OR_EQUAL, COMPARISON, TYPES_NUMBER),
    BINARY("GreaterOrEqual", GREATER_OR_EQUAL, COMPARISON, TYPES_NUMBER),
    BINARY("BitwiseAnd", BITWISE_AND, ARITHMETIC, TYPES_INTEGER),
    BINARY("BitwiseOr", BITWISE_OR, ARITHMETIC, TYPES_INTEGER),
    BINARY("BitwiseXor", BITWISE_XOR, ARITHMETIC, TYPES_INTEGER),
    {"BitShift", KERNEL("X:T Y:T -> T", TYPES_INTEGER), VARIANT(SHIFT_LEFT, shift_fields)},
    {"Mod", KERNEL(ARITHMETIC, TYPES_NUMBER), VARIANT(MOD, mod_fields)},
    {"PRelu", .opsets = {1, 6}, .signature = "X:T slope:T -> T", .types = TYPES_FLOAT,
     FORMULA(PRELU), .lower = old_prelu_lower},
    {"PRelu", .opsets = {7, OPSET_LATEST}, KERNEL("X:T slope:T -> T", TYPES_NUMBER),
     FORMULA(PRELU)},
    {"Where", KERNEL("condition:bool X:T Y:T -> T", TYPES_ALL), FORMULA(WHERE)},
    {"Max", KERNEL("data:T* -> T", TYPES_ORDERED), FORMULA(MAX), .lower = extreme_lower},
    {"Min", KERNEL("data:T* -> T", TYPES_ORDERED), FORMULA(MIN), .lower = extreme_lower},
    {"Sum", .signature = "data:T* -> T", .types = TYPES_NUMBER, FORMULA(ADD), .lower = sum_lower},
    {"Mean", .signature = "data:T* -> T", .types = TYPES_FLOAT, FORMULA(ADD), .lower = mean_lower},

    {"Identity", .signature = "input:any -> own", .lower = identity_lower},
    UNARY("Abs", ABS, TYPES_NUMBER),
    UNARY("Neg", NEG, TYPES_FLOAT | TYPES_SIGNED),
    UNARY("Sign", SIGN, TYPES_NUMBER),
    UNARY("Ceil", CEIL, TYPES_FLOAT),
    UNARY("Floor", FLOOR, TYPES_FLOAT),
    UNARY("Round", ROUND, TYPES_FLOAT),
    UNARY("Reciprocal", RECIPROCAL, TYPES_FLOAT),
    UNARY("Sqrt", SQRT, TYPES_FLOAT),
    UNARY("Exp", EXP, TYPES_FLOAT),
    UNARY("Expm1", EXPM1, TYPES_FLOAT),
    UNARY("Log", LOG, TYPES_FLOAT),
    UNARY("Log1p", LOG1P, TYPES_FLOAT),
    UNARY("Erf", ERF, TYPES_NUMBER),
    UNARY("Sin", SIN, TYPES_FLOAT),
    UNARY("Cos", COS, TYPES_FLOAT),
    UNARY("Tan", TAN, TYPES_FLOAT),
    UNARY("Asin", ASIN, TYPES_FLOAT),
    UNARY("Acos", ACOS, TYPES_FLOAT),
    UNARY("Atan", ATAN, TYPES_FLOAT),
    UNARY("Sinh", SINH, TYPES_FLOAT),
    UNARY("Cosh", COSH, TYPES_FLOAT),
    UNARY("Tanh", TANH, TYPES_FLOAT),
    UNARY("Asinh", ASINH, TYPES_FLOAT),
    UNARY("Acosh", ACOSH, TYPES_FLOAT),
    UNARY("Atanh", ATANH, TYPES_FLOAT),
    UNARY("Not", NOT, TYPES_BOOL),
    UNARY("BitwiseNot", BITWISE_NOT, TYPES_INTEGER),
    {"IsNaN", KERNEL("X:T -> bool", TYPES_FLOAT), FORMULA(IS_NAN)},
    {"IsInf", KERNEL("X:T -> bool", TYPES_FLOAT),
     ATTRIBUTES(IsInf, is_inf_fields, .detect_negative = true, .detect_positive = true),
     .prepare = is_inf_prepare},

    UNARY("Sigmoid", SIGMOID, TYPES_FLOAT),
    UNARY("Relu", RELU, TYPES_NUMBER),
    UNARY("Softplus", SOFTPLUS, TYPES_FLOAT),
    UNARY("Softsign", SOFTSIGN, TYPES_FLOAT),
    UNARY("HardSwish", HARD_SWISH, TYPES_FLOAT),
    UNARY("Mish", MISH, TYPES_FLOAT),
    ACTIVATION("LeakyRelu", LEAKY_RELU, alpha_fields, .alpha = 0.01f),
    ACTIVATION("ThresholdedRelu", THRESHOLDED_RELU, alpha_fields, .alpha = 1),
    ACTIVATION("Elu", ELU, alpha_fields, .alpha = 1),
    ACTIVATION("Celu", CELU, alpha_fields, .alpha = 1),
    ACTIVATION("Swish", SWISH, alpha_fields, .alpha = 1),
    ACTIVATION("HardSigmoid", HARD_SIGMOID, hard_sigmoid_fields, .alpha = 0.2f, .beta = 0.5f),
    {"Selu", .opsets = {1, 5}, .signature = "X:T -> T", .types = TYPES_FLOAT,
     ATTRIBUTES(Formula, selu_fields, FUNCTION_SELU, 1.6732f, 1.0507f), .lower = old_selu_lower},
    {"Selu", .opsets = {6, OPSET_LATEST}, KERNEL("X:T -> T", TYPES_FLOAT),
     ATTRIBUTES(Formula, selu_fields, FUNCTION_SELU, 1.67326319f, 1.05070102f)},
    {"Shrink", KERNEL("input:T -> T", TYPES_NUMBER),
     ATTRIBUTES(Formula, shrink_fields, FUNCTION_SHRINK, .alpha = 0.5f)},
    {"Gelu", KERNEL("X:T -> T", TYPES_FLOAT), VARIANT(GELU, gelu_fields)},
    {"GeGLU", .signature = ARITHMETIC, .types = TYPES_FLOAT, VARIANT(GELU, gelu_fields),
     .lower = geglu_lower},
    {"SwiGLU", .signature = ARITHMETIC, .types = TYPES_FLOAT,
     ATTRIBUTES(Formula, alpha_fields, FUNCTION_SWISH, .alpha = 1), .lower = swiglu_lower},
    {"Clip", .opsets = {1, 10}, .signature = "input:T -> T", .types = TYPES_FLOAT,
     ATTRIBUTES(OldClip, old_clip_fields, NAN, NAN), .lower = old_clip_lower},
    {"Clip", .opsets = {11, OPSET_LATEST}, .signature = "input:T min:T? max:T? -> T",
     .types = TYPES_NUMBER, .lower = clip_lower},
    {0},
};
