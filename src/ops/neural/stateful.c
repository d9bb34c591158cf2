// The operators that carry a state from one stretch of a sequence to the next: CacheAppend,
// CausalConvWithState and LinearAttention.
#include "ops/attention.h"
#include "ops/neural/arithmetic.h"
#include "ops/neural/heads.h"

#include <math.h>
#include <string.h>

// ---- CacheAppend ----

static Status cache_shape(const ShapeCall *call, Error *error) {
    const Shape *rows = &call->inputs[CACHE_ROWS];
    Shape *present = &call->outputs[0];
    TRY(expect_rank(rows, "the new rows", 4, 4, error));
    shape_copy_dims(present, rows);
    present->dims[2] = dim_unknown();
    TRY(expect_dims(&call->inputs[CACHE_PAST], "the past", 4, present->dims, error));
    TRY(EXPECT_DIMS(&call->inputs[CACHE_STARTS], "the list of lengths", error, rows->dims[0]));
    return read_single(&call->inputs[CACHE_LENGTH], "the total length", 0, &present->dims[2],
                       error);
}

Status cache_check_starts(const Tensor *inputs, const Tensor *present, Error *error) {
    int64_t past = tensor_is_present(&inputs[CACHE_PAST]) ? inputs[CACHE_PAST].dims[2] : 0;
    int64_t added = inputs[CACHE_ROWS].dims[2];
    for (int64_t i = 0; i < present->dims[0]; i++) {
        int64_t start =
            ((const int64_t *)inputs[CACHE_STARTS].data)[i * inputs[CACHE_STARTS].strides[0]];
        REQUIRE(start >= 0 && start <= past && start + added <= present->dims[2], error,
                "sequence %" PRId64 " is to add %" PRId64 " rows after its first %" PRId64
                ", but the past holds %" PRId64 " and the present has room for %" PRId64,
                i, added, start, past, present->dims[2]);
    }
    return SARD_OK;
}

static Status cache_reference(const RunCall *call, Error *error) {
    const Tensor *past = &call->inputs[CACHE_PAST], *rows = &call->inputs[CACHE_ROWS];
    const Tensor *present = &call->outputs[0];
    TRY(cache_check_starts(call->inputs, present, error));
    bool is_shared = present->data == past->data;
    if (!is_shared) tensor_clear(present);
    size_t row_size = (size_t)present->dims[3] * element_size(present->type);
    size_t added = (size_t)rows->dims[2] * row_size;
    for (int64_t head = 0; head < count_before(present, 2); head++) {
        size_t kept =
            (size_t)((const int64_t *)call->inputs[CACHE_STARTS].data)[head / present->dims[1]] *
            row_size;
        char *target = (char *)present->data + (size_t)(head * present->dims[2]) * row_size;
        if (kept && !is_shared)
            memcpy(target, (char *)past->data + (size_t)(head * past->dims[2]) * row_size, kept);
        if (added) memcpy(target + kept, (char *)rows->data + (size_t)head * added, added);
    }
    return SARD_OK;
}

// ---- CausalConvWithState ----

typedef enum { CAUSAL_PLAIN, CAUSAL_SILU, CAUSAL_SWISH } CausalActivation;

typedef struct {
    int64_t dilation;
    CausalActivation activation;
    // ONNX Runtime's own.
    int64_t ndim, state_window;
    bool channels_last;
} CausalConv;

