// TrainingAttention and AttentionGradient, a block of queries at a time. The weights never leave
// the cache: the gradient works them out again.
#include "cpu/gemm.h"

#include <math.h>
#include <string.h>

enum { QUERY_TILE = 6, MOST_BLOCK_QUERIES = 8 * QUERY_TILE, SCORE_FLOATS = 16384 };

// A tensor with the strides of its batches, heads and tokens. Its last axis is dense.
typedef struct {
    float *data;
    int64_t batch, head, token;
} Heads;

typedef struct {
    const Kernels *kernels;
    const TrainingAttention *attention;
    Heads query, key, value, mask;
    Heads y; // For the gradient, dy.
    Heads dquery, dkey, dvalue;
    const int64_t *seed;
    float *log_sums;
    int64_t batches, heads, key_heads, queries, keys, depth, width;
    int64_t block_queries, stride; // The size of a block of scores.
} Attention;

// A thread's scratch. Panels are named after the right-hand side that they hold.
typedef struct {
    float *weights, *transposed_keys, *values;
    // For the gradient, where `values` is transposed too.
    float *dweights, *keys, *block_panels, *transposed_block, *dkey_sums, *dvalue_sums;
    size_t size;
} Room;

// Some queries of one head, and how many keys any of them sees.
typedef struct {
    int64_t batch, head, first, count, keys;
} Block;

static float *take(Room *room, char *scratch, int64_t rows, int64_t columns) {
    size_t start = room->size;
    room->size += memory_size(memory_size((size_t)rows, (size_t)columns), sizeof(float));
    return scratch ? (float *)(scratch + start) : NULL;
}

// Without scratch it only measures.
static Room room_for(const Attention *step, bool backward, char *scratch) {
    int64_t depth = round_up(step->depth, PANEL), width = round_up(step->width, PANEL);
    Room room = {0};
    room.weights = take(&room, scratch, step->block_queries, step->stride);
    room.transposed_keys = take(&room, scratch, depth, step->stride);
    room.values = take(&room, scratch, width, step->stride);
    if (!backward) return room;
    room.dweights = take(&room, scratch, step->block_queries, step->stride);
    room.block_panels = take(&room, scratch, step->block_queries, step->stride);
    room.transposed_block = take(&room, scratch, step->block_queries, maximum(depth, width));
    room.keys = take(&room, scratch, depth, step->stride);
    room.dkey_sums = take(&room, scratch, depth, step->stride);
    room.dvalue_sums = take(&room, scratch, width, step->stride);
    return room;
}

// ---- Products ----

static Matrix matrix_of(const float *data, int64_t rows, int64_t columns, int64_t stride) {
    return (Matrix){(const char *)data, rows, columns, stride, 1};
}

static Matrix transposed(Matrix matrix) {
    return (Matrix){matrix.bytes, matrix.columns, matrix.rows, 1, matrix.row_stride};
}

static float *token_at(const Heads *heads, int64_t batch, int64_t head, int64_t token) {
    return heads->data + batch * heads->batch + head * heads->head + token * heads->token;
}

static Matrix keys_of(const Attention *step, const Heads *heads, const Block *block,
                      int64_t columns) {
    int64_t head = block->head / (step->heads / step->key_heads);
    return matrix_of(token_at(heads, block->batch, head, 0), step->keys, columns, heads->token);
}

static Matrix queries_of(const Heads *heads, const Block *block, int64_t columns) {
    return matrix_of(token_at(heads, block->batch, block->head, block->first), block->count,
                     columns, heads->token);
}

static Matrix scores_of(const Attention *step, const Block *block, const float *scores) {
    return matrix_of(scores, block->count, block->keys, step->stride);
}

static void pack(const Attention *step, Matrix matrix, float *panels) {
    step->kernels->gemm->pack(&matrix, panels, matrix.rows * PANEL);
}

// The panels were packed from `packed_rows` rows, of which the product uses the first few.
static GemmBlock product_of(Matrix left, const float *panels, int64_t packed_rows, Matrix output) {
    return (GemmBlock){.rows = output.rows,
                       .columns = output.columns,
                       .segments = 1,
                       .depth = left.columns,
                       .left = (const float *)left.bytes,
                       .left_stride = left.row_stride,
                       .panels = panels,
                       .panel_stride = packed_rows * PANEL,
                       .output = (float *)output.bytes,
                       .output_stride = output.row_stride};
}

