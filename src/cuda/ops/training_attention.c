// TrainingAttention and AttentionGradient.
#include "cuda/ops/training.h"

enum { DEEPEST = 256, LONGEST = 1 << 29, THREADS = 128 };

// In the order of the kernels' arguments.
enum { QUERY, KEY, VALUE, Y, DY, DQUERY, DKEY, DVALUE, HEAD_OPERANDS };

typedef struct {
    Binder *binder;
    const TrainingAttention *attention;
    Operand heads[HEAD_OPERANDS];
    Operand mask, squares, seed, log_sum, notes;
    int laps;
} Attention;

// One of the three kernels.
typedef struct {
    const char *function;
    bool holds_keys;
    int held_tiles, products;
    unsigned resident; // For heads of up to 64 elements.
} Pass;

static const Pass forward = {"training_attention", false, 1, 2, 4},
                  query_pass = {"query_gradient", false, 2, 3, 3},
                  key_pass = {"key_and_value_gradient", true, 2, 4, 3};

// ---- Operands ----

static bool has_whole_lanes(const Tensor *tensor) { return tensor->dims[3] % LANES == 0; }

static Operand take_heads(Binder *binder, const Operand *given) {
    if (has_whole_lanes(&given->tensor) && cuda_has_aligned_rows(given)) return *given;
    Tensor shape = given->tensor;
    shape.dims[3] = round_up(shape.dims[3], LANES);
    Operand copy = cuda_temporary(binder, shape.type, &shape, NULL);
    if (shape.count > 0) cuda_bind_padded_copy(binder, given, &copy);
    return copy;
}

static Operand give_heads(const BindCall *call, int index) {
    Operand *output = &call->outputs[index];
    if (has_whole_lanes(&output->tensor)) return *cuda_allocate(call, index, NULL);
    return *output = cuda_padded_temporary(call->binder, &output->tensor);
}

// A model that makes all three by one product joins their gradients next, which then costs nothing.
static bool give_side_by_side(const BindCall *call) {
    const Tensor *query = &call->outputs[0].tensor;
    Tensor shape = *query;
    shape.dims[2] = 0;
    for (int i = 0; i < 3; i++) {
        const Tensor *own = &call->outputs[i].tensor;
        if (own->dims[1] != query->dims[1] || own->dims[3] != query->dims[3]) return false;
        shape.dims[2] += own->dims[2];
    }
    if (!has_whole_lanes(query)) return false;
    Operand whole = cuda_temporary(call->binder, query->type, &shape, NULL);
    for (int64_t i = 0, start = 0; i < 3; start += call->outputs[i++].tensor.dims[2])
        call->outputs[i] = operand_part(&whole, 2, start, call->outputs[i].tensor.dims[2]);
    return true;
}

static void link_scores(Binder *binder, Scores *scores, const Operand *operand) {
    const int64_t *strides = operand->tensor.strides;
    *scores = (Scores){NULL, strides[0], strides[1], strides[2], strides[3]};
    cuda_link(binder, &scores->data, operand);
}

static Operand sum_up_mask(Binder *binder, const Operand *mask) {
    static const DeviceCode code = {"training_attention.cuh", "classify_squares", .checks = false};
    int64_t dims[4], counts[5] = {[4] = sizeof(Square)};
    for (int i = 0; i < 4; i++) {
        dims[i] = mask->tensor.strides[i] ? mask->tensor.dims[i] : 1;
        counts[i] = i < 2 ? dims[i] : divide_up(dims[i], HELD_TOKENS);
    }
    Operand squares = binder_temporary(binder, SARD_UINT8, 5, counts);
    Geometry geometry = {.blocks = {(unsigned)count_before(&squares.tensor, 4)},
                         .threads = 4 * HELD_TOKENS};
    SquareArguments *arguments =
        CUDA_LAUNCH(binder, &code, geometry, SquareArguments, "%s", type_of(mask));
    link_scores(binder, &arguments->mask, mask);
    cuda_link(binder, &arguments->squares, &squares);
    for (int i = 0; i < 4; i++) {
        arguments->dims[i] = dims[i];
        squares.tensor.strides[i] = counts[i] == 1 ? 0 : squares.tensor.strides[i] / counts[4];
    }
    return squares;
}

// All layers of a model tend to have one mask, so they share its squares.
static void take_mask(Attention *work, const Operand *given) {
    const int64_t *query = work->heads[QUERY].tensor.dims;
    int64_t dims[] = {query[0], query[2], query[1], work->heads[KEY].tensor.dims[1]};
    if (!is_present(given) || given->tensor.count == 0) return;
    work->mask = operand_broadcast(given, 4, dims);
    Operand *squares = binder_derived(work->binder, &work->mask, "squares");
    if (!is_present(squares)) *squares = sum_up_mask(work->binder, &work->mask);
    work->squares = *squares;
}

