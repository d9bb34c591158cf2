// ONNX's Attention, FlexAttention and RotaryEmbedding, which are all lowered.
#include "ops/neural/heads.h"

#include <math.h>

// ---- Attention ----

typedef struct {
    bool is_causal;
    int64_t q_num_heads, kv_num_heads; // Zero for inputs that are already in heads.
    int64_t left_window_size, right_window_size, qk_matmul_output_mode;
    float scale, softcap;
    ElementType softmax_precision;
} Attention;

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { SHORT_MASK_OPSET = 24 };

// Attention is computed in at least a float's precision, so only double has to be asked for.
static ElementType computing_type(ElementType type, ElementType softmax_precision) {
    return softmax_precision == SARD_FLOAT64 ? SARD_FLOAT64 : type;
}

static Status attention_check(const LowerCall *call, bool is_packed, Error *error) {
    const Attention *attention = call->attributes;
    Value *const *inputs = call->inputs;
    TRY(expect_rank(&inputs[QUERY]->shape, "Q", 3, 4, error));
    REQUIRE(!is_packed || (attention->q_num_heads && attention->kv_num_heads), error,
            "Q has rank 3, so q_num_heads and kv_num_heads are required");
    if (!is_packed && attention->q_num_heads)
        TRY(EXPECT_DIMS(&inputs[QUERY]->shape, "Q", error, dim_unknown(),
                        dim_integer(attention->q_num_heads), dim_unknown(), dim_unknown()));
    REQUIRE(!inputs[PAST_KEY] == !inputs[PAST_VALUE], error,
            "expected both past_key and past_value, or neither");
    REQUIRE(!inputs[PAST_KEY] || !inputs[KEY_COUNTS], error,
            "expected past_key or nonpad_kv_seqlen, but not both");
    TRY(EXPECT_DIMS(shape_of(inputs[KEY_COUNTS]), "nonpad_kv_seqlen", error,
                    shape_dim(&inputs[QUERY]->shape, 0)));
    REQUIRE(attention->qk_matmul_output_mode >= 0 &&
                attention->qk_matmul_output_mode <= SCORES_WEIGHTS,
            error, "qk_matmul_output_mode is %" PRId64 ", expected 0 to 3",
            attention->qk_matmul_output_mode);
    TRY(expect_size(attention->left_window_size, "left_window_size", -1, error));
    return expect_size(attention->right_window_size, "right_window_size", -1, error);
}

// A window that reaches to the right is a causal one for a query that stands that much further on.
static void place_queries(const LowerCall *call, Attending *attending) {
    const Attention *attention = call->attributes;
    Builder *builder = call->builder;
    int64_t reach = attention->is_causal ? 0 : attention->right_window_size;
    attending->attributes.causal = reach >= 0;
    if (attention->left_window_size >= 0)
        attending->attributes.window =
            minimum(attention->left_window_size + maximum(reach, 0) + 1, INT32_MAX);
    if (call->inputs[KEY_COUNTS])
        attending->lengths = compose_unsqueeze(builder, call->inputs[KEY_COUNTS], 1);
    if (!attending->attributes.causal && !attending->attributes.window) return;
    if (call->inputs[PAST_KEY])
        attending->offsets = compose_dim(builder, call->inputs[PAST_KEY], 2);
    if (attending->lengths)
        attending->offsets = emit(
            builder, VALUES(attending->lengths, compose_dim(builder, attending->query, 2)), "Sub");
    if (reach > 0)
        attending->offsets =
            compose_add(builder, EMIT_INTEGERS(builder, reach), attending->offsets);
}

static Value *mask_as_bias(const LowerCall *call, Value *key) {
    Builder *builder = call->builder;
    Value *mask = call->inputs[MASK];
    if (!mask) return NULL;
    Value *bias = mask->shape.type == SARD_BOOL
                      ? bias_from_mask(builder, mask, key->shape.type, -INFINITY)
                      : compose_cast(builder, mask, key->shape.type);
    return call->opset >= SHORT_MASK_OPSET ? bias_extend(builder, bias, key) : bias;
}

