// Operators that are a float operator between DequantizeLinear and QuantizeLinear, and are lowered
// to just that. The optimiser brings back integer arithmetic, for these and QDQ models alike.
#include "ops/compose.h"
#include "ops/neural/sliding.h"
#include "ops/quantized.h"

#include <math.h>
#include <string.h>

// Every attribute that any of them has. Those that a model gives go on to the float operator.
typedef struct {
    Window window;
    int64_t group, axis, keepdims, count_include_pad, ceil_mode, transA, transB, hidden_size;
    int64_t input_forget, num_heads, unidirectional, do_rotary, past_present_share_buffer;
    float alpha, clip, scale, mask_filter_value, epsilon;
    Integers axes;
    Numbers activation_alpha, activation_beta;
    Texts activations;
    String direction;
    bool channels_last;
    int64_t opset;
} Passed;

#define PASSING(table)                                                                         \
    ATTRIBUTES(Passed, table, .group = 1, .axis = INTEGER_ABSENT, .keepdims = 1, .alpha = NAN, \
               .clip = NAN, .scale = NAN, .mask_filter_value = NAN, .epsilon = NAN,            \
               .direction = {"forward", 7})

// Adds the float operator with the node's attributes, apart from those that it has no field for.
static void emit_passing(const LowerCall *call, const Operator *entry, int64_t opset, Values inputs,
                         Value **outputs) {
    Builder *builder = call->builder;
    LIST(Attribute) given = {0};
    for (const Field *field = call->entry->fields; field && field->name; field++) {
        Attribute attribute;
        if (attribute_field(entry, field->name) &&
            attribute_export(call->entry, call->attributes, field, &attribute))
            LIST_PUSH(builder->graph->arena, &given, attribute);
    }
    NodeRequest request = {entry, opset, .inputs = inputs, .output_count = call->output_count,
                           .wanted = call->output_count > 1 ? call->wanted : NULL};
    if (!builder->status)
        builder->status = attributes_parse(builder->graph->arena, entry, given.items, given.count,
                                           false, &request.attributes, builder->error);
    builder_add(builder, &request, outputs);
}

static Value *emit_float(const LowerCall *call, const char *name, int64_t opset, Values inputs) {
    Value *output;
    emit_passing(call, operator_find("", name, opset), opset, inputs, &output);
    return output;
}

static bool is_one_of_many(const Value *one, const Value *many) {
    return one->shape.rank >= 0 && dim_is(shape_count(&one->shape), 1) && many->shape.rank >= 0 &&
           !dim_is(shape_count(&many->shape), 1);
}

static Value *spread_like(Builder *builder, Value *value, Value *like) {
    return emit(builder, VALUES(value, emit(builder, VALUES(like), "Shape")), "Expand");
}

// A vector of scales lies along the axis. Scales of higher rank broadcast instead.
static Value *dequantize(Builder *builder, Value *x, Value *scale, Value *zero, int axis) {
    scale = compose_cast(builder, scale, SARD_FLOAT32);
    if (zero && is_one_of_many(zero, scale)) zero = spread_like(builder, zero, scale);
    else if (zero && is_one_of_many(scale, zero)) scale = spread_like(builder, scale, zero);
    if (scale->shape.rank <= 1)
        return emit(builder, VALUES(x, scale, zero), "DequantizeLinear axis=%d", axis);
    x = compose_cast(builder, x, SARD_FLOAT32);
    if (zero) x = emit(builder, VALUES(x, compose_cast(builder, zero, SARD_FLOAT32)), "Sub");
    return emit(builder, VALUES(x, scale), "Mul");
}

// The input at `first`, whose scale and zero point follow it.
static Value *operand(const LowerCall *call, int first, int axis) {
    Value *const *inputs = call->inputs + first;
    return dequantize(call->builder, inputs[0], inputs[1], inputs[2], axis);
}