static Status causal_lower(const LowerCall *call, Error *error) {
    const CausalConv *conv = call->attributes;
    Builder *builder = call->builder;
    Value *x = call->inputs[0], *weights = call->inputs[1], *past = call->inputs[3];
    TRY(expect_size(conv->dilation, "dilation", 1, error));
    TRY(expect_rank(&x->shape, "the input", 3, 3, error));
    Dim channels = shape_dim(&x->shape, 1), kernel = shape_dim(&weights->shape, 2);
    TRY(EXPECT_DIMS(&weights->shape, "the weight", error, channels, dim_integer(1), kernel));
    dim_unify(&channels, shape_dim(&weights->shape, 0));
    if (!dim_is_integer(channels) || !dim_is_integer(kernel))
        return error_set(error, SARD_UNSUPPORTED,
                         "the weight has shape %s, and Sard needs it fixed",
                         shape_text(&weights->shape).text);
    TRY(expect_size(kernel.number, "the kernel's size", 1, error));
    int64_t history = (kernel.number - 1) * conv->dilation;
    TRY(EXPECT_DIMS(shape_of(past), "past_state", error, shape_dim(&x->shape, 0), channels,
                    dim_integer(history)));

    Value *joined =
        past ? emit(builder, VALUES(past, x), "Concat axis=2")
             : emit(builder, VALUES(x, EMIT_INTEGERS(builder, 0, 0, history, 0, 0, 0)), "Pad");
    call->outputs[1] = compose_slice(builder, joined, 2, history ? -history : INT64_MAX, INT64_MAX);
    // One position too many, so that the window fits even when the input is empty.
    Value *y = emit(builder, VALUES(joined, weights, call->inputs[2]),
                    "Conv group=%" PRId64 " dilations=[%" PRId64 "] pads=[0,1]",
                    maximum(channels.number, 1), conv->dilation);
    y = compose_slice(builder, y, 2, 0, -1);
    call->outputs[0] = conv->activation == CAUSAL_PLAIN ? y : emit(builder, VALUES(y), "Swish");
    return builder->status;
}

static Status vendor_causal_lower(const LowerCall *call, Error *error) {
    const CausalConv *conv = call->attributes;
    Builder *builder = call->builder;
    if (conv->ndim != 1 || conv->state_window)
        return error_set(error, SARD_UNSUPPORTED, "Sard needs ndim 1, and no state_window");
    if (!conv->channels_last) return causal_lower(call, error);
    TRY(expect_rank(&call->inputs[0]->shape, "the input", 3, 3, error));
    Value *const *inputs = call->inputs;
    Value *past = inputs[3] ? compose_swap_last(builder, inputs[3]) : NULL;
    TRY(lower_to(call, VALUES(compose_swap_last(builder, inputs[0]), inputs[1], inputs[2], past),
                 "CausalConvWithState", conv));
    for (int i = 0; i < 2; i++) call->outputs[i] = compose_swap_last(builder, call->outputs[i]);
    return builder->status;
}

static const char *const activation_names[] = {"none", "silu", "swish", NULL};
enum { VENDOR_CAUSAL_FIELDS = 3 }; // They come first.
static const Field causal_fields[] = {
    {FIELD(CausalConv, ndim)},
    {FIELD(CausalConv, state_window)},
    {FIELD(CausalConv, channels_last)},
    {FIELD(CausalConv, dilation)},
    {CHOICE("activation", CausalConv, activation, activation_names)},
    {0}};

// ---- LinearAttention ----

typedef enum { RULE_LINEAR, RULE_GATED, RULE_DELTA, RULE_GATED_DELTA } UpdateRule; // Two flags.

typedef struct {
    int64_t q_num_heads, kv_num_heads, v_num_heads;
    float scale;
    UpdateRule update_rule;
    int64_t state_window; // ONNX Runtime's own.
    int64_t state_heads, output_heads;
} LinearAttention;

enum { LINEAR_QUERY, LINEAR_KEY, LINEAR_VALUE, LINEAR_STATE, LINEAR_DECAY, LINEAR_BETA };

