// Pooling and resizing.
#include "cuda/ops/window.h"
#include "ops/pool.h"
#include "ops/resize.h"

#include <math.h>

Status cuda_window_arguments(const WindowAxis *axes, const Tensor *output,
                             WindowArguments *arguments, Error *error) {
    *arguments = (WindowArguments){
        .images = output->dims[0], .channels = output->dims[1], .pixels = count_from(output, 2)};
    for (int i = 0; i < output->rank - 2; i++) {
        const WindowAxis *axis = &axes[i];
        double reach = (double)maximum(axis->input, axis->output) * (double)axis->stride +
                       (double)axis->kernel * (double)axis->dilation +
                       fabs((double)axis->pad_before) + fabs((double)axis->pad_after);
        if (reach > INT32_MAX)
            return error_set(
                error, SARD_UNSUPPORTED,
                "along axis %d the window reaches further than the GPU's limit of 2^31 positions",
                i + 2);
        arguments->axes[i] = (Slide){
            (int)axis->input,    (int)axis->output,     (int)axis->kernel,   (int)axis->stride,
            (int)axis->dilation, (int)axis->pad_before, (int)axis->pad_after};
    }
    return SARD_OK;
}

static bool has_aligned_channels(Operand image) {
    int64_t channels = image.tensor.dims[1];
    operand_move_axis_last(&image, 1);
    return channels % LANES == 0 && cuda_has_aligned_rows(&image);
}

static bool has_plain_windows(const WindowAxis *axis) {
    return axis->dilation == 1 && axis->input > 0 && axis->pad_before < axis->kernel &&
           (axis->output - 1) * axis->stride - axis->pad_before < axis->input;
}

// A thread for each window would leave most of the GPU idle if they are few and large. Those that
// lie wholly on the input are further axes of it, along which it can be reduced.
static bool bind_as_reduction(Binder *binder, const Pooling *pooling, const WindowAxis *axes,
                              Operand input, Operand output) {
    enum { LARGE_WINDOW = 256 };
    int rank = input.tensor.rank, spatial = rank - 2;
    if (pooling->kind == POOLING_LP || rank + spatial > MAX_RANK) return false;
    for (int i = 0; i < spatial; i++) {
        const WindowAxis *axis = &axes[i];
        int64_t last = (axis->output - 1) * axis->stride + (axis->kernel - 1) * axis->dilation;
        if (axis->pad_before != 0 || last >= axis->input || axis->stride < axis->kernel)
            return false;
        int64_t stride = input.tensor.strides[2 + i];
        input.tensor.dims[2 + i] = axis->output;
        input.tensor.strides[2 + i] *= axis->stride;
        operand_insert_axis(&input, rank + i, axis->kernel, stride * axis->dilation);
        operand_insert_axis(&output, rank + i, 1, 0);
    }
    if (count_from(&input.tensor, rank) < LARGE_WINDOW) return false;
    Label reducer = {""};
    cuda_spell(&reducer, "%s<%s>", pooling->kind == POOLING_MAX ? "Max" : "Mean", type_of(&input));
    cuda_bind_reduction(binder, reducer.text, &input, ((1u << spatial) - 1) << rank, &output);
    return true;
}

// The strides that number the input's elements, for the indices of maxima.
static void number_elements(const Pooling *pooling, Tensor input, int64_t *strides) {
    int order[MAX_RANK], rank = input.rank;
    for (int i = 0; i < rank; i++) order[i] = i >= 2 && pooling->column_major ? rank + 1 - i : i;
    tensor_set_order(&input, order);
    for (int i = 0; i < rank; i++) strides[i] = input.strides[i];
}

static Status bind_pool(const BindCall *call, Error *error) {
    static const DeviceCode code = {"window.cuh", "pool", .checks = false},
                            quick = {"window.cuh", "largest_pixels", .checks = false};
    static const char *const kinds[] = {
        [POOLING_MAX] = "MAXIMUM", [POOLING_AVERAGE] = "AVERAGE", [POOLING_LP] = "NORM"};
    const Pooling *pooling = call->attributes;
    Binder *binder = call->binder;
    const Operand *input = &call->inputs[0], *output = cuda_allocate_like(call, 0, &input->tensor);
    Operand indices =
        call->output_count > 1 ? *cuda_allocate_like(call, 1, &input->tensor) : (Operand){0};
    WindowAxis axes[MAX_SPATIAL];
    window_resolve(&pooling->window, &input->tensor, NULL, axes);
    WindowArguments plan;
    TRY(cuda_window_arguments(axes, &output->tensor, &plan, error));
    if (!is_present(&indices) && bind_as_reduction(binder, pooling, axes, *input, *output))
        return SARD_OK;
    plan.power = pooling->power;
    plan.count_include_pad = pooling->count_include_pad;
    plan.lowest = element_infos[output->tensor.type].lowest;
    number_elements(pooling, input->tensor, plan.weights.strides);

    int rank = input->tensor.rank;
    Geometry geometry =
        cuda_each(binder, plan.images * plan.pixels * divide_up(plan.channels, LANES));
    bool is_aligned = has_aligned_channels(*input) && has_aligned_channels(*output);
    bool is_quick = pooling->kind == POOLING_MAX && !is_present(&indices) && rank == 4 &&
                    is_aligned && type_is_16_bit(input->tensor.type) &&
                    output->tensor.type == input->tensor.type && has_plain_windows(&axes[0]) &&
                    has_plain_windows(&axes[1]);
    if (is_quick) geometry.resident = 3;
    WindowArguments *arguments =
        is_quick ? CUDA_LAUNCH(binder, &quick, geometry, WindowArguments, "%s", type_of(input))
                 : CUDA_LAUNCH(binder, &code, geometry, WindowArguments, "%s, %s, %s, %d, %s",
                               is_present(&indices) ? "MAXIMUM_WITH_INDICES" : kinds[pooling->kind],
                               type_of(input), type_of(output), rank - 2, truth(is_aligned));
    *arguments = plan;
    cuda_link_strided(binder, &arguments->input, input);
    cuda_link_strided(binder, &arguments->output, output);
    cuda_link_strided(binder, &arguments->indices, &indices);
    return SARD_OK;
}