static void multiply(const Attention *step, Matrix left, const float *panels, int64_t packed_rows,
                     Matrix output) {
    GemmBlock product = product_of(left, panels, packed_rows, output);
    gemm_multiply(step->kernels->gemm, &product);
}

// sums += transpose(vectors) @ scores. That way round, only the few vectors are transposed.
static void accumulate(const Attention *step, const Room *room, Matrix vectors, Matrix scores,
                       float *sums) {
    Matrix left = transposed(vectors);
    step->kernels->gemm->copy(&left, room->transposed_block, left.columns);
    pack(step, scores, room->block_panels);
    GemmBlock product = product_of(
        matrix_of(room->transposed_block, left.rows, left.columns, left.columns),
        room->block_panels, scores.rows, matrix_of(sums, left.rows, scores.columns, step->stride));
    product.resume = true;
    gemm_multiply(step->kernels->gemm, &product);
}

// ---- Blocks ----

static int64_t row_number(const Attention *step, const Block *block, int64_t i) {
    return (block->batch * step->heads + block->head) * step->queries + block->first + i;
}

static RowDropout dropout_of(const Attention *step, const Block *block, int64_t i) {
    return row_dropout(&step->attention->dropping, step->seed, row_number(step, block, i));
}

static const float *mask_of(const Attention *step, const Block *block, int64_t i) {
    if (!step->mask.data) return NULL;
    return token_at(&step->mask, block->batch, block->head, block->first + i);
}

static int64_t keys_seen(const Attention *step, const Block *block, int64_t i) {
    int64_t keys = step->attention->causal ? minimum(block->first + i + 1, step->keys) : step->keys;
    const float *mask = mask_of(step, block, i);
    return mask ? step->kernels->training->visible_length(mask, keys) : keys;
}

// Moves on to the head's next block, and computes its weights. False if there is none.
static bool weigh_next(const Attention *step, const Room *room, Block *block) {
    block->first += block->count;
    block->count = minimum(step->queries - block->first, step->block_queries);
    if (block->count == 0) return false;
    int64_t seen[MOST_BLOCK_QUERIES];
    block->keys = 0;
    for (int64_t i = 0; i < block->count; i++) {
        seen[i] = keys_seen(step, block, i);
        block->keys = maximum(block->keys, seen[i]);
    }
    multiply(step, queries_of(&step->query, block, step->depth), room->transposed_keys, step->depth,
             scores_of(step, block, room->weights));
    for (int64_t i = 0; i < block->count; i++) {
        float *row = room->weights + i * step->stride;
        float log_sum = step->kernels->training->weigh(row, step->attention->scale,
                                                       mask_of(step, block, i), seen[i]);
        memset(row + seen[i], 0, (size_t)(block->keys - seen[i]) * sizeof(float));
        if (step->log_sums) step->log_sums[row_number(step, block, i)] = log_sum;
    }
    return true;
}

static void attend(const void *arguments, Share share) {
    const Attention *step = arguments;
    Room room = room_for(step, false, share.scratch);
    for (int64_t index = share.first; index < share.end; index++) {
        Block block = {.batch = index / step->heads, .head = index % step->heads};
        pack(step, transposed(keys_of(step, &step->key, &block, step->depth)),
             room.transposed_keys);
        pack(step, keys_of(step, &step->value, &block, step->width), room.values);
        while (weigh_next(step, &room, &block)) {
            for (int64_t i = 0; i < block.count; i++) {
                RowDropout dropout = dropout_of(step, &block, i);
                step->kernels->training->drop(&dropout, room.weights + i * step->stride,
                                              block.keys);
            }
            multiply(step, scores_of(step, &block, room.weights), room.values, step->keys,
                     queries_of(&step->y, &block, step->width));
        }
    }
}