static Status linear_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    LinearAttention *linear = attributes;
    TRY(expect_size(linear->q_num_heads, "q_num_heads", 1, error));
    TRY(expect_size(linear->kv_num_heads, "kv_num_heads", 1, error));
    TRY(expect_size(linear->v_num_heads, "v_num_heads", 0, error));
    linear->state_heads = linear->v_num_heads ? linear->v_num_heads : linear->kv_num_heads;
    linear->output_heads = linear->v_num_heads ? linear->v_num_heads : linear->q_num_heads;
    REQUIRE(!linear->v_num_heads || linear->q_num_heads == linear->kv_num_heads, error,
            "with v_num_heads, expected q_num_heads and kv_num_heads to be equal");
    REQUIRE(linear->output_heads % linear->kv_num_heads == 0, error,
            "%s_num_heads is %" PRId64 ", expected a multiple of kv_num_heads, %" PRId64,
            linear->v_num_heads ? "v" : "q", linear->output_heads, linear->kv_num_heads);
    return SARD_OK;
}

static Status linear_type(const ShapeCall *call, Error *error) {
    UpdateRule rule = ((const LinearAttention *)call->attributes)->update_rule;
    const Shape *inputs = call->inputs;
    REQUIRE(shape_is_present(&inputs[LINEAR_DECAY]) == ((rule & RULE_GATED) != 0), error,
            "expected the input decay with a gated update_rule, and only then");
    REQUIRE(shape_is_present(&inputs[LINEAR_BETA]) == ((rule & RULE_DELTA) != 0), error,
            "expected the input beta with a delta update_rule, and only then");
    call->outputs[1].type = call->outputs[2].type =
        inputs[shape_is_present(&inputs[LINEAR_STATE]) ? LINEAR_STATE : LINEAR_QUERY].type;
    return SARD_OK;
}

// An input of [batch, length, width], where the width may also be the alternative.
static Status expect_per_token(const Shape *inputs, int which, const char *name, Dim width,
                               Dim alternative, Error *error) {
    const Shape *query = &inputs[LINEAR_QUERY];
    if (!dim_differs(shape_dim(&inputs[which], 2), alternative)) width = alternative;
    return EXPECT_DIMS(&inputs[which], name, error, query->dims[0], query->dims[1], width);
}

static Status linear_shape(const ShapeCall *call, Error *error) {
    const LinearAttention *linear = call->attributes;
    const Shape *inputs = call->inputs, *query = &inputs[LINEAR_QUERY];
    TRY(expect_rank(query, "query", 3, 3, error));
    Dim batch = query->dims[0], length = query->dims[1], heads = dim_integer(linear->state_heads);
    Dim depth = dim_divide(query->dims[2], dim_integer(linear->q_num_heads));
    Dim width = dim_divide(shape_dim(&inputs[LINEAR_VALUE], 2), heads);
    TRY(EXPECT_DIMS(query, "query", error, batch, length,
                    dim_multiply(depth, dim_integer(linear->q_num_heads))));
    TRY(EXPECT_DIMS(&inputs[LINEAR_KEY], "key", error, batch, length,
                    dim_multiply(depth, dim_integer(linear->kv_num_heads))));
    TRY(EXPECT_DIMS(&inputs[LINEAR_VALUE], "value", error, batch, length,
                    dim_multiply(width, heads)));
    TRY(EXPECT_DIMS(&inputs[LINEAR_STATE], "past_state", error, batch, heads, depth, width));
    TRY(expect_per_token(inputs, LINEAR_DECAY, "decay", heads, dim_multiply(heads, depth), error));
    TRY(expect_per_token(inputs, LINEAR_BETA, "beta", heads, dim_integer(1), error));
    SHAPE_SET(&call->outputs[0], batch, length,
              dim_multiply(width, dim_integer(linear->output_heads)));
    SHAPE_SET(&call->outputs[1], batch, heads, depth, width);
    SHAPE_SET(&call->outputs[2], batch, length, heads, depth, width);
    return SARD_OK;
}

// The part of a token's row that serves head `head` of `heads`, where the row has `parts` parts.
static double *token_part(const Tensor *tensor, int64_t token, int64_t head, int64_t heads,
                          int64_t parts) {
    return (double *)tensor->data + token * tensor->dims[2] +
           head / (heads / parts) * (tensor->dims[2] / parts);
}

