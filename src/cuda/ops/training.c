// Dropout, cross-entropy and the gradient of a normalisation.
#include "cuda/ops/training.h"

#include <inttypes.h>

bool cuda_has_no_doubles(const Node *node) {
    return node->outputs[0]->shape.type != SARD_FLOAT64 &&
           node->inputs[0]->shape.type != SARD_FLOAT64;
}

// ---- Dropout ----

void cuda_link_dropout(Binder *binder, Dropout *dropout, const Dropping *dropping,
                       const Operand *seed) {
    *dropout = (Dropout){.stream = dropping->stream,
                         .threshold = dropping_threshold(dropping),
                         .boost = 1 / (1 - dropping->ratio)};
    cuda_link(binder, &dropout->seed, seed);
}

void cuda_link_inline_mask(Binder *binder, InlineMask *mask, const Operand *operand) {
    const BindCall *call = operand->deferred;
    const Tensor *shape = &call->outputs[0].tensor;
    mask->width = shape->dims[shape->rank - 1];
    cuda_link_dropout(binder, &mask->dropout, call->attributes, &call->inputs[0]);
}

// Element-wise work makes a mask for less than it costs to read one.
static Status offer_mask(CudaBackend *backend, Graph *graph, Node *node, Error *error) {
    (void)backend, (void)error;
    const Node *reader = value_sole_consumer(graph, node->outputs[0]);
    const GpuOperator *row = reader ? gpu_operator(reader) : NULL;
    node->deferrable = row && row->kernel.bind == gpu_pointwise_operators->kernel.bind;
    return SARD_OK;
}

static Status bind_dropout_mask(const BindCall *call, Error *error) {
    (void)error;
    static const DeviceCode code = {"dropout.cuh", "dropout_mask", .checks = false};
    enum { SPAN = 1024 };
    Binder *binder = call->binder;
    const Operand *mask = cuda_allocate(call, 0, NULL);
    int64_t width = mask->tensor.rank ? mask->tensor.dims[mask->tensor.rank - 1] : 1;
    int64_t rows = mask->tensor.count / width;
    MaskArguments *arguments =
        CUDA_LAUNCH(binder, &code, cuda_each(binder, rows * divide_up(width, SPAN) * WARP),
                    MaskArguments, "%d", SPAN);
    *arguments = (MaskArguments){.rows = rows, .width = width};
    cuda_link_dropout(binder, &arguments->dropout, call->attributes, &call->inputs[0]);
    cuda_link(binder, &arguments->mask, mask);
    return SARD_OK;
}

// ---- Cross-entropy ----

typedef struct {
    Operand logits, labels, losses, log_sum, dlogits;
} EntropyOperands;

static void launch_entropy(const BindCall *call, const char *function, const char *types,
                           const EntropyOperands *operands) {
    Binder *binder = call->binder;
    const int64_t *dims = operands->logits.tensor.dims;
    Operand logits = cuda_dense_rows(binder, &operands->logits, dims[0], dims[1]);
    Operand labels = binder_arrange(binder, &operands->labels, NULL);
    DeviceCode code = {"cross_entropy.cuh", function, .checks = true};
    EntropyArguments *arguments =
        CUDA_LAUNCH(binder, &code, cuda_spread(binder, dims[0], 1, BLOCK_THREADS), EntropyArguments,
                    "%s, %s", type_of(&logits), types);
    *arguments =
        (EntropyArguments){.rows = dims[0],
                           .width = dims[1],
                           .ignore_index = ((const CrossEntropy *)call->attributes)->ignore_index};
    cuda_link_rows(binder, &arguments->logits, &logits);
    cuda_link_rows(binder, &arguments->dlogits, &operands->dlogits);
    cuda_link(binder, &arguments->labels, &labels);
    cuda_link(binder, &arguments->losses, &operands->losses);
    cuda_link(binder, &arguments->log_sum, &operands->log_sum);
}

static Status bind_cross_entropy(const BindCall *call, Error *error) {
    (void)error;
    EntropyOperands operands = {call->inputs[0], call->inputs[1],
                                .losses = *cuda_allocate(call, 0, NULL),
                                .log_sum = *cuda_allocate(call, 1, NULL)};
    Label types = {""};
    cuda_spell(&types, "%s, %s, %d", type_of(&operands.losses), type_of(&operands.log_sum),
               BLOCK_THREADS);
    launch_entropy(call, "cross_entropy", types.text, &operands);
    return SARD_OK;
}