// Quantises the result by the scale at `first` and the zero point after it. Without a zero point it
// gets the first input's type.
static Status finish(const LowerCall *call, Value *result, int first, int axis) {
    Builder *builder = call->builder;
    Value *scale = call->inputs[first], *zero = call->inputs[first + 1];
    ElementType type = (zero ? zero : call->inputs[0])->shape.type;
    call->outputs[0] =
        emit(builder, VALUES(result, compose_cast(builder, scale, SARD_FLOAT32), zero),
             "QuantizeLinear axis=%d output_dtype=%d", axis, type);
    return builder->status;
}

// An int32 bias is in units of the two operands' scales.
static Value *integer_bias(Builder *builder, Value *bias, Value *first_scale, Value *second_scale) {
    if (!bias) return NULL;
    Value *scale = emit(builder, VALUES(first_scale, second_scale), "Mul");
    return emit(builder, VALUES(compose_cast(builder, bias, SARD_FLOAT32), scale), "Mul");
}

// "QLinearAdd" stands for "Add".
static const char *float_name(const LowerCall *call) {
    return call->entry->name + strlen("QLinear");
}

static Value *move_channels(const LowerCall *call, Value *x, bool to_front) {
    Builder *builder = call->builder;
    if (!((const Passed *)call->attributes)->channels_last || builder->status) return x;
    int rank = call->inputs[0]->shape.rank, order[MAX_RANK] = {0};
    if (rank < 3) {
        builder->status =
            error_set(builder->error, SARD_UNSUPPORTED,
                      "with channels_last its input needs a known rank of at least 3");
        return x;
    }
    for (int i = 1; i < rank; i++) order[i] = 1 + (i - 1 + (to_front ? rank - 2 : 1)) % (rank - 1);
    return compose_transpose(builder, x, order, rank);
}

// ---- Products ----

static Status matmul_lower(const LowerCall *call, Error *error) {
    (void)error;
    Value *a = operand(call, 0, -2), *b = operand(call, 3, -1);
    return finish(call, emit(call->builder, VALUES(a, b), "MatMul"), 6, -2);
}

static Status conv_lower(const LowerCall *call, Error *error) {
    (void)error;
    Value *x = move_channels(call, operand(call, 0, 1), true), *weights = operand(call, 3, 0);
    Value *bias = integer_bias(call->builder, call->inputs[8], call->inputs[1], call->inputs[4]);
    Value *result = emit_float(call, "Conv", OPSET_LATEST, VALUES(x, weights, bias));
    return finish(call, move_channels(call, result, false), 6, 1);
}

static Status gemm_lower(const LowerCall *call, Error *error) {
    (void)error;
    const Passed *passed = call->attributes;
    Builder *builder = call->builder;
    Value *a = operand(call, 0, passed->transA != 0), *b = operand(call, 3, passed->transB == 0);
    Value *bias = integer_bias(builder, call->inputs[6], call->inputs[1], call->inputs[4]);
    if (bias && !isnan(passed->alpha)) bias = compose_scale(builder, bias, passed->alpha);
    call->outputs[0] = emit_float(call, "Gemm", OPSET_LATEST, VALUES(a, b, bias));
    return call->inputs[7] ? finish(call, call->outputs[0], 7, 1) : builder->status;
}

// The scales broadcast with the product, and ONNX Runtime's optimiser gives them in either order.
// Only the usual ones can go to the operands instead.
static Value *scaled_product(Builder *builder, Value *const *inputs) {
    enum { A, B, A_SCALE, B_SCALE, A_ZERO, B_ZERO };
    const Shape *of_a = &inputs[A_SCALE]->shape, *of_b = &inputs[B_SCALE]->shape;
    if (dim_is(shape_count(of_a), 1) && (of_b->rank == 0 || of_b->rank == 1)) {
        Value *a = dequantize(builder, inputs[A], inputs[A_SCALE], inputs[A_ZERO], -2);
        Value *b = dequantize(builder, inputs[B], inputs[B_SCALE], inputs[B_ZERO], -1);
        return emit(builder, VALUES(a, b), "MatMul");
    }
    Value *scale = emit(builder, VALUES(inputs[A_SCALE], inputs[B_SCALE]), "Mul");
    Value *product = emit(builder, VALUES(inputs[A], inputs[B], inputs[A_ZERO], inputs[B_ZERO]),
                          "MatMulInteger");
    product = compose_cast(builder, product, SARD_FLOAT32);
    return emit(builder, VALUES(product, compose_cast(builder, scale, SARD_FLOAT32)), "Mul");
}

