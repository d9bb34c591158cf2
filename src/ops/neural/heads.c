// The pieces from which attention operators are lowered.
#include "ops/neural/heads.h"

#include <math.h>

// Reshapes the axes from `kept` on. Constant sizes give a constant shape, which costs a binding
// nothing.
static Value *reshape_tail(Builder *builder, Value *value, int kept, const Dim *sizes,
                           Values fallback) {
    int64_t dims[MAX_RANK] = {0};
    bool is_constant = true;
    for (int i = 0; i < fallback.count; i++) {
        dims[kept + i] = sizes[i].number;
        is_constant &= dim_is_integer(sizes[i]) && sizes[i].number > 0;
    }
    if (is_constant)
        return emit(
            builder,
            VALUES(value, emit_integers(builder, dims, (size_t)kept + (size_t)fallback.count)),
            "Reshape");
    Value *leading = emit(builder, VALUES(value), "Shape end=%d", kept);
    return compose_reshape(builder, value,
                           VALUES(leading, emit(builder, fallback, "Concat axis=0")));
}

static Value *swap_heads_and_length(Builder *builder, Value *value) {
    return emit(builder, VALUES(value), "Transpose perm=[0,2,1,3]");
}

static Status check_split(const Shape *shape, int64_t heads, Error *error) {
    TRY(expect_size(heads, "the number of heads", 1, error));
    TRY(expect_rank(shape, "an input to be split into heads", 3, 3, error));
    Dim hidden = shape_dim(shape, 2);
    REQUIRE(!dim_is_integer(hidden) || hidden.number % heads == 0, error,
            "an input has shape %s, expected a last dimension that divides into %" PRId64 " heads",
            shape_text(shape).text, heads);
    return SARD_OK;
}

Value *heads_split(Builder *builder, Value *value, int64_t heads) {
    if (!builder->status) builder->status = check_split(&value->shape, heads, builder->error);
    if (builder->status) return value;
    Dim sizes[] = {dim_integer(heads), dim_divide(shape_dim(&value->shape, 2), dim_integer(heads))};
    Value *size = compose_with(builder, compose_dim(builder, value, 2), "Div", (double)heads);
    Value *split =
        reshape_tail(builder, value, 2, sizes, VALUES(EMIT_INTEGERS(builder, heads), size));
    return swap_heads_and_length(builder, split);
}

// Merges the last two axes of a value with that rank.
static Value *merge_last(Builder *builder, Value *value, int rank) {
    Dim size = dim_multiply(shape_dim(&value->shape, -2), shape_dim(&value->shape, -1));
    Value *first = compose_dim(builder, value, -2), *second = compose_dim(builder, value, -1);
    return reshape_tail(builder, value, rank - 2, &size,
                        VALUES(emit(builder, VALUES(first, second), "Mul")));
}

Value *heads_join(Builder *builder, Value *value) {
    return merge_last(builder, swap_heads_and_length(builder, value), 4);
}

Value *heads_extend(Builder *builder, Value *past, Value *rows) {
    return past ? emit(builder, VALUES(past, rows), "Concat axis=2") : rows;
}

static Status check_rotation(const Shape *heads, const Shape *cosines, const Shape *sines,
                             Dim width, Error *error) {
    REQUIRE(!dim_is_integer(width) || (width.number >= 0 && width.number % 2 == 0), error,
            "the width to rotate is %" PRId64 ", expected an even number", width.number);
    REQUIRE(!dim_at_most(dim_add(shape_dim(heads, 3), dim_integer(1)), width), error,
            "the width to rotate is %s, expected at most the size of a head, %s",
            dim_text(width).text, dim_text(shape_dim(heads, 3)).text);
    Dim half = dim_divide(width, dim_integer(2));
    REQUIRE(!dim_differs(shape_dim(cosines, -1), half) && !dim_differs(shape_dim(sines, -1), half),
            error, "the caches hold %s cosines and %s sines for each position, expected %s",
            dim_text(shape_dim(cosines, -1)).text, dim_text(shape_dim(sines, -1)).text,
            dim_text(half).text);
    return SARD_OK;
}

