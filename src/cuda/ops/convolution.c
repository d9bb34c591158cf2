// Convolutions. Images stay channels-last from one to the next. Each is a product of matrices if it
// can be. If not, it runs on Sard's kernels or cuDNN, whichever is faster, or else is done plainly.
#include "cuda/dnn.h"
#include "cuda/ops/conv_weights.h"
#include "cuda/ops/tuning.h"
#include "cuda/ops/window.h"
#include "ops/quantized.h"

typedef struct {
    Binder *binder;
    Operand input, weights, output;
    Ending ending;    // Its bias is a vector, and its residual has the output's dimensions.
    ElementType type; // That it is done in.
    WindowAxis axes[MAX_SPATIAL];
    int rank, order[MAX_RANK];
    int64_t group;
    bool is_transposed;
} Convolution;

static Convolution start_convolution(const BindCall *call, int64_t group) {
    Convolution c = {call->binder, call->inputs[CONV_INPUT], call->inputs[CONV_WEIGHTS],
                     .ending = {.alpha = 1}, .group = group};
    c.rank = c.input.tensor.rank;
    channels_last(c.rank, c.order);
    binder_allocate(call->binder, &call->outputs[0], c.order);
    c.output = call->outputs[0];
    c.type = c.weights.tensor.type;
    if (!cuda_is_constant(&c.weights)) c.type = product_type(cuda_backend(call->backend), c.type);
    return c;
}

static void bind_image_ending(Binder *binder, const Operand *sum, Ending ending,
                              const Operand *output) {
    if (ending_is_empty(&ending) && sum->region == output->region) return;
    for (int i = 1; i < output->tensor.rank - 1; i++) operand_insert_axis(&ending.bias, i, 1, 0);
    cuda_bind_ending(binder, sum, &ending, output);
}

static double operation_count(const Convolution *c) {
    const Tensor *image = c->is_transposed ? &c->input.tensor : &c->output.tensor;
    return 2.0 * (double)image->count * (double)count_from(&c->weights.tensor, 1);
}

static Status bind_plainly(const Convolution *c, const Operand *input_zero,
                           const Operand *weights_zero, Error *error) {
    static const DeviceCode code = {"window.cuh", "plain_convolution", .checks = false};
    WindowArguments plan;
    TRY(cuda_window_arguments(c->axes, &c->output.tensor, &plan, error));
    plan.group_inputs = c->input.tensor.dims[1] / c->group;
    plan.group_outputs = plan.channels / c->group;
    plan.weights_zero_stride = weights_zero->tensor.count > 1 ? weights_zero->tensor.strides[0] : 0;
    WindowArguments *arguments =
        CUDA_LAUNCH(c->binder, &code, cuda_each(c->binder, c->output.tensor.count), WindowArguments,
                    "%s, %s, %s, %d, %s", type_of(&c->input), type_of(&c->weights),
                    type_of(&c->output), c->rank - 2, truth(c->is_transposed));
    *arguments = plan;
    cuda_link_strided(c->binder, &arguments->input, &c->input);
    cuda_link_strided(c->binder, &arguments->weights, &c->weights);
    cuda_link_strided(c->binder, &arguments->output, &c->output);
    cuda_link(c->binder, &arguments->input_zero, input_zero);
    cuda_link(c->binder, &arguments->weights_zero, weights_zero);
    binder_count_operations(c->binder, operation_count(c));
    bind_image_ending(c->binder, &c->output, c->ending, &c->output);
    return SARD_OK;
}

// ---- As a product ----

// A matrix whose rows run over the first `row_axes` axes of that order.
static Operand as_rows(Binder *binder, const Operand *operand, const int *order, int row_axes) {
    Operand permuted = *operand;
    if (!is_present(operand)) return permuted;
    if (order) tensor_permute(&permuted.tensor, order);
    return cuda_dense_rows(binder, &permuted, count_before(&permuted.tensor, row_axes),
                           count_from(&permuted.tensor, row_axes));
}

static Product as_product(const Convolution *c, const int *weight_order) {
    Product product = {c->input, as_rows(c->binder, &c->weights, weight_order, 1),
                       as_rows(c->binder, &c->output, c->order, c->rank - 1), c->ending};
    operand_move_axis_last(&product.weights, 0);
    product.ending.residual = as_rows(c->binder, &c->ending.residual, c->order, c->rank - 1);
    return product;
}