static void differentiate_block(const Attention *step, const Room *room, const Block *block) {
    Matrix dy = queries_of(&step->y, block, step->width);
    Matrix dscores = scores_of(step, block, room->dweights);
    multiply(step, dy, room->values, step->width, dscores);
    for (int64_t i = 0; i < block->count; i++) {
        RowDropout dropout = dropout_of(step, block, i);
        step->kernels->training->weigh_backward(&dropout, step->attention->scale,
                                                room->weights + i * step->stride,
                                                room->dweights + i * step->stride, block->keys);
    }
    multiply(step, dscores, room->keys, step->keys, queries_of(&step->dquery, block, step->depth));
    accumulate(step, room, queries_of(&step->query, block, step->depth), dscores, room->dkey_sums);
    accumulate(step, room, dy, scores_of(step, block, room->weights), room->dvalue_sums);
}

static void store_sums(const Attention *step, const float *sums, Matrix target) {
    Matrix source = transposed(matrix_of(sums, target.columns, target.rows, step->stride));
    step->kernels->gemm->copy(&source, (void *)target.bytes, target.row_stride);
}

// A task is one head of keys with all the heads of queries that share it, so no sum is divided.
static void differentiate(const void *arguments, Share share) {
    const Attention *step = arguments;
    Room room = room_for(step, true, share.scratch);
    int64_t group = step->heads / step->key_heads;
    for (int64_t index = share.first; index < share.end; index++) {
        Block start = {.batch = index / step->key_heads, .head = index % step->key_heads * group};
        Matrix keys = keys_of(step, &step->key, &start, step->depth);
        pack(step, keys, room.keys);
        pack(step, transposed(keys), room.transposed_keys);
        pack(step, transposed(keys_of(step, &step->value, &start, step->width)), room.values);
        memset(room.dkey_sums, 0, (size_t)(step->depth * step->stride) * sizeof(float));
        memset(room.dvalue_sums, 0, (size_t)(step->width * step->stride) * sizeof(float));
        for (int64_t head = start.head; head < start.head + group; head++)
            for (Block block = {.batch = start.batch, .head = head};
                 weigh_next(step, &room, &block);)
                differentiate_block(step, &room, &block);
        store_sums(step, room.dkey_sums, keys_of(step, &step->dkey, &start, step->depth));
        store_sums(step, room.dvalue_sums, keys_of(step, &step->dvalue, &start, step->width));
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Attention *step = arguments;
    int64_t cost = step->queries * step->keys * (step->depth + step->width) / 4;
    if (step->log_sums) cpu_parallel(context, step->batches * step->heads, cost, attend, step);
    else cpu_parallel(context, step->batches * step->key_heads, 3 * cost, differentiate, step);
    return SARD_OK;
}

// ---- Binding ----

static void link_heads(Binder *binder, Heads *heads, const Operand *operand) {
    const int64_t *strides = operand->tensor.strides;
    *heads = (Heads){.batch = strides[0], .token = strides[1], .head = strides[2]};
    binder_link(binder, (void *)&heads->data, operand);
}

// The mask as floats to add, with tokens before heads like the other operands.
static Operand added_mask(Binder *binder, Operand mask, const Attention *step) {
    static const float choices[] = {0, -INFINITY};
    if (mask.tensor.type == SARD_BOOL) {
        Operand inputs[] = {mask, mask, mask};
        for (int i = 0; i < 2; i++) {
            Tensor choice = tensor_dense(SARD_FLOAT32, 0, NULL, (void *)&choices[i]);
            inputs[1 + i] = binder_known(binder, &choice);
        }
        mask = (Operand){.tensor =
                             tensor_dense(SARD_FLOAT32, mask.tensor.rank, mask.tensor.dims, NULL)};
        Instruction where = {{.function = FUNCTION_WHERE}, SARD_FLOAT32, {0, 1, 2}};
        cpu_bind_pointwise(binder, &where, 1, inputs, 3, &mask);
    }
    int64_t dims[] = {step->batches, step->heads, step->queries, step->keys};
    tensor_broadcast(&mask.tensor, 4, dims);
    // What repeats over the first three axes is not copied that often.
    for (int axis = 0; axis < 3; axis++)
        if (mask.tensor.strides[axis] == 0) mask = operand_slice(&mask, axis, 0, 1);
    mask = arrange_dense_axis(binder, &mask, 3);
    tensor_broadcast(&mask.tensor, 4, dims);
    tensor_permute(&mask.tensor, (int[]){0, 2, 1, 3});
    return mask;
}

// `factors` are the query, the key and the value, and `extras` the mask and the seed.
static Attention *add_step(const BindCall *call, const Operand *factors, const Operand *extras,
                           bool backward) {
    Binder *binder = call->binder;
    const int64_t *query = factors[0].tensor.dims, *value = factors[2].tensor.dims;
    Attention plan = {.kernels = cpu_of(call)->kernels,
                      .attention = call->attributes,
                      .batches = query[0],
                      .queries = query[1],
                      .heads = query[2],
                      .depth = query[3],
                      .keys = value[1],
                      .key_heads = value[2],
                      .width = value[3],
                      .stride = round_up(value[1], PANEL) + PANEL};
    plan.block_queries = clamp(SCORE_FLOATS / plan.stride / QUERY_TILE * QUERY_TILE, 4 * QUERY_TILE,
                               MOST_BLOCK_QUERIES);
    Operand rows[3], mask = extras[0];
    for (int i = 0; i < 3; i++) rows[i] = arrange_dense_axis(binder, &factors[i], 3);
    if (tensor_is_present(&mask.tensor)) mask = added_mask(binder, mask, &plan);
    for (int i = 0; i < call->output_count; i++) binder_allocate(binder, &call->outputs[i], NULL);

    Attention *step =
        BINDER_STEP(binder, backward ? "attention backward" : "attention", run, Attention);
    *step = plan;
    link_heads(binder, &step->query, &rows[0]);
    link_heads(binder, &step->key, &rows[1]);
    link_heads(binder, &step->value, &rows[2]);
    link_heads(binder, &step->mask, &mask);
    binder_link(binder, (void *)&step->seed, &extras[1]);
    binder_need_scratch(binder, room_for(step, backward, NULL).size);
    double scores = (double)(plan.batches * plan.heads * plan.queries) * (double)plan.keys;
    binder_count_operations(binder,
                            (backward ? 5 : 2) * scores * (double)(plan.depth + plan.width));
    return step;
}

static bool any_is_empty(const Operand *factors) {
    return !factors[0].tensor.count || !factors[1].tensor.count || !factors[2].tensor.count;
}

static Status bind_forward(const BindCall *call, Error *error) {
    if (any_is_empty(&call->inputs[TRAINED_QUERY])) return binder_use_reference(call, error);
    Attention *step =
        add_step(call, &call->inputs[TRAINED_QUERY], &call->inputs[TRAINED_MASK], false);
    link_heads(call->binder, &step->y, &call->outputs[0]);
    binder_link(call->binder, (void *)&step->log_sums, &call->outputs[1]);
    return SARD_OK;
}

static Status bind_backward(const BindCall *call, Error *error) {
    if (any_is_empty(&call->inputs[GRADIENT_QUERY])) return binder_use_reference(call, error);
    Operand dy = arrange_dense_axis(call->binder, &call->inputs[GRADIENT_DY], 3);
    Attention *step =
        add_step(call, &call->inputs[GRADIENT_QUERY], &call->inputs[GRADIENT_MASK], true);
    link_heads(call->binder, &step->y, &dy);
    link_heads(call->binder, &step->dquery, &call->outputs[0]);
    link_heads(call->binder, &step->dkey, &call->outputs[1]);
    link_heads(call->binder, &step->dvalue, &call->outputs[2]);
    return SARD_OK;
}

static bool accepts(const Node *node) {
    TypeSet known = TYPE_BIT(SARD_FLOAT32) | TYPE_BIT(SARD_BOOL) | TYPE_BIT(SARD_INT64);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !type_in(node->inputs[i]->shape.type, known)) return false;
    return true;
}

const CpuOperator cpu_training_attention[] = {
    {"TrainingAttention", accepts, NULL, {bind_forward}},
    {"AttentionGradient", accepts, NULL, {bind_backward}},
    {0},
};