// With the pairs along an axis of their own, a rotation is one element-wise pass:
// x * cos + reversed(x) * [-sin, sin].
Value *heads_rotate(Builder *builder, Value *heads, Value *cosines, Value *sines, int64_t width,
                    bool interleaved) {
    Dim size = shape_dim(&heads->shape, 3), turned = width ? dim_integer(width) : size;
    if (!builder->status)
        builder->status =
            check_rotation(&heads->shape, &cosines->shape, &sines->shape, turned, builder->error);
    bool is_whole = !width || dim_is(size, width);
    ElementType type = heads->shape.type, working = working_type(type);
    Value *x = is_whole ? heads : compose_slice(builder, heads, 3, 0, width);
    int pair_axis = interleaved ? -1 : -2;
    Dim sizes[2];
    Value *fallback[2];
    sizes[interleaved] = dim_integer(2);
    fallback[interleaved] = EMIT_INTEGERS(builder, 2);
    sizes[!interleaved] = dim_divide(turned, dim_integer(2));
    fallback[!interleaved] = compose_dim(builder, cosines, -1);
    x = reshape_tail(builder, x, 3, sizes, (Values){fallback, 2});

    Value *back = EMIT_INTEGERS(builder, -1), *axis = EMIT_INTEGERS(builder, pair_axis);
    Value *partners =
        emit(builder, VALUES(x, back, EMIT_INTEGERS(builder, INT64_MIN), axis, back), "Slice");
    Value *signs = compose_cast(builder, compose_floats(builder, (float[]){-1, 1}, 2), working);
    if (!interleaved) signs = compose_unsqueeze(builder, signs, 1);
    cosines = compose_cast(builder, compose_unsqueeze(builder, cosines, pair_axis), working);
    sines = compose_cast(builder, compose_unsqueeze(builder, sines, pair_axis), working);
    Value *straight = emit(builder, VALUES(compose_cast(builder, x, working), cosines), "Mul");
    Value *crossed = emit(builder, VALUES(compose_cast(builder, partners, working), sines), "Mul");
    Value *sum = compose_add(builder, straight, emit(builder, VALUES(crossed, signs), "Mul"));
    Value *rotated = merge_last(builder, compose_cast(builder, sum, type), 5);
    if (is_whole) return rotated;
    return emit(builder, VALUES(rotated, compose_slice(builder, heads, 3, width, INT64_MAX)),
                "Concat axis=3");
}

Value *heads_rotate_at(Builder *builder, Value *heads, Value *cosines, Value *sines,
                       Value *positions, int64_t width, bool interleaved) {
    if (!builder->status)
        builder->status = expect_rank(&cosines->shape, "cos_cache", 2, 2, builder->error);
    if (!builder->status)
        builder->status = expect_rank(&sines->shape, "sin_cache", 2, 2, builder->error);
    if (!builder->status)
        builder->status = EXPECT_DIMS(&positions->shape, "position_ids", builder->error,
                                      dim_unknown(), shape_dim(&heads->shape, 2));
    positions = compose_unsqueeze(builder, positions, 1);
    cosines = emit(builder, VALUES(cosines, positions), "Gather");
    sines = emit(builder, VALUES(sines, positions), "Gather");
    return heads_rotate(builder, heads, cosines, sines, width, interleaved);
}

Value *bias_from_mask(Builder *builder, Value *mask, ElementType type, double number) {
    Value *zero = emit_scalar(builder, type, 0);
    return emit(builder, VALUES(mask, zero, emit_scalar(builder, type, number)), "Where");
}

Value *bias_extend(Builder *builder, Value *bias, Value *key) {
    if (bias->shape.rank == 0 || dim_equal(shape_dim(&bias->shape, -1), shape_dim(&key->shape, 2)))
        return bias;
    Value *keys = compose_dim(builder, key, 2);
    Value *lacking = emit(builder, VALUES(keys, compose_dim(builder, bias, -1)), "Sub");
    lacking = compose_with(builder, lacking, "Max", 0);
    Value *pads = emit(builder, VALUES(EMIT_INTEGERS(builder, 0), lacking), "Concat axis=0");
    Value *filler = emit_scalar(builder, bias->shape.type, -INFINITY);
    return emit(builder, VALUES(bias, pads, filler, EMIT_INTEGERS(builder, -1)), "Pad");
}