static Status attention_lower(const LowerCall *call, Error *error) {
    const Attention *attention = call->attributes;
    Builder *builder = call->builder;
    Value *heads[] = {call->inputs[QUERY], call->inputs[KEY], call->inputs[VALUE]};
    int rank = heads[QUERY]->shape.rank;
    bool is_packed = rank == 3 || (rank == RANK_UNKNOWN && attention->q_num_heads);
    TRY(attention_check(call, is_packed, error));
    ElementType type = heads[QUERY]->shape.type,
                computing = computing_type(type, attention->softmax_precision);
    for (int i = QUERY; i <= VALUE; i++) {
        int64_t count = i == QUERY ? attention->q_num_heads : attention->kv_num_heads;
        heads[i] = is_packed ? heads_split(builder, heads[i], count)
                             : compose_ranked(builder, heads[i], 4);
        if (i != QUERY)
            heads[i] = call->outputs[i] =
                heads_extend(builder, call->inputs[PAST_KEY + i - KEY], heads[i]);
        heads[i] = compose_cast(builder, heads[i], computing);
    }
    Attending attending = {heads[QUERY], heads[KEY], heads[VALUE],
                           .bias = mask_as_bias(call, heads[KEY])};
    attending.attributes = (ScaledAttention){.scale = attention->scale,
                                             .softcap = fmaxf(attention->softcap, 0),
                                             .zero_masked_rows = attending.bias};
    if (attention->scale == 0) attending.query = compose_scale(builder, attending.query, 0);
    if (isnan(attention->scale)) attending.attributes.scale = 0;
    place_queries(call, &attending);
    Value *result = compose_cast(builder, attend(builder, &attending), type);
    call->outputs[0] = is_packed ? heads_join(builder, result) : result;
    if (call->wanted[3])
        call->outputs[3] = compose_cast(
            builder,
            attend_until(builder, &attending, (ScoreStage)attention->qk_matmul_output_mode), type);
    return builder->status;
}

static const Field attention_fields[] = {{FIELD(Attention, is_causal)},
                                         {FIELD(Attention, q_num_heads)},
                                         {FIELD(Attention, kv_num_heads)},
                                         {FIELD(Attention, left_window_size)},
                                         {FIELD(Attention, right_window_size)},
                                         {FIELD(Attention, qk_matmul_output_mode)},
                                         {FIELD(Attention, scale)},
                                         {FIELD(Attention, softcap)},
                                         {FIELD(Attention, softmax_precision)},
                                         {0}};

// ---- FlexAttention ----

typedef struct {
    float scale;
    ElementType softmax_precision;
    Graph *score_mod, *prob_mod;
} FlexAttention;

static ElementType scores_type(const FlexAttention *flex, ElementType type) {
    return flex->softmax_precision ? flex->softmax_precision : working_type(type);
}

static Status flex_subgraph_input(const void *attributes, const Shape *inputs, int input_count,
                                  int position, Shape *shape, Error *error) {
    REQUIRE(position == 0, error, "a modifier has several inputs, expected one");
    REQUIRE(input_count > KEY, error, "it has %d inputs, expected 3", input_count);
    const Shape *query = &inputs[QUERY];
    *shape = shape_unranked(scores_type(attributes, query->type));
    SHAPE_SET(shape, shape_dim(query, 0), shape_dim(query, 1), shape_dim(query, 2),
              shape_dim(&inputs[KEY], 2));
    return SARD_OK;
}

// Copies a modifier's nodes into the graph, to change *value.
static Status modify(const LowerCall *call, const Graph *modifier, Value **value, Error *error) {
    if (!modifier) return SARD_OK;
    Builder *builder = call->builder;
    REQUIRE(modifier->inputs.count == 1 + (size_t)call->capture_count &&
                modifier->sink.input_count == 1,
            error, "expected each modifier to have one input and one output");
    Value **copies = ARENA_ARRAY(builder->graph->arena, Value *, modifier->value_count);
    for (int i = 0; i <= call->capture_count; i++)
        copies[modifier->inputs.items[i]->number] = i ? call->inputs[VALUE + i] : *value;
    for (const Node *node = modifier->first;; node = node->next) {
        const Node *user = node ? node : &modifier->sink;
        for (int i = 0; i < user->input_count; i++) {
            const Value *input = user->inputs[i];
            if (input && input->constant && !copies[input->number])
                copies[input->number] = graph_add_constant(builder->graph, "", input->constant);
        }
        if (!node) break;
        compose_copy(builder, node, copies);
    }
    TRY(builder->status);
    const Shape *before = &(*value)->shape;
    *value = copies[modifier->sink.inputs[0]->number];
    return expect_like(&(*value)->shape, "a modifier's output", before, error);
}