static Status to_float_lower(const LowerCall *call, Error *error) {
    (void)error;
    Builder *builder = call->builder;
    Value *const *inputs = call->inputs;
    Value *product = scaled_product(builder, inputs);
    Value *sum = compose_add(builder, product, compose_cast(builder, inputs[6], SARD_FLOAT32));
    call->outputs[0] = compose_cast(builder, sum, inputs[2]->shape.type);
    return builder->status;
}

static Status dynamic_matmul_lower(const LowerCall *call, Error *error) {
    (void)error;
    Value *const *inputs = call->inputs;
    Value *a[3];
    emit_many(call->builder, VALUES(inputs[0]), a, 3, "DynamicQuantizeLinear");
    return lower_to(call, VALUES(a[0], inputs[1], a[1], inputs[2], a[2], inputs[3], inputs[4]),
                    "MatMulIntegerToFloat", NULL);
}

// ---- Element-wise operators, poolings and the like ----

static Status unary_lower(const LowerCall *call, Error *error) {
    (void)error;
    enum { OPSET_WITH_AXES_ATTRIBUTE = 17 };
    int64_t opset = ((const Passed *)call->attributes)->opset;
    Value *x = move_channels(call, operand(call, 0, 1), true);
    Value *result = emit_float(call, float_name(call),
                               opset > 0 ? opset : OPSET_WITH_AXES_ATTRIBUTE, VALUES(x));
    return finish(call, move_channels(call, result, false), 3, 1);
}

static Status softmax_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    Passed *passed = attributes;
    if (passed->axis == INTEGER_ABSENT) passed->axis = -1;
    return expect_size(passed->opset, "opset", 1, error);
}

static Status binary_lower(const LowerCall *call, Error *error) {
    (void)error;
    Value *a = operand(call, 0, 1), *b = operand(call, 3, 1);
    return finish(call, emit(call->builder, VALUES(a, b), "%s", float_name(call)), 6, 1);
}

static Status where_lower(const LowerCall *call, Error *error) {
    (void)error;
    Value *x = operand(call, 1, 1), *y = operand(call, 4, 1);
    return finish(call, emit(call->builder, VALUES(call->inputs[0], x, y), "Where"), 7, 1);
}

static Status concat_lower(const LowerCall *call, Error *error) {
    int count = (call->input_count - 2) / 3;
    REQUIRE(call->input_count == 2 + 3 * count, error,
            "it has %d inputs, expected two and then three for each part", call->input_count);
    Value **parts = ARENA_ARRAY(call->builder->graph->arena, Value *, (size_t)count);
    for (int i = 0; i < count; i++) parts[i] = operand(call, 2 + 3 * i, 1);
    return finish(call, emit_float(call, "Concat", OPSET_LATEST, (Values){parts, count}), 0, 1);
}

// ---- Whole layers ----

static Status attention_lower(const LowerCall *call, Error *error) {
    (void)error;
    Builder *builder = call->builder;
    Value *const *inputs = call->inputs;
    ElementType type = inputs[2]->shape.type;
    Value *x = compose_cast(builder, dequantize(builder, inputs[0], inputs[3], inputs[6], 1), type);
    Value *weights =
        compose_cast(builder, dequantize(builder, inputs[1], inputs[4], inputs[7], 1), type);
    emit_passing(call, operator_find(DOMAIN_MICROSOFT, "Attention", 1), 1,
                 VALUES(x, weights, inputs[2], inputs[5], inputs[8]), call->outputs);
    return builder->status;
}