// Repeats each head of a key or value so that there is one for each of the query's.
static Value *repeat_heads(Builder *builder, Value *heads, Value *query) {
    if (dim_equal(shape_dim(&heads->shape, 1), shape_dim(&query->shape, 1))) return heads;
    Value *wanted = compose_dim(builder, query, 1), *ones = EMIT_INTEGERS(builder, 1, 1);
    Value *group = emit(builder, VALUES(wanted, compose_dim(builder, heads, 1)), "Div");
    Value *stretch = emit(builder, VALUES(group, ones), "Concat axis=0");
    Value *repeated =
        emit(builder, VALUES(compose_unsqueeze(builder, heads, 2), stretch), "Expand");
    Value *batch = compose_dim(builder, heads, 0);
    return compose_reshape(builder, repeated,
                           VALUES(batch, wanted, emit(builder, VALUES(heads), "Shape start=2")));
}

// Settles the scale. Where the size of a head is not known yet, the query is scaled instead.
static float settle_scale(Builder *builder, float scale, Value **query) {
    Dim size = shape_dim(&(*query)->shape, 3);
    if (scale != 0) return scale;
    if (dim_is_integer(size)) return 1 / sqrtf((float)size.number);
    Value *number = compose_cast(builder, compose_dim(builder, *query, 3), SARD_FLOAT64);
    Value *root =
        compose_cast(builder, emit(builder, VALUES(number), "Sqrt"), (*query)->shape.type);
    *query = emit(builder, VALUES(*query, root), "Div");
    return 1;
}

static Status check_heads(const Attending *attending, Error *error) {
    const Shape *query = &attending->query->shape, *key = &attending->key->shape;
    Dim any = dim_unknown(), batch = shape_dim(query, 0), heads = shape_dim(query, 1),
        shared = shape_dim(key, 1);
    TRY(expect_rank(query, "the query", 4, 4, error));
    TRY(EXPECT_DIMS(key, "the key, in heads,", error, batch, any, any, shape_dim(query, 3)));
    TRY(EXPECT_DIMS(&attending->value->shape, "the value, in heads,", error, batch, shared,
                    shape_dim(key, 2), any));
    REQUIRE(!dim_is_integer(heads) || !dim_is_integer(shared) ||
                (shared.number > 0 && heads.number % shared.number == 0),
            error, "the query has %s heads, expected a multiple of the key's %s",
            dim_text(heads).text, dim_text(shared).text);
    Shape scores = {.type = query->type};
    SHAPE_SET(&scores, batch, heads, shape_dim(query, 2), shape_dim(key, 2));
    return expect_broadcast(shape_of(attending->bias), "the mask", &scores, error);
}

Value *attend(Builder *builder, const Attending *attending) {
    if (!builder->status) builder->status = check_heads(attending, builder->error);
    if (attending->sinks || builder->status)
        return attend_finish(builder, attending, attend_until(builder, attending, SCORES_WEIGHTS));
    Value *query = attending->query, *key = attending->key, *value = attending->value;
    ScaledAttention attributes = attending->attributes;
    attributes.scale = settle_scale(builder, attributes.scale, &query);
    attributes.group = 1;
    Dim heads = shape_dim(&query->shape, 1), shared = shape_dim(&key->shape, 1);
    if (dim_is_integer(heads) && dim_is_integer(shared)) {
        attributes.group = maximum(heads.number / shared.number, 1);
    } else {
        key = repeat_heads(builder, key, query);
        value = repeat_heads(builder, value, query);
    }
    return emit_with(
        builder, VALUES(query, key, value, attending->bias, attending->offsets, attending->lengths),
        "ScaledAttention", &attributes);
}