// Takes one token into one head's state, which is [depth, width].
static void linear_update(const RunCall *call, int64_t token, int64_t head, double *state,
                          double *update) {
    const LinearAttention *linear = call->attributes;
    const Tensor *decay = &call->inputs[LINEAR_DECAY], *beta = &call->inputs[LINEAR_BETA];
    int64_t heads = linear->state_heads, depth = call->outputs[1].dims[2],
            width = call->outputs[1].dims[3];
    const double *key =
        token_part(&call->inputs[LINEAR_KEY], token, head, heads, linear->kv_num_heads);
    memcpy(update, token_part(&call->inputs[LINEAR_VALUE], token, head, heads, heads),
           (size_t)width * sizeof *update);
    for (int64_t i = 0; tensor_is_present(decay) && i < depth; i++) {
        double factor =
            exp(token_part(decay, token, head, heads, heads)[decay->dims[2] == heads ? 0 : i]);
        for (int64_t j = 0; j < width; j++) state[i * width + j] *= factor;
    }
    double rate =
        tensor_is_present(beta) ? *token_part(beta, token, head, heads, beta->dims[2]) : 1;
    for (int64_t i = 0; tensor_is_present(beta) && i < depth; i++)
        add_scaled(update, -key[i], state + i * width, width);
    for (int64_t i = 0; i < depth; i++) add_scaled(state + i * width, rate * key[i], update, width);
}

static Status linear_reference(const RunCall *call, Error *error) {
    (void)error;
    const LinearAttention *linear = call->attributes;
    const Tensor *output = &call->outputs[0], *present = &call->outputs[1],
                 *history = &call->outputs[2];
    int64_t length = output->dims[1], depth = present->dims[2], width = present->dims[3];
    int64_t heads = linear->state_heads, readers = linear->output_heads / heads;
    double scale = linear->scale != 0 ? linear->scale : 1 / sqrt((double)depth);
    double *update = doubles_zeroed(call->scratch, width);
    tensor_clear(output);
    tensor_clear(present);
    tensor_add(present, &call->inputs[LINEAR_STATE], call->scratch);
    for (int64_t i = 0; present->count && i < output->dims[0] * length * heads; i++) {
        int64_t token = i / heads, head = i % heads;
        double *state = (double *)present->data + (token / length * heads + head) * depth * width;
        linear_update(call, token, head, state, update);
        if (tensor_is_present(history))
            memcpy((double *)history->data + i * depth * width, state,
                   (size_t)(depth * width) * sizeof *state);
        for (int64_t reader = head * readers; reader < (head + 1) * readers; reader++) {
            const double *query = token_part(&call->inputs[LINEAR_QUERY], token, reader,
                                             linear->output_heads, linear->q_num_heads);
            double *result =
                token_part(output, token, reader, linear->output_heads, linear->output_heads);
            for (int64_t k = 0; k < depth; k++)
                add_scaled(result, scale * query[k], state + k * width, width);
        }
    }
    return SARD_OK;
}

// Repeats each head of [batch, length, heads * size], so that there are `count`.
static Value *repeat_packed(Builder *builder, Value *packed, int64_t heads, int64_t count) {
    if (heads == count) return packed;
    Value *split = compose_unsqueeze(builder, heads_split(builder, packed, heads), 2);
    Value *copies =
        emit(builder, VALUES(split, EMIT_INTEGERS(builder, count / heads, 1, 1)), "Expand");
    copies = emit(builder, VALUES(copies), "Transpose perm=[0,3,1,2,4]");
    return emit(builder, VALUES(copies, EMIT_INTEGERS(builder, 0, 0, -1)), "Reshape");
}