// `factors` are the query, key and value, and `extras` the mask and the seed.
static Status take_inputs(Attention *work, const Operand *factors, const Operand *extras,
                          Error *error) {
    for (int i = QUERY; i <= VALUE; i++) {
        const Tensor *tensor = &factors[i].tensor;
        if (tensor->dims[3] > DEEPEST || count_before(tensor, 3) > LONGEST)
            return error_set(error, SARD_UNSUPPORTED,
                             "attention on %s is too large for the GPU, which takes 2^29 vectors "
                             "of %d elements at most",
                             tensor_text(tensor).text, DEEPEST);
        work->heads[i] = take_heads(work->binder, &factors[i]);
    }
    take_mask(work, &extras[0]);
    work->seed = extras[1];
    return SARD_OK;
}

// ---- Launching ----

static TrainingAttentionArguments describe(const Attention *work) {
    enum { CACHED_BYTES = 24 << 20 };
    const Tensor *query = &work->heads[QUERY].tensor, *value = &work->heads[VALUE].tensor;
    int64_t head_bytes = maximum(query->dims[1], value->dims[1]) *
                         (query->dims[3] + value->dims[3]) * (int64_t)element_size(query->type);
    int64_t section = CACHED_BYTES / maximum(head_bytes, 1);
    return (TrainingAttentionArguments){.sequences = (int)query->dims[0],
                                        .heads = (int)query->dims[2],
                                        .group = (int)(query->dims[2] / value->dims[2]),
                                        .laps = work->laps,
                                        .queries = (int)query->dims[1],
                                        .keys = (int)value->dims[1],
                                        .depth = (int)query->dims[3],
                                        .value_depth = (int)value->dims[3],
                                        .section = (int)maximum(section, 1),
                                        .scale = work->attention->scale,
                                        .causal = work->attention->causal};
}

static TrainingAttentionArguments *launch(const Attention *work, const Pass *pass, int deepest) {
    enum { PADDING = 16, PASSING_TILES = 4, PASSING_BYTES = 8192 };
    const Tensor *held = &work->heads[pass->holds_keys ? DKEY : QUERY].tensor;
    int depth = (int)round_up(maximum(deepest, 1), deepest > 128 ? 64 : 32);
    int row_bytes = depth * (int)element_size(held->type), span = HELD_TOKENS;
    bool by_groups = binder_cuda(work->binder)->gpu->architecture == HOPPER &&
                     type_is_16_bit(held->type) && (depth == 64 || depth == 128);
    while (!by_groups && span > 16 && span * row_bytes > PASSING_BYTES) span /= 2;
    int rows = pass->held_tiles * HELD_TOKENS + PASSING_TILES * span;
    Geometry geometry = {
        .blocks = {(unsigned)(held->dims[0] * held->dims[2] *
                              divide_up(held->dims[1], HELD_TOKENS))},
        .threads = THREADS,
        .resident = row_bytes <= 128 ? pass->resident : 1,
        .shared_bytes =
            (unsigned)(TILE_ALIGNMENT + rows * (row_bytes + (by_groups ? 0 : PADDING))) +
            (unsigned)(pass->holds_keys ? 2 * sizeof(QueryNote) * (size_t)span : 0)};
    DeviceCode code = {"training_attention.cuh", pass->function, .checks = false};
    return CUDA_LAUNCH(work->binder, &code, geometry, TrainingAttentionArguments,
                       "%sProducts<%s, %d>, %s, %d, %s", by_groups ? "Group" : "Warp",
                       cuda_type_name(held->type), depth, type_of(&work->mask), span,
                       truth(work->attention->dropping.ratio > 0));
}

static void bind_pass(const Attention *work, const Pass *pass) {
    Binder *binder = work->binder;
    if (count_before(&work->heads[pass->holds_keys ? KEY : QUERY].tensor, 3) == 0) return;
    TrainingAttentionArguments plan = describe(work);
    TrainingAttentionArguments *arguments =
        launch(work, pass, (int)maximum(plan.depth, plan.value_depth));
    *arguments = plan;
    Heads *sites[] = {&arguments->query, &arguments->key,    &arguments->value, &arguments->y,
                      &arguments->dy,    &arguments->dquery, &arguments->dkey,  &arguments->dvalue};
    for (int i = 0; i < HEAD_OPERANDS; i++) {
        const int64_t *strides = work->heads[i].tensor.strides;
        *sites[i] = (Heads){NULL, strides[0], strides[1], strides[2]};
        cuda_link(binder, &sites[i]->data, &work->heads[i]);
    }
    link_scores(binder, &arguments->mask, &work->mask);
    link_scores(binder, &arguments->squares, &work->squares);
    cuda_link(binder, &arguments->log_sum, &work->log_sum);
    cuda_link(binder, &arguments->notes, &work->notes);
    cuda_link_dropout(binder, &arguments->dropout, &work->attention->dropping, &work->seed);
    binder_count_operations(binder, 2.0 * pass->products * (double)work->log_sum.tensor.count *
                                        plan.keys * plan.depth);
}

