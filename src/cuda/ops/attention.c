// Attention, on Sard's own kernels: they take any mask, and their sizes change without a new graph.
#include "ops/attention.h"

#include "cuda/ops/product.h"

#include <inttypes.h>

// Beside ScaledAttention's inputs. All are given the batch's axes and two more.
enum { OUTPUT = ATTENTION_LENGTHS + 1, OPERANDS };

enum { DEEPEST = 2048, FEW_QUERIES = 4, TOKEN_TILE = 64 };

static int64_t last_size(const Operand *operand) {
    return operand->tensor.dims[operand->tensor.rank - 1];
}

// Splits the heads of the query's side into groups, along which keys and values repeat.
static void split_heads(Operand *operands, int axis, int64_t group) {
    for (int i = 0; i < OPERANDS; i++) {
        Tensor *tensor = &operands[i].tensor;
        if (!is_present(&operands[i])) continue;
        bool repeats = i == ATTENTION_KEY || i == ATTENTION_VALUE;
        operand_insert_axis(&operands[i], axis + 1, group, repeats ? 0 : tensor->strides[axis]);
        if (repeats) continue;
        tensor->dims[axis] /= group;
        tensor->count /= group;
        tensor->strides[axis] *= group;
    }
}

static Extent align_batches(Operand *operands, int64_t group) {
    const Tensor output = operands[OUTPUT].tensor;
    int rank = output.rank;
    const Tensor *value = &operands[ATTENTION_VALUE].tensor;
    int64_t queries = output.dims[rank - 2], keys = value->dims[value->rank - 2],
            depth = last_size(&operands[ATTENTION_QUERY]);
    const int64_t matrices[][2] = {{queries, depth}, {keys, depth}, {keys, output.dims[rank - 1]},
                                   {queries, keys},  {1, 1},        {1, 1}};
    for (int i = 0; i < OUTPUT; i++) {
        Tensor shape = output;
        shape.dims[rank - 2] = matrices[i][0];
        shape.dims[rank - 1] = matrices[i][1];
        if (group > 1 && (i == ATTENTION_KEY || i == ATTENTION_VALUE))
            shape.dims[rank - 3] /= group;
        for (int j = 0; j < 2 && i >= ATTENTION_OFFSETS; j++)
            operand_insert_axis(&operands[i], operands[i].tensor.rank, 1, 0);
        operands[i] = operand_broadcast(&operands[i], rank, shape.dims);
    }
    if (group > 1) split_heads(operands, rank - 3, group);
    return operands_coalesce(operands, OPERANDS, 2);
}

static AttentionArguments *launch_tiled(Binder *binder, const AttentionArguments *plan,
                                        const Operand *operands) {
    static const DeviceCode code = {"tiled_attention.cuh", "tiled_attention", .checks = false};
    enum { PANEL = 64, TILES = 5 };
    int depth = (int)round_up(maximum(plan->depth, plan->value_depth), 16);
    int size = (int)element_size(operands->tensor.type);
    bool by_groups = binder_cuda(binder)->gpu->architecture == HOPPER && size == 2 &&
                     round_up(depth, PANEL) - depth <= 16;
    if (by_groups) depth = (int)round_up(depth, PANEL);
    Geometry geometry = {
        .blocks = {(unsigned)(plan->batch.count * divide_up(plan->queries, TOKEN_TILE))},
        .threads = 4 * WARP,
        .resident = depth * size > 128                                    ? 2
                    : by_groups && !is_present(&operands[ATTENTION_BIAS]) ? 5
                                                                          : 4,
        .shared_bytes = (unsigned)(TILES * TOKEN_TILE * (depth * size + (by_groups ? 0 : 16)) +
                                   TILE_ALIGNMENT)};
    return CUDA_LAUNCH(binder, &code, geometry, AttentionArguments,
                       "%sProducts<%s, %d>, %s, %s, %s", by_groups ? "Group" : "Warp",
                       type_of(operands), depth, type_of(&operands[ATTENTION_BIAS]),
                       type_of(&operands[OUTPUT]), truth(plan->softcap != 0));
}

// A decoder has too few heads to fill the GPU, so a long cache is shared out within clusters.
static int count_splits(const Gpu *gpu, const AttentionArguments *plan) {
    enum { LONG_CACHE = 768, LARGEST_CLUSTER = 8 };
    int splits = 1;
    while (gpu->architecture == HOPPER && plan->keys > LONG_CACHE && splits < LARGEST_CLUSTER &&
           2 * splits * plan->batch.count * plan->queries <= gpu->multiprocessors)
        splits *= 2;
    return splits;
}