static Status embedding_lower(const LowerCall *call, Error *error) {
    enum { TABLES = 2, TABLE_COUNT = 5, MASK = 7, SCALES = 8, ZEROS = 13 };
    Value *const *inputs = call->inputs;
    Value *floats[MASK + 1] = {inputs[0], inputs[1], [MASK] = inputs[MASK]};
    for (int i = 0; i < TABLE_COUNT; i++) {
        if (!inputs[TABLES + i]) continue;
        REQUIRE(inputs[SCALES + i], error, "input %d has no scale", TABLES + i);
        floats[TABLES + i] =
            dequantize(call->builder, inputs[TABLES + i], inputs[SCALES + i], inputs[ZEROS + i], 1);
    }
    emit_passing(call, operator_find(DOMAIN_MICROSOFT, "EmbedLayerNormalization", 1), 1,
                 (Values){floats, MASK + 1}, call->outputs);
    return call->builder->status;
}

// The weights are [directions, inputs, gates], with a scale for each direction or each gate of it.
static Value *recurrent_weights(Builder *builder, Value *weights, Value *scale, Value *zero) {
    if (scale->shape.rank == 2) {
        scale = compose_unsqueeze(builder, scale, 1);
        zero = compose_unsqueeze(builder, zero, 1);
    }
    return compose_swap_last(builder, dequantize(builder, weights, scale, zero, 0));
}

// Only the weights are quantised here, which is the more accurate.
static Status lstm_lower(const LowerCall *call, Error *error) {
    (void)error;
    Value *const *inputs = call->inputs;
    Value *w = recurrent_weights(call->builder, inputs[1], inputs[8], inputs[9]);
    Value *r = recurrent_weights(call->builder, inputs[2], inputs[10], inputs[11]);
    emit_passing(call, operator_newest("LSTM"), OPSET_LATEST,
                 VALUES(inputs[0], w, r, inputs[3], inputs[4], inputs[5], inputs[6], inputs[7]),
                 call->outputs);
    return call->builder->status;
}

#define PASS(name) {FIELD(Passed, name)}
#define PASS_REQUIRED(name) {FIELD(Passed, name), .required = true}

static const Field no_fields[] = {{0}};
static const Field conv_fields[] = {WINDOW_FIELDS(Passed), PASS(group), PASS(channels_last), {0}};
static const Field gemm_fields[] = {PASS(alpha), PASS(transA), PASS(transB), {0}};
static const Field leaky_fields[] = {PASS(alpha), {0}};
static const Field softmax_fields[] = {PASS(axis), PASS_REQUIRED(opset), {0}};
static const Field concat_fields[] = {PASS_REQUIRED(axis), {0}};
static const Field mean_fields[] = {PASS(axes), PASS(keepdims), {0}};
static const Field global_pool_fields[] = {PASS(channels_last), {0}};
static const Field pool_fields[] = {{CHOICE("auto_pad", Passed, window.auto_pad, auto_pad_names)},
                                    {FIELD_NAMED("kernel_shape", Passed, window.kernel_shape)},
                                    {FIELD_NAMED("strides", Passed, window.strides)},
                                    {FIELD_NAMED("pads", Passed, window.pads)},
                                    PASS(ceil_mode),
                                    PASS(count_include_pad),
                                    PASS(channels_last),
                                    {0}};
static const Field attention_fields[] = {PASS_REQUIRED(num_heads),
                                         PASS(unidirectional),
                                         PASS(do_rotary),
                                         PASS(past_present_share_buffer),
                                         PASS(scale),
                                         PASS(mask_filter_value),
                                         {0}};
static const Field embedding_fields[] = {PASS(epsilon), {0}};
static const Field lstm_fields[] = {
    PASS(hidden_size), PASS(direction),        PASS(input_forget),    PASS(clip),
    PASS(activations), PASS(activation_alpha), PASS(activation_beta), {0}};

#define CONV                                                                           \
    "x:T x_scale:float x_zero_point:T w:U w_scale:float w_zero_point:U y_scale:float " \
    "y_zero_point:integer B:int32? -> own"