static Status bind_attention(const BindCall *call, Error *error) {
    Attention work = {call->binder, .attention = call->attributes};
    TRY(take_inputs(&work, call->inputs, &call->inputs[TRAINED_MASK], error));
    work.heads[Y] = give_heads(call, 0);
    work.log_sum = *cuda_allocate(call, 1, NULL);
    bind_pass(&work, &forward);
    return SARD_OK;
}

// Keys that many heads share may make too few blocks to fill the GPU.
static bool has_few_keys(const Attention *work) {
    enum { ENOUGH_EACH = 6 }; // Blocks for each multiprocessor.
    const Tensor *key = &work->heads[KEY].tensor, *value = &work->heads[VALUE].tensor;
    int64_t blocks = key->dims[0] * key->dims[2] * divide_up(key->dims[1], HELD_TOKENS);
    return key->count > 0 && value->count > 0 &&
           blocks < ENOUGH_EACH * (int64_t)binder_cuda(work->binder)->gpu->multiprocessors;
}

// Each head of the queries gets its own gradient of the keys and values, and they are added up.
static void bind_key_pass_by_heads(const BindCall *call, Attention *work) {
    int64_t group = work->laps;
    Operand sums[2];
    work->laps = 1;
    for (int i = 0; i < 2; i++) {
        Tensor shape = work->heads[KEY + i].tensor;
        sums[i] = cuda_temporary(work->binder, shape.type, &shape, NULL);
        shape.dims[2] *= group;
        work->heads[DKEY + i] = cuda_temporary(work->binder, shape.type, &shape, NULL);
    }
    bind_pass(work, &key_pass);
    for (int i = 0; i < 2; i++) {
        int64_t rows = count_before(&sums[i].tensor, 3), depth = sums[i].tensor.dims[3];
        Operand pieces = cuda_dense_rows(work->binder, &work->heads[DKEY + i], rows, group * depth);
        Operand matrix = cuda_dense_rows(work->binder, &sums[i], rows, depth);
        cuda_bind_piece_sums(work->binder, &pieces, &matrix);
        call->outputs[1 + i] = operand_part(&sums[i], 3, 0, call->outputs[1 + i].tensor.dims[3]);
    }
}

static Status bind_gradient(const BindCall *call, Error *error) {
    const Operand *inputs = call->inputs;
    Attention work = {call->binder, .attention = call->attributes};
    TRY(take_inputs(&work, &inputs[GRADIENT_QUERY], &inputs[GRADIENT_MASK], error));
    work.heads[Y] = take_heads(call->binder, &inputs[GRADIENT_Y]);
    work.heads[DY] = take_heads(call->binder, &inputs[GRADIENT_DY]);
    work.log_sum = binder_arrange(call->binder, &inputs[GRADIENT_LOG_SUM], NULL);
    work.notes = binder_temporary(call->binder, SARD_UINT8, 2,
                                  (int64_t[]){work.log_sum.tensor.count, sizeof(QueryNote)});
    work.laps = (int)(work.heads[QUERY].tensor.dims[2] / work.heads[KEY].tensor.dims[2]);
    bool by_heads = work.laps > 1 && has_few_keys(&work);
    bool are_given = !by_heads && give_side_by_side(call);
    for (int i = 0; i < (by_heads ? 1 : 3); i++)
        work.heads[DQUERY + i] = are_given ? call->outputs[i] : give_heads(call, i);
    bind_pass(&work, &query_pass);
    if (by_heads) bind_key_pass_by_heads(call, &work);
    else bind_pass(&work, &key_pass);
    return SARD_OK;
}

const GpuOperator gpu_training_attention_operators[] = {
    {BINDS(bind_attention), .name = "TrainingAttention", .accepts = cuda_has_no_doubles},
    {BINDS(bind_gradient), .name = "AttentionGradient", .accepts = cuda_has_no_doubles},
    {.name = NULL},
};