static AttentionArguments *launch_plain(Binder *binder, const AttentionArguments *plan,
                                        const Operand *operands) {
    static const DeviceCode code = {"attention.cuh", "plain_attention", .checks = false};
    int64_t sets = divide_up(maximum(plan->depth, plan->value_depth), LANES);
    int group = 1;
    while (group < sets && group < WARP) group *= 2;
    bool is_aligned = plan->depth % LANES == 0 && plan->value_depth % LANES == 0;
    for (int i = 0; i <= ATTENTION_VALUE; i++) is_aligned &= cuda_has_aligned_rows(&operands[i]);
    bool is_deep = sets > WARP;
    int queries = plan->queries <= FEW_QUERIES || is_deep ? 1 : FEW_QUERIES;
    int threads = queries == 1 && !is_deep ? 512 : 128;
    Geometry geometry = cuda_spread(binder, plan->batch.count * divide_up(plan->queries, queries),
                                    1, (unsigned)threads);
    int splits = queries == 1 && !is_deep ? count_splits(binder_cuda(binder)->gpu, plan) : 1;
    if (splits > 1)
        geometry = (Geometry){{(unsigned)(plan->batch.count * plan->queries), 1, (unsigned)splits},
                              (unsigned)threads,
                              .cluster = (unsigned)splits};
    return CUDA_LAUNCH(binder, &code, geometry, AttentionArguments,
                       "%s, %s, %s, %s, %s, %d, %d, %d, %d, %s, %d", type_of(operands),
                       type_of(&operands[ATTENTION_KEY]), type_of(&operands[ATTENTION_VALUE]),
                       type_of(&operands[ATTENTION_BIAS]), type_of(&operands[OUTPUT]), threads,
                       queries, group, (int)divide_up(sets, group), truth(is_aligned), splits);
}

// Float32 takes three products for one, and only Hopper has room for the deepest tiles.
static bool suits_tiles(const Gpu *gpu, const AttentionArguments *plan, ElementType type) {
    int64_t row_bytes = maximum(plan->depth, plan->value_depth) * (int64_t)element_size(type);
    return plan->scale > 0 && plan->queries > FEW_QUERIES * (type == SARD_FLOAT32 ? 4 : 1) &&
           plan->depth % LANES == 0 && plan->value_depth % LANES == 0 &&
           row_bytes <= (gpu->architecture == HOPPER ? 512 : 256);
}

static double operation_count(const AttentionArguments *plan) {
    return 2.0 * (double)plan->batch.count * plan->queries * plan->keys *
           (plan->depth + plan->value_depth);
}

static void link_operands(Binder *binder, AttentionArguments *arguments,
                          const AttentionArguments *plan, const Operand *operands) {
    *arguments = *plan;
    Strided *sites[OPERANDS] = {&arguments->query, &arguments->key,     &arguments->value,
                                &arguments->bias,  &arguments->offsets, &arguments->lengths,
                                &arguments->output};
    for (int i = 0; i < OPERANDS; i++) cuda_link_strided(binder, sites[i], &operands[i]);
}

// A product reads every value, so there must be none that a length leaves undefined.
static bool suits_products(const AttentionArguments *plan, const Operand *operands) {
    const double much_work = 1e8, most_weights = 1 << 30;
    return plan->queries > 4 * FEW_QUERIES && !is_present(&operands[ATTENTION_LENGTHS]) &&
           operation_count(plan) >= much_work &&
           (double)plan->batch.count * plan->queries * plan->keys <= most_weights;
}

