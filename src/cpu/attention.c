// Attention, one head and one stretch of queries at a time. The scores of a few queries never leave
// the cache, and no operand is transposed in memory.
#include "ops/attention.h"

#include "cpu/backend.h"

#include <math.h>
#include <string.h>

enum {
    FEW_QUERIES =
        MOST_THIN_VECTORS, // Up to this many, packing the keys and values costs more than it saves.
    QUERY_TILE = 6,
    SCORE_FLOATS = 16384, // For one block of queries.
    STRETCHES_PER_THREAD = 3,
};

// One operand: where each head starts, and the strides of its matrix.
typedef struct {
    Tensor heads; // Its data is the operand's.
    int64_t down, across;
} Heads;

typedef struct {
    const Kernels *kernels;
    const ScaledAttention *attention;
    Heads query, key, value, bias, offsets, lengths, output;
    int64_t queries, keys, depth, width;
    int64_t stretches, stretch_queries, block_queries;
    int64_t bundles; // With few queries, a task takes one such run of heads.
} Attention;

typedef struct {
    int64_t first, end;
} Range;

// One head in the hands of one thread.
typedef struct {
    const Attention *step;
    const float *query, *key, *value, *bias;
    float *output;
    int64_t offset, length;
    float *scores;
    // If the keys and values are packed: which of them, and their panels.
    Range packed;
    float *key_panels, *value_panels;
} Head;

static int64_t score_stride(const Attention *step) { return round_up(step->keys, PANEL) + PANEL; }

// The keys that any of some queries sees.
static Range keys_seen(const Head *head, int64_t first_query, int64_t end_query) {
    const ScaledAttention *attention = head->step->attention;
    int64_t first = attention->window ? first_query + head->offset - attention->window + 1 : 0;
    int64_t end =
        attention->causal ? minimum(end_query + head->offset, head->length) : head->length;
    end = maximum(end, 0);
    return (Range){clamp(first, 0, end), end};
}

static bool forgives_nan(const ScaledAttention *attention, const float *bias, int64_t count) {
    bool is_masked = attention->zero_masked_rows && bias;
    for (int64_t i = 0; is_masked && i < count; i++) is_masked = bias[i] == -INFINITY;
    return is_masked || attention->zero_nan_weights;
}

// Turns one query's products with the keys in `span` into weights.
static void weigh(const Head *head, int64_t query, Range span, float *scores) {
    const Attention *step = head->step;
    const ScaledAttention *attention = step->attention;
    Range seen = keys_seen(head, query, query + 1);
    int64_t count = seen.end - seen.first;
    bool usable = count > 0;
    if (usable) {
        float scale = attention->scale, *row = scores + (seen.first - span.first);
        if (attention->softcap != 0) {
            step->kernels->rows->normalize(row, 0, scale / attention->softcap, NULL, NULL, 0, row,
                                           count);
            step->kernels->map->functions[FUNCTION_TANH](&(Formula){0}, (const float *[]){row}, row,
                                                         count);
            scale = attention->softcap;
        }
        const float *bias = head->bias ? head->bias + query * step->bias.down + seen.first : NULL;
        usable = step->kernels->rows->softmax(row, scale, bias, SOFTMAX_WEIGHTS, row, count) ||
                 !forgives_nan(attention, bias, count);
    }
    if (!usable) seen = (Range){span.end, span.end};
    if (seen.first > span.first)
        memset(scores, 0, (size_t)(seen.first - span.first) * sizeof(float));
    if (seen.end < span.end)
        memset(scores + (seen.end - span.first), 0, (size_t)(span.end - seen.end) * sizeof(float));
}