static Status bind_as_product(const Convolution *c, Error *error) {
    int spatial = c->rank - 2;
    bool is_plain = conv_has_few_channels(c->input.tensor.dims[1]);
    Operand patches = c->input;
    for (int i = 0; i < spatial; i++) {
        int64_t stride = patches.tensor.strides[2 + i];
        patches.tensor.dims[2 + i] = c->axes[i].output;
        patches.tensor.strides[2 + i] *= c->axes[i].stride;
        operand_insert_axis(&patches, c->rank + i, c->axes[i].kernel, stride);
    }
    operand_move_axis_last(&patches, 1);
    for (int i = 0; i < spatial && is_plain; i++) operand_move_axis_last(&patches, 1 + spatial);
    // If they have to be copied, they are converted on the way.
    if (!tensor_is_dense(&patches.tensor))
        patches = cuda_arrange(c->binder, &patches, c->type, NULL);
    Product product = as_product(c, is_plain ? NULL : c->order);
    product.input = as_rows(c->binder, &patches, NULL, 1 + spatial);
    return cuda_bind_product(c->binder, &product, c->type, error);
}

// ---- On Sard's kernels ----

// The kernels read them before the step in front has finished, so a copy would come too late.
static bool has_packed_weights(const Convolution *c) {
    Operand filters = c->weights;
    operand_move_axis_last(&filters, 1);
    return cuda_is_constant(&filters) && tensor_is_dense(&filters.tensor) &&
           cuda_has_aligned_rows(&filters);
}

static bool suits_own_ways(const Convolution *c, Error *error) {
    WindowArguments unused;
    const Tensor *weights = &c->weights.tensor;
    return c->rank == 4 && !c->is_transposed && has_packed_weights(c) && weights->type == c->type &&
           weights->dims[1] % LANES == 0 && c->input.tensor.count <= 1 << 30 &&
           !cuda_window_arguments(c->axes, &c->output.tensor, &unused, error) &&
           cuda_has_own_ways(c->binder, c->type, c->output.tensor.count / weights->dims[0],
                             weights->dims[0], count_from(weights, 1));
}

static bool bind_own_way(Convolution *c, Way way) {
    c->input = cuda_arrange(c->binder, &c->input, c->type, c->order);
    Patches patches = {.channels = (int)c->input.tensor.dims[1]};
    for (int i = 0; i < 2; i++) {
        const WindowAxis *axis = &c->axes[i];
        patches.input[i] = (int)axis->input;
        patches.output[i] = (int)axis->output;
        patches.kernel[i] = (int)axis->kernel;
        patches.stride[i] = (int)axis->stride;
        patches.dilation[i] = (int)axis->dilation;
        patches.pad[i] = (int)axis->pad_before;
    }
    Product product = as_product(c, c->order);
    return cuda_bind_own_way(c->binder, &product, &patches, way);
}

// cuDNN can take a hundred times as long for groups with long filters, which speech models have.
static bool has_long_groups(const Convolution *c) {
    enum { LONG_FILTER = 2048, MOST_GROUPS = 32 };
    return c->group > 1 && c->group <= MOST_GROUPS &&
           count_from(&c->weights.tensor, 1) >= LONG_FILTER;
}

static bool bind_each_group(const Convolution *c) {
    int64_t channels = c->weights.tensor.dims[1], filters = c->weights.tensor.dims[0] / c->group;
    for (int64_t i = 0; i < c->group; i++) {
        Convolution part = *c;
        part.input = operand_part(&c->input, 1, i * channels, channels);
        part.weights = operand_part(&c->weights, 0, i * filters, filters);
        part.output = operand_part(&c->output, 1, i * filters, filters);
        part.ending.bias = operand_part(&c->ending.bias, 0, i * filters, filters);
        part.ending.residual = operand_part(&c->ending.residual, 1, i * filters, filters);
        bind_own_way(&part, WAY_TILES);
    }
    return true;
}

static bool is_depthwise(const Convolution *c) {
    const int64_t *dims = c->weights.tensor.dims;
    return c->rank == 4 && !c->is_transposed && conv_is_depthwise(c->group, dims[0], dims[1]);
}

static bool bind_depthwise(const Convolution *c, Error *error) {
    int order[MAX_RANK];
    depthwise_order(c->rank, order);
    WindowArguments window;
    if (cuda_window_arguments(c->axes, &c->output.tensor, &window, error)) return false;
    Product product = {cuda_arrange(c->binder, &c->input, c->input.tensor.type, c->order),
                       cuda_arrange(c->binder, &c->weights, c->weights.tensor.type, order),
                       as_rows(c->binder, &c->output, c->order, c->rank - 1), c->ending};
    product.ending.residual = as_rows(c->binder, &c->ending.residual, c->order, c->rank - 1);
    return cuda_bind_depthwise(c->binder, &product, &window);
}