static Status flex_lower(const LowerCall *call, Error *error) {
    const FlexAttention *flex = call->attributes;
    Builder *builder = call->builder;
    ElementType type = call->inputs[QUERY]->shape.type;
    Value *heads[VALUE + 1];
    for (int i = QUERY; i <= VALUE; i++)
        heads[i] = compose_cast(builder, compose_ranked(builder, call->inputs[i], 4),
                                computing_type(type, flex->softmax_precision));
    Attending attending = {heads[QUERY], heads[KEY], heads[VALUE], .attributes.scale = flex->scale};
    if (!flex->score_mod && !flex->prob_mod) {
        call->outputs[0] = compose_cast(builder, attend(builder, &attending), type);
        return builder->status;
    }
    Value *scores = compose_cast(builder, attend_until(builder, &attending, SCORES_SCALED),
                                 scores_type(flex, type));
    TRY(builder->status);
    TRY(modify(call, flex->score_mod, &scores, error));
    Value *weights = emit(builder, VALUES(scores), "Softmax");
    TRY(modify(call, flex->prob_mod, &weights, error));
    call->outputs[0] = compose_cast(builder, attend_finish(builder, &attending, weights), type);
    return builder->status;
}

static const Field flex_fields[] = {{FIELD(FlexAttention, scale)},
                                    {FIELD(FlexAttention, softmax_precision)},
                                    {FIELD(FlexAttention, score_mod)},
                                    {FIELD(FlexAttention, prob_mod)},
                                    {0}};

// ---- RotaryEmbedding ----

typedef struct {
    int64_t num_heads, rotary_embedding_dim;
    bool interleaved;
} Rotary;

static Status rotary_lower(const LowerCall *call, Error *error) {
    const Rotary *rotary = call->attributes;
    Builder *builder = call->builder;
    Value *x = call->inputs[0], *cosines = call->inputs[1], *sines = call->inputs[2];
    TRY(expect_rank(&x->shape, "X", 3, 4, error));
    bool is_packed = x->shape.rank == 3 || (x->shape.rank == RANK_UNKNOWN && rotary->num_heads);
    REQUIRE(!is_packed || rotary->num_heads, error, "X has rank 3, so num_heads is required");
    x = is_packed ? heads_split(builder, x, rotary->num_heads) : compose_ranked(builder, x, 4);
    if (call->inputs[3]) {
        x = heads_rotate_at(builder, x, cosines, sines, call->inputs[3],
                            rotary->rotary_embedding_dim, rotary->interleaved);
    } else {
        TRY(builder->status);
        Dim any = dim_unknown(), length = shape_dim(&x->shape, 2);
        TRY(EXPECT_DIMS(&cosines->shape, "cos_cache", error, any, length, any));
        TRY(EXPECT_DIMS(&sines->shape, "sin_cache", error, any, length, any));
        cosines = compose_unsqueeze(builder, cosines, 1);
        x = heads_rotate(builder, x, cosines, compose_unsqueeze(builder, sines, 1),
                         rotary->rotary_embedding_dim, rotary->interleaved);
    }
    call->outputs[0] = is_packed ? heads_join(builder, x) : x;
    return builder->status;
}

static const Field rotary_fields[] = {{FIELD(Rotary, num_heads)},
                                      {FIELD(Rotary, rotary_embedding_dim)},
                                      {FIELD(Rotary, interleaved)},
                                      {0}};

const Operator attention_operators[] = {
    {.name = "Attention",
     .opsets = {23, OPSET_LATEST},
     .signature = "Q:T K:T V:U attn_mask:tensor? past_key:T? past_value:U? nonpad_kv_seqlen:int64? "
                  "-> T T? U? T?",
     .types = TYPES_FLOAT,
     ATTRIBUTES(Attention, attention_fields, .left_window_size = -1, .right_window_size = -1,
                .scale = NAN),
     .lower = attention_lower},
    {.name = "FlexAttention",
     .domain = DOMAIN_PREVIEW,
     .signature = "Q:T K:T V:T -> T",
     .types = TYPES_FLOAT,
     ATTRIBUTES(FlexAttention, flex_fields, .scale = 0),
     .lower = flex_lower,
     .subgraph_input = flex_subgraph_input},
    {.name = "RotaryEmbedding",
     .opsets = {23, OPSET_LATEST},
     .signature = "X:T cos_cache:T sin_cache:T position_ids:int64? -> T",
     .types = TYPES_FLOAT,
     ATTRIBUTES(Rotary, rotary_fields, .interleaved = false),
     .lower = rotary_lower},
    {0},
};
