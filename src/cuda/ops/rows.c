// Normalisations and softmax.
#include "cuda/ops/operands.h"
#include "ops/normalization.h"

enum { ROW_OUTPUT, ROW_INPUT, ROW_SCALE, ROW_BIAS, ROW_OPERANDS };

enum { MOST_KEPT = 4, SHORT_BLOCK = 128, LONG_BLOCK = 256, LONGEST_BLOCK = 1024 };

// How many threads share a row of that many sets of lanes.
static int choose_group(int64_t rows, int64_t sets) {
    enum { MANY_ROWS = 8192 };
    if (sets <= MOST_KEPT && rows >= MANY_ROWS) return 1;
    if (sets <= WARP * MOST_KEPT) return WARP;
    return sets <= LONG_BLOCK * MOST_KEPT ? LONG_BLOCK : LONGEST_BLOCK;
}

// The operands have the same dimensions, and their last axis is the row.
static RowArguments *bind_rows(Binder *binder, const char *function, const char *types,
                               Operand *operands) {
    Extent rows = operands_coalesce(operands, ROW_OPERANDS, 1);
    int64_t width = operands[0].tensor.dims[rows.rank], sets = divide_up(width, LANES);
    int group = choose_group(rows.count, sets), threads = (int)maximum(group, SHORT_BLOCK);
    int kept = group == LONGEST_BLOCK ? 1 : (int)maximum(divide_up(sets, group), 1);
    // The width of a softmax often grows with a cache, and should not keep changing the kernel.
    bool is_aligned =
        width % LANES == 0 && (rows.count >= BLOCK_THREADS || !text_equal(function, "softmax"));
    for (int i = 0; i < ROW_OPERANDS; i++)
        is_aligned &= !is_present(&operands[i]) || cuda_has_aligned_rows(&operands[i]);
    DeviceCode code = {"rows.cuh", function, .checks = false};
    Geometry geometry = cuda_spread(binder, rows.count, threads / group, (unsigned)threads);
    RowArguments *arguments =
        CUDA_LAUNCH(binder, &code, geometry, RowArguments, "%s, %s, %s, %d, %d, %s",
                    type_of(&operands[ROW_INPUT]), type_of(&operands[ROW_OUTPUT]), types, group,
                    kept, truth(is_aligned));
    *arguments = (RowArguments){.rows = rows, .width = width};
    Strided *sites[] = {&arguments->output, &arguments->input, &arguments->scale, &arguments->bias};
    for (int i = 0; i < ROW_OPERANDS; i++) cuda_link_strided(binder, sites[i], &operands[i]);
    return arguments;
}

static void bind_normalized(Binder *binder, const Normalization *normalization, Operand *operands,
                            const Operand *mean, const Operand *inverse_deviation) {
    Label types = {""};
    cuda_spell(&types, "%s, %s, %s, %s", type_of(&operands[ROW_SCALE]),
               type_of(&operands[ROW_BIAS]), type_of(is_present(mean) ? mean : inverse_deviation),
               truth(normalization->centred));
    RowArguments *arguments = bind_rows(binder, "normalize", types.text, operands);
    arguments->epsilon = normalization->epsilon;
    cuda_link(binder, &arguments->mean, mean);
    cuda_link(binder, &arguments->inverse_deviation, inverse_deviation);
}

static bool has_result(const Node *node) { return node->outputs[0] != NULL; }

static Status bind_normalization(const BindCall *call, Error *error) {
    (void)error;
    const Normalization *normalization = call->attributes;
    Operand outputs[3] = {0}, operands[ROW_OPERANDS] = {0};
    for (int i = 0; i < call->output_count; i++) outputs[i] = *cuda_allocate(call, i, NULL);
    const Tensor *shape = &outputs[0].tensor;
    int axis = axis_wrap(normalization->axis, shape->rank);
    Tensor rows = *shape;
    rows.dims[axis] = count_from(shape, axis);
    for (int i = 0; i <= call->input_count; i++) {
        Operand whole =
            operand_broadcast(i ? &call->inputs[i - 1] : outputs, shape->rank, shape->dims);
        operands[i] = cuda_reshape(call->binder, &whole, axis + 1, rows.dims);
    }
    bind_normalized(call->binder, normalization, operands, &outputs[1], &outputs[2]);
    return SARD_OK;
}

// Every row reads them again, so in 32 bits they would be most of the traffic.
static Status pack_normalization(CudaBackend *backend, Graph *graph, Node *node, Error *error) {
    ElementType type = node->outputs[0]->shape.type;
    for (int i = 1; i < node->input_count && type_is_16_bit(type); i++)
        TRY(weights_pack(backend, graph, node, i, (WeightForm){.type = type}, error));
    return SARD_OK;
}

// ---- In groups of channels ----

// What remains of a group normalisation: x * scale + bias, with the channels last in those two.
typedef struct {
    Operand x, scale, bias;
} Affine;

static Affine normalize_as_rows(const BindCall *call, int64_t groups) {
    const GroupNormalization *grouped = call->attributes;
    Binder *binder = call->binder;
    const Tensor *shape = &call->inputs[0].tensor;
    int64_t count = shape->dims[0] * groups, dims[] = {count, shape->count / count};
    Operand plain = cuda_temporary(binder, call->outputs[0].tensor.type, shape, NULL), none = {0};
    Operand operands[ROW_OPERANDS] = {cuda_reshape(binder, &plain, 2, dims),
                                      cuda_reshape(binder, &call->inputs[0], 2, dims)};
    bind_normalized(binder, &(Normalization){.epsilon = grouped->epsilon, .centred = true},
                    operands, &none, &none);
    return (Affine){plain, call->inputs[1], call->inputs[2]};
}