// ---- On cuDNN ----

// cuDNN pads both ends alike. Whether that gives the same sizes.
static bool pads_evenly(const Convolution *c, const WindowAxis *axis) {
    int64_t larger = c->is_transposed ? axis->output : axis->input,
            smaller = c->is_transposed ? axis->input : axis->output;
    int64_t room = larger + 2 * axis->pad_before - (axis->kernel - 1) * axis->dilation - 1;
    return axis->pad_before >= 0 && room >= 0 && room / axis->stride + 1 == smaller;
}

static void pad_unevenly(Convolution *c) {
    Tensor shape = c->input.tensor;
    int64_t before[MAX_RANK] = {0};
    for (int i = 0; i < c->rank - 2; i++) {
        WindowAxis *axis = &c->axes[i];
        if (pads_evenly(c, axis)) continue;
        before[2 + i] = axis->pad_before;
        shape.dims[2 + i] = axis->input += axis->pad_before + axis->pad_after;
        axis->pad_before = axis->pad_after = 0;
    }
    if (tensor_same_dims(&shape, &c->input.tensor)) return;
    Operand padded = cuda_temporary(c->binder, c->type, &shape, c->order);
    cuda_bind_padding(c->binder, PAD_CONSTANT, &c->input, before, &(Operand){0}, &padded);
    c->input = padded;
}