// ONNX Runtime's may have fewer heads in its query or key than in its state.
static Status vendor_linear_lower(const LowerCall *call, Error *error) {
    LinearAttention linear = *(const LinearAttention *)call->attributes;
    Value *const *inputs = call->inputs, *query = inputs[LINEAR_QUERY], *key = inputs[LINEAR_KEY];
    int64_t queries = linear.q_num_heads, states = linear.kv_num_heads, keys = states;
    if (linear.state_window)
        return error_set(error, SARD_UNSUPPORTED, "Sard supports no state_window");
    TRY(expect_size(queries, "q_num_heads", 1, error));
    TRY(expect_size(states, "kv_num_heads", 1, error));
    Dim depth = dim_divide(shape_dim(&query->shape, 2), dim_integer(queries));
    Dim width = shape_dim(&key->shape, 2);
    if (dim_is_integer(depth) && dim_is_integer(width) && depth.number > 0)
        keys = clamp(width.number / depth.number, 1, states);
    linear.q_num_heads = maximum(queries, states);
    query = repeat_packed(call->builder, query, queries, linear.q_num_heads);
    key = repeat_packed(call->builder, key, keys, states);
    return lower_to(call,
                    VALUES(query, key, inputs[LINEAR_VALUE], inputs[LINEAR_STATE],
                           linear.update_rule & RULE_GATED ? inputs[LINEAR_DECAY] : NULL,
                           linear.update_rule & RULE_DELTA ? inputs[LINEAR_BETA] : NULL),
                    "LinearAttention", &linear);
}

static const char *const rule_names[] = {"linear", "gated", "delta", "gated_delta", NULL};
#define LINEAR_FIELDS                                                                              \
    {FIELD(LinearAttention, q_num_heads), .required = true},                                       \
        {FIELD(LinearAttention, kv_num_heads), .required = true}, {FIELD(LinearAttention, scale)}, \
        {CHOICE("update_rule", LinearAttention, update_rule, rule_names)}, {                       \
        IGNORED("chunk_size")                                                                      \
    }
static const Field linear_fields[] = {LINEAR_FIELDS, {FIELD(LinearAttention, v_num_heads)}, {0}};
static const Field vendor_linear_fields[] = {
    LINEAR_FIELDS, {FIELD(LinearAttention, state_window)}, {0}};

const Operator stateful_operators[] = {
    {.name = "CacheAppend",
     .domain = DOMAIN_SARD,
     .signature = "past:T? rows:T starts:int64 length:int64! -> T",
     .types = TYPES_NUMBER,
     .flags = OPERATOR_SYMBOLIC,
     .shape = cache_shape,
     .reference = cache_reference},
    {.name = "CausalConvWithState",
     .opsets = {27, OPSET_LATEST},
     .signature = "input:T weight:T bias:T? past_state:T? -> T T",
     .types = TYPES_FLOAT,
     ATTRIBUTES(CausalConv, &causal_fields[VENDOR_CAUSAL_FIELDS], .dilation = 1),
     .lower = causal_lower},
    {.name = "CausalConvWithState",
     .domain = DOMAIN_MICROSOFT,
     .signature = "input:T weight:T bias:T? past_state:T? -> T T",
     .types = TYPES_FLOAT,
     ATTRIBUTES(CausalConv, causal_fields, .dilation = 1, .ndim = 1),
     .lower = vendor_causal_lower},
    {.name = "LinearAttention",
     .opsets = {27, OPSET_LATEST},
     .signature = "query:T key:T value:T past_state:real? decay:T? beta:T? -> T own own?",
     .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS,
     ATTRIBUTES(LinearAttention, linear_fields, .update_rule = RULE_GATED_DELTA),
     .prepare = linear_prepare,
     .type = linear_type,
     .shape = linear_shape,
     .reference = linear_reference},
    {.name = "LinearAttention",
     .domain = DOMAIN_MICROSOFT,
     .signature = "query:T key:T value:T past_state:real? decay:T? beta:T? -> T own",
     .types = TYPES_FLOAT,
     ATTRIBUTES(LinearAttention, vendor_linear_fields, .update_rule = RULE_GATED_DELTA),
     .lower = vendor_linear_lower},
    {0},
};
