// Normalisations and softmax.
#include "cuda/ops/operands.h"
#include "ops/normalization.h"

enum { ROW_OUTPUT, ROW_INPUT, ROW_SCALE, ROW_BIAS, ROW_OPERANDS };

// The operands have the same dimensions, and their last axis is the row.
static RowArguments *bind_rows(Binder *binder, const char *function, const char *types,
                               Operand *operands) {
    enum { MOST_KEPT = 4, WARP_BLOCK = 128, LONG_BLOCK = 256, LONGEST_BLOCK = 1024 };
    Extent rows = operands_coalesce(operands, ROW_OPERANDS, 1);
    int64_t width = operands[0].tensor.dims[rows.rank], sets = divide_up(width, LANES);
    int group = sets <= WARP * MOST_KEPT         ? WARP
                : sets <= LONG_BLOCK * MOST_KEPT ? LONG_BLOCK
                                                 : LONGEST_BLOCK;
    int threads = group == WARP ? WARP_BLOCK : group;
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

static Status bind_group_normalization(const BindCall *call, Error *error) {
    (void)error;
    const GroupNormalization *grouped = call->attributes;
    Binder *binder = call->binder;
    const Tensor *shape = &call->inputs[0].tensor;
    int64_t count = shape->dims[0] * (grouped->groups ? grouped->groups : shape->dims[1]);
    int64_t dims[] = {count, shape->count / count};
    Operand plain = cuda_temporary(binder, call->outputs[0].tensor.type, shape, NULL), none = {0};
    Operand operands[ROW_OPERANDS] = {cuda_reshape(binder, &plain, 2, dims),
                                      cuda_reshape(binder, &call->inputs[0], 2, dims)};
    bind_normalized(binder, &(Normalization){.epsilon = grouped->epsilon, .centred = true},
                    operands, &none, &none);

    Operand scale = call->inputs[1], bias = call->inputs[2];
    for (int i = 1; i < shape->rank - 1; i++) {
        operand_insert_axis(&scale, i, 1, 0);
        operand_insert_axis(&bias, i, 1, 0);
    }
    cuda_bind_affine(binder, &plain, &scale, &bias, cuda_allocate_like(call, 0, shape));
    return SARD_OK;
}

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

// Every row reads them again, so in 32 bits they would be most of the traffic.
static Status pack_normalization(CudaBackend *backend, Graph *graph, Node *node, Error *error) {
    ElementType type = node->outputs[0]->shape.type;
    for (int i = 1; i < node->input_count && type_is_16_bit(type); i++)
        TRY(weights_pack(backend, graph, node, i, (WeightForm){.type = type}, error));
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