// A transposed one is left untrimmed there instead. Notes where the wanted part starts.
static void trim_unevenly(Convolution *c, int64_t *starts) {
    for (int i = 0; i < c->rank - 2; i++) {
        WindowAxis *axis = &c->axes[i];
        if (pads_evenly(c, axis) || axis->pad_before < 0) continue;
        starts[2 + i] = axis->pad_before;
        axis->output =
            maximum(axis->pad_before + axis->output,
                    (axis->input - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1);
        axis->pad_before = 0;
    }
}

// Without the ending. False if cuDNN cannot do it.
static bool describe(const Convolution *c, Way way, DnnProblem *problem) {
    *problem = (DnnProblem){.type = c->type,
                            .tf32 = c->type == SARD_FLOAT32 && binder_cuda(c->binder)->options.tf32,
                            .is_transposed = c->is_transposed,
                            .rank = c->rank,
                            .choice = way - WAY_LIBRARY};
    for (int i = 0; i < c->rank; i++) {
        problem->input[i] = c->input.tensor.dims[i];
        problem->weights[i] = c->weights.tensor.dims[i];
        problem->output[i] = i < 2 ? c->output.tensor.dims[i] : c->axes[i - 2].output;
    }
    for (int i = 0; i < c->rank - 2; i++) {
        if (!pads_evenly(c, &c->axes[i])) return false;
        problem->pads[i] = c->axes[i].pad_before;
        problem->strides[i] = c->axes[i].stride;
        problem->dilations[i] = c->axes[i].dilation;
    }
    return true;
}

// Where a further pass is needed anyway, it may as well do the whole ending.
static DnnProblem with_ending(const Convolution *c, DnnProblem problem) {
    const Ending *ending = &c->ending;
    Function activation = ending->activation.function;
    if (c->is_transposed || c->output.tensor.type != c->type || ending->inner.function ||
        (activation != FUNCTION_IDENTITY && activation != FUNCTION_RELU))
        return problem;
    problem.has_bias = is_present(&ending->bias);
    problem.has_residual = is_present(&ending->residual);
    problem.has_relu = activation == FUNCTION_RELU;
    return problem;
}

static Operand for_library(const Convolution *c, const Operand *operand, const int *order) {
    Operand arranged = cuda_arrange(c->binder, operand, c->type, order);
    return cuda_settle(c->binder, &arranged);
}

// Returns the library's result, and takes from the convolution's ending what that includes.
static Operand call_library(Convolution *c, const DnnPlan *plan) {
    Ending *left = &c->ending;
    Operand operands[CALL_POINTERS] = {for_library(c, &c->input, c->order),
                                       for_library(c, &c->weights, c->order),
                                       [CALL_OUTPUT] = c->output};
    if (plan->problem.has_bias) {
        operands[CALL_BIAS] = for_library(c, &left->bias, NULL);
        left->bias = (Operand){0};
    }
    if (plan->problem.has_residual) {
        operands[CALL_RESIDUAL] = for_library(c, &left->residual, c->order);
        left->residual = (Operand){0};
    }
    if (plan->problem.has_relu) left->activation.function = FUNCTION_IDENTITY;
    Tensor sum = tensor_dense(c->type, c->rank, plan->problem.output, NULL);
    if (c->output.tensor.type != sum.type || !tensor_same_dims(&c->output.tensor, &sum))
        operands[CALL_OUTPUT] = cuda_temporary(c->binder, sum.type, &sum, c->order);
    if (plan->workspace_size)
        operands[CALL_WORKSPACE] =
            binder_temporary(c->binder, SARD_UINT8, 1, &plan->workspace_size);
    cuda_call_library(c->binder, "cuDNN", (LibraryCall){dnn_enqueue, plan, .open = dnn_open},
                      operands);
    binder_count_operations(c->binder, operation_count(c));
    return operands[CALL_OUTPUT];
}

static Status bind_on_library(Convolution *c, Way way, bool *done, Error *error) {
    int64_t starts[MAX_RANK] = {0};
    if (c->is_transposed) trim_unevenly(c, starts);
    else pad_unevenly(c);
    DnnProblem bare;
    if (!describe(c, way, &bare)) return SARD_OK;
    DnnProblem fused = with_ending(c, bare);
    const DnnPlan *plan;
    TRY(dnn_plan(binder_cuda(c->binder), &fused, &plan, error));
    if (!plan->is_supported) TRY(dnn_plan(binder_cuda(c->binder), &bare, &plan, error));
    if (!plan->is_supported) return SARD_OK;

    Operand sum = call_library(c, plan);
    for (int i = 2; i < c->rank; i++)
        sum = operand_part(&sum, i, starts[i], c->output.tensor.dims[i]);
    bind_image_ending(c->binder, &sum, c->ending, &c->output);
    *done = true;
    return SARD_OK;
}

// ---- Choosing ----

// Neither the tiled kernel nor cuDNN takes a single spatial axis.
static void add_height(Convolution *c) {
    Operand *images[] = {&c->input, &c->weights, &c->output, &c->ending.residual};
    for (size_t i = 0; i < COUNT_OF(images); i++)
        operand_insert_axis(images[i], 2, 1, images[i]->tensor.strides[0]);
    c->axes[1] = c->axes[0];
    c->axes[0] = (WindowAxis){1, 1, 1, 1, 1, 0, 0};
    channels_last(++c->rank, c->order);
}

static void pad_channels(Convolution *c, int64_t channels) {
    Tensor shape = c->input.tensor;
    shape.dims[1] = channels;
    Operand source = c->input,
            target = c->input = cuda_temporary(c->binder, c->type, &shape, c->order);
    operand_move_axis_last(&source, 1);
    operand_move_axis_last(&target, 1);
    cuda_bind_padded_copy(c->binder, &source, &target);
}

// Gives the input the form that conv_weights.c gave the weights, if that has more channels.
static void match_packing(Convolution *c, const Node *node) {
    const Datum *packed = node->inputs[CONV_WEIGHTS]->packed;
    if (!packed || packed->tensor.dims[1] == c->weights.tensor.dims[1]) return;
    c->weights.tensor = packed->tensor;
    c->weights.tensor.data = NULL;
    bool is_paired = conv_pairs_pixels(node);
    pad_channels(c, packed->tensor.dims[1] / (is_paired ? 2 : 1));
    if (!is_paired) return;
    Tensor *input = &c->input.tensor;
    input->dims[1] *= 2;
    input->dims[3] /= 2;
    input->strides[3] *= 2;
    WindowAxis *axis = &c->axes[1];
    *axis = (WindowAxis){.input = input->dims[3],
                         .output = axis->output,
                         .kernel = packed->tensor.dims[3],
                         .stride = 1,
                         .dilation = 1,
                         .pad_before = divide_up(axis->pad_before, 2)};
    axis->pad_after = maximum(axis->output + axis->kernel - 1 - axis->input - axis->pad_before, 0);
}

static Status bind_one_way(Binder *binder, const Product *product, const Contest *contest, Way way,
                           bool *done, Error *error) {
    Convolution c = *(const Convolution *)contest->task;
    c.binder = binder;
    c.input = product->input, c.weights = product->weights, c.output = product->output;
    c.ending = product->ending;
    if (way < WAY_LIBRARY + DNN_CHOICES) return bind_on_library(&c, way, done, error);
    if (is_depthwise(&c)) *done = way == WAY_DIRECT && bind_depthwise(&c, error);
    else if (way < WAY_TILES || !suits_own_ways(&c, error)) *done = false;
    else if (c.group == 1) *done = bind_own_way(&c, way);
    else *done = way == WAY_TILES && has_long_groups(&c) && bind_each_group(&c);
    return SARD_OK;
}

static Status bind_fastest(const Convolution *c, bool *done, Error *error) {
    const Tensor *weights = &c->weights.tensor,
                 *image = c->is_transposed ? &c->input.tensor : &c->output.tensor;
    Contest contest = {bind_one_way,
                       c,
                       LIBRARY_DNN,
                       c->type,
                       .rows = image->count / weights->dims[0],
                       .columns = weights->dims[0],
                       .depth = count_from(weights, 1),
                       .usual = is_depthwise(c) ? WAY_DIRECT : WAY_TILES};
    cuda_spell(&contest.details, "%s %d", truth(c->is_transposed), (int)c->group);
    for (const WindowAxis *axis = c->axes; axis < c->axes + c->rank - 2; axis++)
        cuda_spell(&contest.details, " %d/%d/%d", (int)axis->kernel, (int)axis->stride,
                   (int)axis->dilation);
    return cuda_bind_fastest(c->binder, &(Product){c->input, c->weights, c->output, c->ending},
                             &contest, done, error);
}

static Status bind_sliding(Convolution *c, Error *error) {
    if (c->rank == 3) add_height(c);
    bool done = false;
    if (c->type != SARD_FLOAT64 && c->rank <= DNN_RANK && c->input.tensor.count > 0 &&
        c->weights.tensor.count > 0)
        TRY(bind_fastest(c, &done, error));
    return done ? SARD_OK : bind_plainly(c, &(Operand){0}, &(Operand){0}, error);
}

static Status bind_conv(const BindCall *call, Error *error) {
    const Conv *conv = call->attributes;
    Convolution c = start_convolution(call, conv->group);
    window_resolve(&conv->window, &c.input.tensor, &c.weights.tensor, c.axes);
    Tensor shape = c.input.tensor;
    shape.dims[1] = c.weights.tensor.dims[0];
    for (int i = 2; i < c.rank; i++) shape.dims[i] = c.axes[i - 2].output;
    Ending ending = ending_of(call, 1);
    bool is_fused = tensor_same_dims(&shape, &c.output.tensor); // Or else the residual is larger.
    if (is_fused) {
        c.ending = ending;
        c.ending.residual = operand_broadcast(&ending.residual, c.rank, shape.dims);
    } else {
        binder_allocate(c.binder, &call->outputs[0], NULL);
        c.output = cuda_temporary(c.binder, c.output.tensor.type, &shape, c.order);
        c.ending.bias = ending.bias;
        ending.bias = (Operand){0};
    }
    Operand sum = c.output;
    match_packing(&c, call->node);
    if (conv_tiles_the_image(conv, &call->node->inputs[CONV_WEIGHTS]->shape))
        TRY(bind_as_product(&c, error));
    else TRY(bind_sliding(&c, error));
    if (!is_fused) cuda_bind_ending(c.binder, &sum, &ending, &call->outputs[0]);
    return SARD_OK;
}

static Status bind_conv_transpose(const BindCall *call, Error *error) {
    const ConvTranspose *conv = call->attributes;
    Convolution c = start_convolution(call, conv->group);
    conv_transpose_resolve(conv, &c.input.tensor, &c.weights.tensor, c.axes);
    c.is_transposed = true;
    c.ending.bias = call->inputs[CONV_BIAS];
    return bind_sliding(&c, error);
}

static Status bind_integer_conv(const BindCall *call, Error *error) {
    const Conv *conv = call->attributes;
    Convolution c = start_convolution(call, conv->group);
    window_resolve(&conv->window, &c.input.tensor, &c.weights.tensor, c.axes);
    return bind_plainly(&c, &call->inputs[INTEGER_INPUT_ZERO], &call->inputs[INTEGER_WEIGHTS_ZERO],
                        error);
}

static bool is_unfused(const Node *node) { return !node->inputs[INTEGER_SCALE]; }

const GpuOperator gpu_convolution_operators[] = {
    {BINDS(bind_conv), .name = "Conv", .types = TYPES_PRODUCT, .pack = conv_pack},
    {BINDS(bind_conv_transpose), .name = "ConvTranspose", .types = TYPES_PRODUCT,
     .pack = conv_pack},
    {BINDS(bind_integer_conv), .name = "ConvInteger", .accepts = is_unfused},
    {.name = NULL},
};