static Status bind_entropy_gradient(const BindCall *call, Error *error) {
    (void)error;
    const Operand *inputs = call->inputs;
    Operand *dlogits = &call->outputs[0];
    if (cuda_wants_padded_rows(&dlogits->tensor) && reaches_product(call->node->outputs[0]))
        *dlogits = cuda_padded_temporary(call->binder, &dlogits->tensor);
    else cuda_allocate(call, 0, NULL);
    EntropyOperands operands = {
        inputs[ENTROPY_LOGITS], inputs[ENTROPY_LABELS],
        cuda_arrange(call->binder, &inputs[ENTROPY_DLOSSES], SARD_FLOAT32, NULL),
        cuda_arrange(call->binder, &inputs[ENTROPY_LOG_SUM], SARD_FLOAT32, NULL), *dlogits};
    launch_entropy(call, "cross_entropy_gradient", type_of(dlogits), &operands);
    return SARD_OK;
}

// ---- Normalisation ----

// After the operator's inputs. The last two have the sums of each block.
enum { DX = NORMALIZED_ADDEND + 1, DSCALE, DBIAS, NORMALIZED_OPERANDS };
enum { MOST_SETS = 4, LARGEST_BLOCK = 1024, WIDEST_ROW = 1 << 17 };

static void launch_normalization(const BindCall *call, Operand *operands) {
    static const DeviceCode code = {"normalization_gradient.cuh", "normalization_gradient",
                                    .checks = false};
    const NormalizationGradient *normalization = call->attributes;
    Binder *binder = call->binder;
    int64_t rows = operands[DX].tensor.dims[0], width = operands[DX].tensor.dims[1];
    int64_t sets = divide_up(width, LANES);
    int group = sets <= WARP * MOST_SETS ? WARP : 4 * WARP, threads = 4 * WARP;
    while (group > WARP && group < LARGEST_BLOCK && sets > 2 * (int64_t)group) threads = group *= 2;
    int each = (int)divide_up(sets, group);
    // As many as have room in the registers, and no more, since each leaves a row of sums.
    int resident = (int)maximum((each <= 2 ? 512 : each == 3 ? 384 : 256) / threads, 1);
    int64_t blocks = clamp(divide_up(rows, threads / group), 1,
                           (int64_t)resident * binder_cuda(binder)->gpu->multiprocessors);
    bool is_aligned = width % LANES == 0;
    for (int i = 0; i <= DX; i++)
        is_aligned &= !is_present(&operands[i]) || cuda_has_aligned_rows(&operands[i]);
    for (int i = DSCALE; i <= DBIAS; i++)
        if (is_present(&call->outputs[i - DX]))
            operands[i] = binder_temporary(binder, SARD_FLOAT32, 2, (int64_t[]){blocks, width});

    Label types = {""};
    for (int i = 0; i <= DX; i++) cuda_spell(&types, "%s, ", type_of(&operands[i]));
    Geometry geometry = {
        .blocks = {(unsigned)blocks}, .threads = (unsigned)threads, .resident = (unsigned)resident};
    NormalizationGradientArguments *arguments = CUDA_LAUNCH(
        binder, &code, geometry, NormalizationGradientArguments, "%s%s, %d, %d, %d, %s", types.text,
        truth(normalization->centred), threads, group, each, truth(is_aligned));
    *arguments = (NormalizationGradientArguments){
        .rows = rows, .width = width, .epsilon = normalization->epsilon};
    Rows *sites[] = {&arguments->dy, &arguments->x,      &arguments->scale, &arguments->addend,
                     &arguments->dx, &arguments->dscale, &arguments->dbias};
    for (int i = 0; i < NORMALIZED_OPERANDS; i++) cuda_link_rows(binder, sites[i], &operands[i]);
}

static Status bind_normalization_gradient(const BindCall *call, Error *error) {
    Binder *binder = call->binder;
    const Tensor *x = &call->inputs[NORMALIZED_X].tensor;
    int64_t width = x->dims[x->rank - 1], rows = x->count / width;
    if (width > WIDEST_ROW)
        return error_set(error, SARD_UNSUPPORTED,
                         "the rows have %" PRId64 " elements, and the GPU takes %d at most", width,
                         WIDEST_ROW);
    Operand operands[NORMALIZED_OPERANDS] = {0};
    for (int i = 0; i <= DX; i++)
        operands[i] =
            cuda_dense_rows(binder, i == DX ? cuda_allocate(call, 0, NULL) : &call->inputs[i],
                            i == NORMALIZED_SCALE ? 1 : rows, width);
    launch_normalization(call, operands);
    for (int i = DSCALE; i <= DBIAS; i++)
        if (is_present(&operands[i]))
            cuda_bind_column_sums(binder, &operands[i], cuda_allocate(call, i - DX, NULL));
    return SARD_OK;
}

#define ROW(function, its_name) \
    {BINDS(function), .name = (its_name), .accepts = cuda_has_no_doubles, .types = TYPES_MIXED}

const GpuOperator gpu_training_operators[] = {
    {BINDS(bind_dropout_mask), .name = "DropoutMask", .pack = offer_mask},
    ROW(bind_cross_entropy, "CrossEntropy"),
    ROW(bind_entropy_gradient, "CrossEntropyGradient"),
    ROW(bind_normalization_gradient, "NormalizationGradient"),
    {.name = NULL},
};