// All the queries of some heads that share their keys and values.
static void attend_directly(const Head *heads, int head_count) {
    const Attention *step = heads->step;
    const float *queries[MOST_THIN_VECTORS];
    float *scores[MOST_THIN_VECTORS], *outputs[MOST_THIN_VECTORS];
    int count = 0;
    for (int i = 0; i < head_count; i++)
        for (int64_t query = 0; query < step->queries; query++, count++) {
            queries[count] = heads[i].query + query * step->query.down;
            scores[count] = heads->scores + count * score_stride(step);
            outputs[count] = heads[i].output + query * step->output.down;
        }
    Range span = keys_seen(heads, 0, step->queries);
    step->kernels->thin->dot(&(ThinProduct){heads->key + span.first * step->key.down,
                                            span.end - span.first, step->depth, step->key.down,
                                            count, queries, scores});
    for (int i = 0; i < count; i++)
        weigh(&heads[i / step->queries], i % step->queries, span, scores[i]);
    step->kernels->thin->mix(&(ThinProduct){heads->value + span.first * step->value.down,
                                            span.end - span.first, step->width, step->value.down,
                                            count, (const float *const *)scores, outputs});
}

static void pack_head(Head *head, Range keys) {
    const Attention *step = head->step;
    const Heads *key = &step->key, *value = &step->value;
    int64_t count = keys.end - keys.first;
    head->packed = keys;
    head->key_panels = head->scores + step->block_queries * score_stride(step);
    head->value_panels = head->key_panels + step->depth * round_up(step->keys, PANEL);
    Matrix transposed_keys = {(const char *)(head->key + keys.first * key->down), step->depth,
                              count, key->across, key->down};
    Matrix values = {(const char *)(head->value + keys.first * value->down), count, step->width,
                     value->down, value->across};
    step->kernels->gemm->pack(&transposed_keys, head->key_panels, step->depth * PANEL);
    step->kernels->gemm->pack(&values, head->value_panels, count * PANEL);
}

// The pieces of the sum end at fixed keys, so the span that a block happens to have changes no
// result.
static void mix_values(const Head *head, int64_t first_query, int64_t count, Range span) {
    const Attention *step = head->step;
    int64_t key = span.first;
    do {
        int64_t end = minimum((key / DEPTH_PIECE + 1) * DEPTH_PIECE, span.end);
        step->kernels->gemm->multiply(
            &(GemmBlock){.rows = count,
                         .columns = step->width,
                         .segments = 1,
                         .depth = end - key,
                         .left = head->scores + (key - span.first),
                         .left_stride = score_stride(step),
                         .panels = head->value_panels + (key - head->packed.first) * PANEL,
                         .panel_stride = (head->packed.end - head->packed.first) * PANEL,
                         .output = head->output + first_query * step->output.down,
                         .output_stride = step->output.down,
                         .resume = key > span.first});
        key = end;
    } while (key < span.end);
}

static void attend_block(const Head *head, int64_t first_query, int64_t count) {
    const Attention *step = head->step;
    Range span = keys_seen(head, first_query, first_query + count);
    span.first = clamp(span.first, head->packed.first, head->packed.end);
    int64_t skipped = (span.first - head->packed.first) / PANEL * PANEL;
    span = (Range){head->packed.first + skipped, maximum(span.end, span.first)};
    int64_t stride = score_stride(step);
    step->kernels->gemm->multiply(&(GemmBlock){.rows = count,
                                               .columns = span.end - span.first,
                                               .segments = 1,
                                               .depth = step->depth,
                                               .left = head->query + first_query * step->query.down,
                                               .left_stride = step->query.down,
                                               .panels = head->key_panels + skipped * step->depth,
                                               .panel_stride = step->depth * PANEL,
                                               .output = head->scores,
                                               .output_stride = stride});
    for (int64_t i = 0; i < count; i++)
        weigh(head, first_query + i, span, head->scores + i * stride);
    mix_values(head, first_query, count, span);
}

static float *floats_of(const Heads *operand, int64_t head) {
    float *data = operand->heads.data;
    return data ? data + tensor_offset(&operand->heads, head) : NULL;
}

static int64_t integer_of(const Heads *operand, int64_t head, int64_t otherwise) {
    const int64_t *data = operand->heads.data;
    if (!data) return otherwise;
    return clamp(data[tensor_offset(&operand->heads, head)], -4 * MAX_ELEMENTS, 4 * MAX_ELEMENTS);
}