static Value *hide_unless(Builder *builder, Value *scores, Value *keys, const char *comparison,
                          Value *bound) {
    Value *seen = emit(builder, VALUES(keys, bound), "%s", comparison);
    return emit(builder, VALUES(seen, scores, emit_scalar(builder, scores->shape.type, -INFINITY)),
                "Where");
}

// Lines up what broadcasts to the leading axes with the scores.
static Value *per_matrix(Builder *builder, Value *value) {
    return value ? emit(builder, VALUES(value, EMIT_INTEGERS(builder, -2, -1)), "Unsqueeze") : NULL;
}

static Value *hide_unseen(Builder *builder, const Attending *attending, Value *scores) {
    const ScaledAttention *attributes = &attending->attributes;
    Value *keys = compose_positions(builder, attending->key, 2);
    Value *queries = compose_unsqueeze(builder, compose_positions(builder, attending->query, 2), 1);
    queries = compose_add(builder, queries, per_matrix(builder, attending->offsets));
    if (attributes->causal) scores = hide_unless(builder, scores, keys, "LessOrEqual", queries);
    if (attributes->window)
        scores = hide_unless(builder, scores, keys, "Greater",
                             compose_with(builder, queries, "Sub", (double)attributes->window));
    if (attending->lengths)
        scores =
            hide_unless(builder, scores, keys, "Less", per_matrix(builder, attending->lengths));
    return scores;
}

static Value *weigh(Builder *builder, const Attending *attending, Value *scores) {
    ElementType type = scores->shape.type;
    if (attending->sinks) {
        Value *dims =
            emit(builder,
                 VALUES(emit(builder, VALUES(scores), "Shape end=3"), EMIT_INTEGERS(builder, 1)),
                 "Concat axis=0");
        Value *sinks = per_matrix(builder, compose_cast(builder, attending->sinks, type));
        scores = emit(builder, VALUES(scores, emit(builder, VALUES(sinks, dims), "Expand")),
                      "Concat axis=3");
        return compose_slice(builder, emit(builder, VALUES(scores), "Softmax"), 3, 0, -1);
    }
    Value *is_hidden = compose_with(
        builder, emit(builder, VALUES(scores, EMIT_INTEGERS(builder, -1)), "ReduceMax"), "Equal",
        -INFINITY);
    Value *weights = emit(builder, VALUES(scores), "Softmax");
    return emit(builder, VALUES(is_hidden, emit_scalar(builder, type, 0), weights), "Where");
}

Value *attend_until(Builder *builder, const Attending *attending, ScoreStage stage) {
    if (!builder->status) builder->status = check_heads(attending, builder->error);
    ElementType type = working_type(attending->query->shape.type);
    Value *query = compose_cast(builder, attending->query, type);
    Value *key = compose_cast(builder, repeat_heads(builder, attending->key, query), type);
    float scale = settle_scale(builder, attending->attributes.scale, &query);
    float cap = attending->attributes.softcap;
    Value *turned = emit(builder, VALUES(key), "Transpose perm=[0,1,3,2]");
    Value *scores = compose_scale(builder, emit(builder, VALUES(query, turned), "MatMul"), scale);
    if (stage == SCORES_SCALED) return scores;
    if (cap != 0)
        scores = compose_scale(
            builder, emit(builder, VALUES(compose_with(builder, scores, "Div", cap)), "Tanh"), cap);
    if (stage == SCORES_CAPPED) return scores;
    scores = compose_add(builder, scores, compose_cast(builder, attending->bias, type));
    scores = hide_unseen(builder, attending, scores);
    return stage == SCORES_MASKED ? scores : weigh(builder, attending, scores);
}

Value *attend_finish(Builder *builder, const Attending *attending, Value *weights) {
    Value *value = repeat_heads(builder, attending->value, attending->query);
    Value *result =
        emit(builder, VALUES(weights, compose_cast(builder, value, weights->shape.type)), "MatMul");
    return compose_cast(builder, result, attending->query->shape.type);
}