// For heads that no tile fits: two products, with the weights in memory between them.
static Status bind_as_products(Binder *binder, const AttentionArguments *plan,
                               const Operand *operands, ElementType type, Error *error) {
    static const DeviceCode code = {"attention.cuh", "attention_weights", .checks = false};
    Tensor square = operands[OUTPUT].tensor;
    square.dims[square.rank - 1] = plan->keys;
    Product compare = {operands[ATTENTION_QUERY], operands[ATTENTION_KEY],
                       cuda_temporary(binder, SARD_FLOAT32, &square, NULL), .ending = {.alpha = 1}};
    Product weigh = {cuda_temporary(binder, type, &square, NULL), operands[ATTENTION_VALUE],
                     cuda_temporary(binder, type, &operands[OUTPUT].tensor, NULL),
                     .ending = {.alpha = 1}};
    operand_move_axis_last(&compare.weights, square.rank - 2);
    TRY(cuda_bind_batched_product(binder, &compare, type, error));

    Operand softmax[OPERANDS] = {[ATTENTION_QUERY] = compare.output,
                                 [ATTENTION_BIAS] = operands[ATTENTION_BIAS],
                                 [ATTENTION_OFFSETS] = operands[ATTENTION_OFFSETS],
                                 [OUTPUT] = weigh.input};
    Geometry geometry = cuda_each(binder, WARP * plan->batch.count * plan->queries);
    link_operands(binder,
                  CUDA_LAUNCH(binder, &code, geometry, AttentionArguments, "%s, %s",
                              type_of(&softmax[ATTENTION_BIAS]), type_of(&softmax[OUTPUT])),
                  plan, softmax);

    TRY(cuda_bind_batched_product(binder, &weigh, type, error));
    cuda_bind_copy(binder, &weigh.output, &operands[OUTPUT]);
    return SARD_OK;
}

static Status check_sizes(const BindCall *call, Error *error) {
    const Tensor *output = &call->outputs[0].tensor, *value = &call->inputs[ATTENTION_VALUE].tensor;
    int64_t depth =
        maximum(last_size(&call->inputs[ATTENTION_QUERY]), last_size(&call->outputs[0]));
    int64_t length =
        maximum(output->count / last_size(&call->outputs[0]), value->dims[value->rank - 2]);
    if (depth <= DEEPEST && length <= 1 << 29 && output->rank < MAX_RANK) return SARD_OK;
    return error_set(
        error, SARD_UNSUPPORTED,
        "attention of %s over %s is too large for the GPU, which takes heads of %d elements "
        "and 2^29 queries or keys at most",
        tensor_text(&call->inputs[ATTENTION_QUERY].tensor).text, tensor_text(value).text, DEEPEST);
}

static Status bind_attention(const BindCall *call, Error *error) {
    TRY(check_sizes(call, error));
    const ScaledAttention *attention = call->attributes;
    Binder *binder = call->binder;
    Operand operands[OPERANDS];
    for (int i = 0; i < OUTPUT; i++) operands[i] = call->inputs[i];
    // With the heads of a query side by side, joining them afterwards costs nothing.
    operands[OUTPUT] =
        *cuda_allocate(call, 0, call->outputs[0].tensor.rank == 4 ? (int[]){0, 2, 1, 3} : NULL);
    const Tensor *output = &call->outputs[0].tensor, *value = &call->inputs[ATTENTION_VALUE].tensor;
    AttentionArguments plan = {.queries = (int)output->dims[output->rank - 2],
                               .keys = (int)value->dims[value->rank - 2],
                               .depth = (int)last_size(operands),
                               .value_depth = (int)last_size(&operands[OUTPUT]),
                               .window = minimum(attention->window, MAX_ELEMENTS),
                               .scale = attention->scale,
                               .softcap = attention->softcap,
                               .causal = attention->causal,
                               .zero_nan_weights = attention->zero_nan_weights,
                               .zero_masked_rows = attention->zero_masked_rows};
    ElementType type = product_type(cuda_backend(call->backend), operands[0].tensor.type);
    bool is_tiled = suits_tiles(binder_cuda(binder)->gpu, &plan, type);
    for (int i = 0; i <= ATTENTION_VALUE && is_tiled; i++)
        if (operands[i].tensor.type != type || !cuda_has_aligned_rows(&operands[i]))
            operands[i] = cuda_arrange(binder, &operands[i], type, NULL);
    plan.batch = align_batches(operands, attention->group);
    if (!is_tiled && suits_products(&plan, operands))
        return bind_as_products(binder, &plan, operands, type, error);

    link_operands(binder, (is_tiled ? launch_tiled : launch_plain)(binder, &plan, operands), &plan,
                  operands);
    binder_count_operations(binder, operation_count(&plan));
    return SARD_OK;
}

static bool accepts_attention(const Node *node) {
    for (int i = 0; i <= ATTENTION_VALUE; i++) {
        const Shape *shape = &node->inputs[i]->shape;
        if (shape->rank > 0 && dim_at_most(dim_integer(DEEPEST + 1), shape->dims[shape->rank - 1]))
            return false;
    }
    return node->outputs[0]->shape.type != SARD_FLOAT64;
}

const GpuOperator gpu_attention_operators[] = {
    {BINDS(bind_attention), .name = "ScaledAttention", .accepts = accepts_attention,
     .types = TYPES_PRODUCT},
    {.name = NULL},
};