static Head head_at(const Attention *step, int64_t number, char *scratch) {
    return (Head){.step = step,
                  .query = floats_of(&step->query, number),
                  .key = floats_of(&step->key, number),
                  .value = floats_of(&step->value, number),
                  .bias = floats_of(&step->bias, number),
                  .output = floats_of(&step->output, number),
                  .offset = integer_of(&step->offsets, number, 0),
                  .length = minimum(integer_of(&step->lengths, number, step->keys), step->keys),
                  .scores = (float *)scratch};
}

static void attend_stretches(const void *arguments, Share share) {
    const Attention *step = arguments;
    for (int64_t index = share.first; index < share.end; index++) {
        Head head = head_at(step, index / step->stretches, share.scratch);
        int64_t first = index % step->stretches * step->stretch_queries;
        int64_t end = minimum(first + step->stretch_queries, step->queries);
        pack_head(&head, keys_seen(&head, first, end));
        for (; first < end; first += step->block_queries)
            attend_block(&head, first, minimum(end - first, step->block_queries));
    }
}

static bool see_the_same(const Head *a, const Head *b) {
    return a->key == b->key && a->value == b->value && a->offset == b->offset &&
           a->length == b->length;
}

static void attend_bundles(const void *arguments, Share share) {
    const Attention *step = arguments;
    int64_t next = share.first * step->output.heads.count / step->bundles;
    for (int64_t end = share.end * step->output.heads.count / step->bundles; next < end;) {
        Head heads[MOST_THIN_VECTORS];
        heads[0] = head_at(step, next++, share.scratch);
        int count = 1;
        for (; (count + 1) * step->queries <= MOST_THIN_VECTORS && next < end; count++, next++) {
            heads[count] = head_at(step, next, share.scratch);
            if (!see_the_same(heads, &heads[count])) break;
        }
        attend_directly(heads, count);
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Attention *step = arguments;
    int64_t heads = step->output.heads.count;
    int64_t cost = (step->stretch_queries + 3) * step->keys * (step->depth + step->width) / 4;
    if (step->bundles)
        cpu_parallel(context, step->bundles, cost * (heads / step->bundles), attend_bundles, step);
    else cpu_parallel(context, heads * step->stretches, cost, attend_stretches, step);
    return SARD_OK;
}

// ---- Binding ----

// Describes an operand as a matrix of the given size for each of the output's heads, of which every
// `group` share one.
static void link_heads(Binder *binder, Heads *heads, const Operand *operand, const Tensor *output,
                       int64_t rows, int64_t columns, int64_t group) {
    if (!tensor_is_present(&operand->tensor)) return;
    Tensor *tensor = &heads->heads, target = *output;
    int leading = output->rank - 2;
    target.dims[leading] = rows;
    target.dims[leading + 1] = columns;
    if (group > 1) target.dims[leading - 1] /= group;
    *tensor = operand->tensor;
    tensor_broadcast(tensor, target.rank, target.dims);
    heads->down = tensor->strides[leading];
    heads->across = tensor->strides[leading + 1];
    tensor->rank = leading + 1;
    tensor->dims[leading] = group;
    tensor->strides[leading] = 0;
    tensor->count = count_from(tensor, 0);
    binder_link(binder, (void *)&tensor->data, operand);
}

// One number for each head.
static void link_numbers(Binder *binder, Heads *heads, const Operand *operand,
                         const Tensor *output) {
    if (!tensor_is_present(&operand->tensor)) return;
    heads->heads = operand->tensor;
    tensor_broadcast(&heads->heads, output->rank - 2, output->dims);
    binder_link(binder, (void *)&heads->heads.data, operand);
}

static Operand with_dense_rows(Binder *binder, const Operand *operand) {
    return arrange_dense_axis(binder, operand, operand->tensor.rank - 1);
}

static Operand bias_for_each_key(Binder *binder, Operand bias, int64_t keys) {
    if (!tensor_is_present(&bias.tensor)) return bias;
    Tensor wide = bias.tensor;
    wide.rank = (int)maximum(wide.rank, 1);
    wide.dims[wide.rank - 1] = keys;
    tensor_broadcast(&bias.tensor, wide.rank, wide.dims);
    return with_dense_rows(binder, &bias);
}

// Models go on to join the heads of each query, which is then a view.
static Order output_order(const Tensor *query, const Tensor *output) {
    int rank = output->rank;
    if (rank == 3 && query->rank == 3) return order_with_last(query, 1u << 2);
    Order order = order_with_last(output, ~0u);
    if (rank < 4) return order;
    order.axes[rank - 3] = rank - 2;
    order.axes[rank - 2] = rank - 3;
    return order;
}

static void choose_blocks(Attention *step, int threads, Binder *binder) {
    int64_t heads = step->output.heads.count, tiles = divide_up(step->queries, QUERY_TILE);
    int64_t wanted =
        heads % threads == 0 ? 1 : divide_up((int64_t)threads * STRETCHES_PER_THREAD, heads);
    step->stretch_queries = maximum(divide_up(tiles, wanted), 4) * QUERY_TILE;
    step->stretches = divide_up(step->queries, step->stretch_queries);
    step->stretch_queries = minimum(step->stretch_queries, step->queries);
    step->block_queries = clamp(SCORE_FLOATS / score_stride(step) / QUERY_TILE, 2, 8) * QUERY_TILE;

    int64_t rows = step->block_queries + step->depth + round_up(step->width, PANEL);
    if (step->queries <= FEW_QUERIES) {
        // A group's heads read their keys together, unless that would leave threads idle.
        int64_t groups = heads / step->attention->group;
        step->bundles = groups >= (int64_t)threads * STRETCHES_PER_THREAD || groups % threads == 0
                            ? groups
                            : minimum(threads, heads);
        rows = minimum(heads * step->queries, MOST_THIN_VECTORS);
    }
    size_t floats = memory_size((size_t)score_stride(step), (size_t)rows);
    binder_need_scratch(binder, memory_size(floats, sizeof(float)));
    binder_count_operations(binder, 2.0 * (double)(heads * step->queries) * (double)step->keys *
                                        (double)(step->depth + step->width));
}

static Status bind(const BindCall *call, Error *error) {
    Binder *binder = call->binder;
    Operand key = call->inputs[ATTENTION_KEY], value = call->inputs[ATTENTION_VALUE];
    if (key.tensor.count == 0) return binder_use_reference(call, error);
    Operand query = with_dense_rows(binder, &call->inputs[ATTENTION_QUERY]);
    const Tensor *output = &call->outputs[0].tensor;
    int64_t queries = output->dims[output->rank - 2], width = output->dims[output->rank - 1];
    int64_t keys = value.tensor.dims[value.tensor.rank - 2];
    if (keys == 0) return binder_use_reference(call, error);
    if (queries <= FEW_QUERIES) {
        key = with_dense_rows(binder, &key);
        value = with_dense_rows(binder, &value);
    }
    Operand bias = bias_for_each_key(binder, call->inputs[ATTENTION_BIAS], keys);
    binder_allocate(binder, &call->outputs[0], output_order(&query.tensor, output).axes);

    Attention *step = BINDER_STEP(binder, "attention", run, Attention);
    step->kernels = cpu_of(call)->kernels;
    step->attention = call->attributes;
    step->queries = queries;
    step->keys = keys;
    step->depth = query.tensor.dims[query.tensor.rank - 1];
    step->width = width;
    link_heads(binder, &step->query, &query, output, queries, step->depth, 1);
    link_heads(binder, &step->key, &key, output, keys, step->depth, step->attention->group);
    link_heads(binder, &step->value, &value, output, keys, width, step->attention->group);
    link_heads(binder, &step->bias, &bias, output, queries, keys, 1);
    link_heads(binder, &step->output, &call->outputs[0], output, queries, width, 1);
    link_numbers(binder, &step->offsets, &call->inputs[ATTENTION_OFFSETS], output);
    link_numbers(binder, &step->lengths, &call->inputs[ATTENTION_LENGTHS], output);
    choose_blocks(step, call->backend->threads, binder);
    return SARD_OK;
}

const CpuOperator cpu_attention[] = {{"ScaledAttention", cpu_accepts_floats, NULL, {bind}}, {0}};