#define UNARY "X:T X_scale:float X_zero_point:T? Y_scale:float Y_zero_point:T? -> T"
#define BINARY                                                                           \
    "A:T A_scale:float A_zero_point:T? B:T B_scale:float B_zero_point:T? C_scale:float " \
    "C_zero_point:T? -> T"
#define VENDOR(name, ports, table, function)                                           \
    name, DOMAIN_MICROSOFT, .signature = (ports), .types = TYPES_BYTE, PASSING(table), \
        .lower = (function)

const Operator qlinear_operators[] = {
    {"QLinearMatMul", .opsets = {10, OPSET_LATEST},
     .signature = "a:T a_scale:real a_zero_point:T b:U b_scale:real b_zero_point:U y_scale:real "
                  "y_zero_point:number -> own",
     .types = TYPES_NUMBER, .lower = matmul_lower},
    {"QLinearConv", .opsets = {10, OPSET_LATEST}, .signature = CONV, .types = TYPES_BYTE,
     PASSING(conv_fields), .lower = conv_lower},
    {VENDOR("QLinearConv", CONV, conv_fields, conv_lower)},
    {VENDOR("QGemm",
            "A:T a_scale:float a_zero_point:T B:U b_scale:float b_zero_point:U C:int32? "
            "y_scale:float? y_zero_point:integer? -> own",
            gemm_fields, gemm_lower)},
    {VENDOR("MatMulIntegerToFloat",
            "A:T B:U a_scale:real b_scale:real a_zero_point:T? "
            "b_zero_point:U? bias:real? -> own",
            no_fields, to_float_lower)},
    {VENDOR("DynamicQuantizeMatMul",
            "A:float B:T b_scale:float b_zero_point:T? bias:float? -> float", no_fields,
            dynamic_matmul_lower)},
    {VENDOR("QLinearAdd", BINARY, no_fields, binary_lower)},
    {VENDOR("QLinearMul", BINARY, no_fields, binary_lower)},
    {VENDOR("QLinearSigmoid", UNARY, no_fields, unary_lower)},
    {VENDOR("QLinearLeakyRelu", UNARY, leaky_fields, unary_lower)},
    {VENDOR("QLinearSoftmax", UNARY, softmax_fields, unary_lower), .prepare = softmax_prepare},
    {VENDOR("QLinearReduceMean", UNARY, mean_fields, unary_lower)},
    {VENDOR("QLinearAveragePool", UNARY, pool_fields, unary_lower)},
    {VENDOR("QLinearGlobalAveragePool", UNARY, global_pool_fields, unary_lower)},
    {VENDOR("QLinearWhere",
            "condition:bool X:T x_scale:float x_zero_point:T Y:T y_scale:float "
            "y_zero_point:T z_scale:float z_zero_point:T -> T",
            no_fields, where_lower)},
    {VENDOR("QLinearConcat", "Y_scale:float Y_zero_point:T inputs:number* -> T", concat_fields,
            concat_lower)},
    {VENDOR("QAttention",
            "input:T weight:U bias:real input_scale:real weight_scale:real "
            "mask_index:int32? input_zero_point:T? weight_zero_point:U? past:real? -> own own?",
            attention_fields, attention_lower)},
    {VENDOR("QEmbedLayerNormalization",
            "input_ids:int32 segment_ids:int32? word_embedding:T "
            "position_embedding:T segment_embedding:T? gamma:T beta:T mask:int32? word_scale:float "
            "position_scale:float segment_scale:float? gamma_scale:float beta_scale:float "
            "word_zero_point:T position_zero_point:T segment_zero_point:T? gamma_zero_point:T "
            "beta_zero_point:T -> float int32?",
            embedding_fields, embedding_lower)},
    {VENDOR("DynamicQuantizeLSTM",
            "X:float W:T R:T B:float? sequence_lens:int32? initial_h:float? "
            "initial_c:float? P:float? W_scale:float W_zero_point:T R_scale:float R_zero_point:T "
            "-> float? float? float?",
            lstm_fields, lstm_lower)},
    {0},
};