// Enough parts to fill the GPU, if each still gets some pixels.
static int64_t count_parts(const int64_t *dims) {
    enum { ENOUGH_THREADS = 1 << 16, FEWEST_PIXELS = 16 };
    return maximum(
        minimum(ENOUGH_THREADS / (dims[0] * divide_up(dims[1], LANES)), dims[2] / FEWEST_PIXELS),
        1);
}

// The input is [images, channels, pixels].
static Affine normalize_by_channels(const BindCall *call, const Operand *input, int64_t groups) {
    static const DeviceCode sum_up = {"groups.cuh", "channel_moments", .checks = false},
                            combine = {"groups.cuh", "group_factors", .checks = false};
    enum { THREADS = 1024 };
    Binder *binder = call->binder;
    const int64_t *dims = input->tensor.dims;
    GroupArguments plan = {
        dims[0],           dims[1],
        dims[2],           groups,
        count_parts(dims), .epsilon = ((const GroupNormalization *)call->attributes)->epsilon};
    Operand moments =
        binder_temporary(binder, SARD_FLOAT32, 4, (int64_t[]){dims[0], dims[1], plan.parts, 2});
    Operand scale = binder_arrange(binder, &call->inputs[1], NULL),
            bias = binder_arrange(binder, &call->inputs[2], NULL);
    Affine affine = {call->inputs[0], binder_temporary(binder, SARD_FLOAT32, 2, dims),
                     binder_temporary(binder, SARD_FLOAT32, 2, dims)};

    Geometry geometry = cuda_each(binder, dims[0] * plan.parts * divide_up(dims[1], LANES));
    GroupArguments *arguments =
        CUDA_LAUNCH(binder, &sum_up, geometry, GroupArguments, "%s", type_of(input));
    *arguments = plan;
    cuda_link_strided(binder, &arguments->input, input);
    cuda_link(binder, &arguments->moments, &moments);

    arguments = CUDA_LAUNCH(binder, &combine, cuda_spread(binder, dims[0] * groups, 1, THREADS),
                            GroupArguments, "%s, %s, %d", type_of(&scale), type_of(&bias), THREADS);
    *arguments = plan;
    cuda_link(binder, &arguments->moments, &moments);
    cuda_link(binder, &arguments->scale, &scale);
    cuda_link(binder, &arguments->bias, &bias);
    cuda_link(binder, &arguments->factors, &affine.scale);
    cuda_link(binder, &arguments->shifts, &affine.bias);
    return affine;
}

static Status bind_group_normalization(const BindCall *call, Error *error) {
    (void)error;
    enum { MANY_PIXELS = 64 };
    const GroupNormalization *grouped = call->attributes;
    const Tensor *shape = &call->inputs[0].tensor;
    int64_t groups = grouped->groups ? grouped->groups : shape->dims[1];
    int64_t dims[] = {shape->dims[0], shape->dims[1], count_from(shape, 2)};
    Operand input = call->inputs[0];
    bool by_channels = shape->type != SARD_FLOAT64 && dims[1] > 1 && dims[2] >= MANY_PIXELS &&
                       shape->strides[1] == 1 && tensor_reshape(&input.tensor, 3, dims);
    Affine affine =
        by_channels ? normalize_by_channels(call, &input, groups) : normalize_as_rows(call, groups);
    for (int i = 2; i < shape->rank; i++) {
        operand_insert_axis(&affine.scale, affine.scale.tensor.rank, 1, 0);
        operand_insert_axis(&affine.bias, affine.bias.tensor.rank, 1, 0);
    }
    cuda_bind_affine(call->binder, &affine.x, &affine.scale, &affine.bias,
                     cuda_allocate_like(call, 0, shape));
    return SARD_OK;
}

// ---- Softmax ----

static Status bind_softmax(const BindCall *call, Error *error) {
    (void)error;
    const Softmax *softmax = call->attributes;
    const Tensor *shape = &call->inputs[0].tensor;
    Operand operands[ROW_OPERANDS] = {*cuda_allocate_like(call, 0, shape), call->inputs[0]};
    for (int i = 0; i < 2; i++)
        operand_move_axis_last(&operands[i], axis_wrap(softmax->axis, shape->rank));
    bind_rows(call->binder, "softmax", truth(softmax->logarithm), operands);
    return SARD_OK;
}

const GpuOperator gpu_row_operators[] = {
    {BINDS(bind_normalization), .name = "LayerNormalization", .accepts = has_result,
     .types = TYPES_KEEP_RANGE, .pack = pack_normalization},
    {BINDS(bind_normalization), .name = "RMSNormalization", .types = TYPES_KEEP_RANGE,
     .pack = pack_normalization},
    {BINDS(bind_group_normalization), .name = "GroupNormalization", .types = TYPES_KEEP_RANGE},
    {BINDS(bind_group_normalization), .name = "InstanceNormalization", .types = TYPES_KEEP_RANGE},
    {BINDS(bind_softmax), .name = "Softmax", .types = TYPES_MIXED},
    {BINDS(bind_softmax), .name = "LogSoftmax", .types = TYPES_MIXED},
    {.name = NULL},
};