static bool has_result(const Node *node) { return node->outputs[0] != NULL; }

// ---- Resize ----

typedef struct {
    Operand indices, weights;
    int64_t count;
} Taps;

static Taps make_taps(Binder *binder, const Resize *resize, const ResizeAxis *axis,
                      ElementType weight_type) {
    int64_t count = resize_tap_count(resize, axis), dims[] = {axis->output, count};
    size_t size = memory_size((size_t)axis->output, (size_t)count);
    int64_t *indices = ARENA_ARRAY(binder_arena(binder), int64_t, size);
    double *weights = ARENA_ARRAY(binder_arena(binder), double, size);
    for (int64_t i = 0; i < axis->output; i++)
        if (!resize_taps(resize, axis, i, indices + i * count, weights + i * count))
            indices[i * count] = -1;
    Tensor index_table = tensor_dense(SARD_INT64, 2, dims, indices),
           weight_table = tensor_dense(weight_type, 2, dims, NULL);
    Taps taps = {.indices = binder_known(binder, &index_table), .count = count};
    if (resize->mode == INTERPOLATE_NEAREST) return taps;
    weight_table.data = arena_reserve(binder_arena(binder), size, element_size(weight_type));
    elements_convert(SARD_FLOAT64, weights, weight_type, weight_table.data, size);
    taps.weights = binder_known(binder, &weight_table);
    return taps;
}

static void bind_resampling(Binder *binder, const Resize *resize, const Taps *taps, int axis,
                            Operand input, Operand output) {
    static const DeviceCode code = {"window.cuh", "resample", .checks = false};
    int order[MAX_RANK], place = 0;
    tensor_get_order(&output.tensor, order);
    tensor_permute(&input.tensor, order);
    tensor_permute(&output.tensor, order);
    while (order[place] != axis) place++;
    Mapping mapping = mapping_for(&output.tensor, place < output.tensor.rank - 1);
    ResampleArguments *arguments = CUDA_LAUNCH(
        binder, &code, cuda_each(binder, mapping.extent.count), ResampleArguments, "%s, %s, %s, %s",
        type_of(&input), type_of(&taps->weights), type_of(&output), truth(mapping.width));
    *arguments = (ResampleArguments){.mapping = mapping,
                                     .axis = place,
                                     .taps = (int)taps->count,
                                     .filler = resize->extrapolation_value};
    cuda_link_mapping(binder, &arguments->mapping, &input, &output);
    cuda_link(binder, &arguments->indices, &taps->indices);
    cuda_link(binder, &arguments->weights, &taps->weights);
}

// One pass for each axis that changes.
static Status bind_resize(const BindCall *call, Error *error) {
    (void)error;
    const Resize *resize = call->attributes;
    Binder *binder = call->binder;
    Tensor inputs[RESIZE_SIZES + 1];
    for (int i = 0; i <= RESIZE_SIZES; i++) inputs[i] = call->inputs[i].tensor;
    const Operand *output = cuda_allocate_like(call, 0, inputs);
    ResizeAxis axes[MAX_RANK];
    resize_resolve(resize, inputs, &output->tensor, axes);
    int order[MAX_RANK], last = output->tensor.rank - 1;
    tensor_get_order(inputs, order);
    while (last >= 0 && axes[last].unchanged) last--;

    ElementType wide = inputs->type == SARD_FLOAT64 ? SARD_FLOAT64 : SARD_FLOAT32;
    Operand source = call->inputs[RESIZE_INPUT];
    for (int i = 0; i <= last; i++) {
        if (axes[i].unchanged) continue;
        Tensor shape = source.tensor;
        shape.dims[i] = axes[i].output;
        Operand target =
            i == last
                ? *output
                : cuda_temporary(binder, resize->mode == INTERPOLATE_NEAREST ? shape.type : wide,
                                 &shape, order);
        Taps taps = make_taps(binder, resize, &axes[i], wide);
        bind_resampling(binder, resize, &taps, i, source, target);
        source = target;
    }
    if (last < 0) cuda_bind_copy(binder, &source, output);
    return SARD_OK;
}

static bool accepts_resize(const Node *node) {
    return ((const Resize *)node->attributes)->mode == INTERPOLATE_NEAREST ||
           type_in(node->outputs[0]->shape.type, TYPES_FLOAT);
}

const GpuOperator gpu_image_operators[] = {
    {BINDS(bind_pool), .name = "MaxPool", .accepts = has_result, .types = TYPES_KEEP_RANGE},
    {BINDS(bind_pool), .name = "AveragePool", .types = TYPES_KEEP_RANGE},
    {BINDS(bind_pool), .name = "LpPool", .types = TYPES_MIXED},
    {BINDS(bind_resize), .name = "Resize", .accepts = accepts_resize, .types = TYPES_KEEP_RANGE},
    {.name = NULL},
};
