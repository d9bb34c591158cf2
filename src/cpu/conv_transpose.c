// ConvTranspose in two steps. A matrix product gives what each input pixel adds through each tap,
// and then each output pixel sums what falls on it.
#include "cpu/gemm.h"
#include "cpu/packing.h"
#include "ops/convolution.h"

#include <inttypes.h>

// With one channel and one filter to a group, there is no matrix to multiply.
static bool is_depthwise(const Tensor *weights, int64_t groups) {
    return groups > 1 && weights->dims[0] == groups && weights->dims[1] == 1;
}

// ---- Packing ----

// For each group, panels whose columns run through the taps and then the filters.
static void fill_panels(const Filling *filling) {
    const Tensor *tensor = &filling->weight->constant->tensor;
    int64_t groups = ((const ConvTranspose *)filling->node->attributes)->group,
            taps = count_from(tensor, 2);
    int64_t channels = tensor->dims[0] / groups, filters = tensor->dims[1],
            columns = taps * filters;
    for (int64_t group = 0; group < groups; group++) {
        const char *first = (const char *)tensor->data + group * channels * columns * 4;
        float *panels = (float *)filling->target + group * round_up(columns, PANEL) * channels;
        for (int64_t tap = 0; tap < taps; tap++)
            pack_matrix(filling->cpu, &(Matrix){first + tap * 4, channels, filters, columns, taps},
                        NULL, panels, channels * PANEL, tap * filters);
    }
}

static Status prepare(Cpu *cpu, Graph *graph, Node *node, Error *error) {
    const Value *value = node->inputs[CONV_WEIGHTS];
    int64_t groups = ((const ConvTranspose *)node->attributes)->group;
    Tensor weights;
    // Weights of a wrong shape are left for binding to refuse.
    if (!value_is_constant(value) || !shape_to_tensor(&value->shape, &weights) ||
        weights.rank < 3 || weights.count == 0 || weights.dims[0] % groups != 0 ||
        is_depthwise(&weights, groups))
        return SARD_OK;
    Label name = {""};
    label_append(&name, PACKING_SPREAD "%" PRId64 " groups", groups);
    size_t size = panels_size(weights.dims[0] / groups, count_from(&weights, 1));
    Packing packing = {name.text, memory_size(size, (size_t)groups), fill_panels};
    return cpu_pack(cpu, graph, node, CONV_WEIGHTS, &packing, error);
}

// ---- Summing ----

enum { FEW_FILTERS = 6 };

// For each output position along one axis, the offsets of the terms that fall on it.
typedef struct {
    int64_t most; // The room that each position has.
    const int64_t *counts, *offsets;
} Arrivals;

typedef struct {
    const Kernels *kernels;
    const float *terms; // [image, pixel, group, tap, filter]
    const float *bias;
    const float *ones;
    Tensor output;
    int64_t groups, taps, image_stride, most_terms;
    Arrivals arrivals[MAX_SPATIAL];
} Sums;

static Arrivals find_arrivals(Arena *arena, const WindowAxis *axis, int64_t pixel_stride,
                              int64_t tap_stride) {
    int64_t *counts = ARENA_ARRAY(arena, int64_t, (size_t)axis->output);
    int64_t most = axis->dilation == 1 ? divide_up(axis->kernel, axis->stride) : axis->kernel;
    int64_t *offsets =
        arena_reserve(arena, memory_size((size_t)axis->output, (size_t)most), sizeof *offsets);
    for (int64_t i = 0; i < axis->input; i++)
        for (int64_t tap = 0; tap < axis->kernel; tap++) {
            int64_t at = i * axis->stride - axis->pad_before + tap * axis->dilation;
            if (at >= 0 && at < axis->output)
                offsets[at * most + counts[at]++] = i * pixel_stride + tap * tap_stride;
        }
    return (Arrivals){most, counts, offsets};
}

// Lists every combination of the arrivals along all axes but the last, and returns their number.
static int64_t list_row_terms(const Sums *sums, int64_t row, int64_t *offsets) {
    int64_t count = 1;
    offsets[0] = 0;
    for (int axis = sums->output.rank - 2; axis >= 2; row /= sums->output.dims[axis--]) {
        const Arrivals *arrivals = &sums->arrivals[axis - 2];
        int64_t position = row % sums->output.dims[axis];
        const int64_t *own = arrivals->offsets + position * arrivals->most;
        for (int64_t i = arrivals->counts[position] - 1; i >= 0; i--)
            for (int64_t j = 0; j < count; j++) offsets[i * count + j] = offsets[j] + own[i];
        count *= arrivals->counts[position];
    }
    for (int64_t i = 0; i < count; i++) offsets[i] += row * sums->image_stride;
    return count;
}

// Some pixels of one output row.
typedef struct {
    int64_t first, end;
    float *output;                // The row's start.
    int64_t *starts, start_count; // From list_row_terms, with room for a pixel's terms after them.
} Stretch;

// With too few filters to fill a vector, each is summed along the row.
static void sum_singly(const Sums *sums, Stretch stretch) {
    const Arrivals across = sums->arrivals[sums->output.rank - 3];
    int64_t channels = sums->output.dims[1], filters = channels / sums->groups;
    for (int64_t channel = 0; channel < channels; channel++) {
        const float *terms =
            sums->terms + channel / filters * sums->taps * filters + channel % filters;
        float bias = sums->bias ? sums->bias[channel] : 0;
        for (int64_t x = stretch.first; x < stretch.end; x++) {
            float sum = bias;
            for (int64_t i = 0; i < across.counts[x]; i++)
                for (int64_t j = 0; j < stretch.start_count; j++)
                    sum += terms[stretch.starts[j] + across.offsets[x * across.most + i]];
            stretch.output[x * channels + channel] = sum;
        }
    }
}

static void sum_in_vectors(const Sums *sums, Stretch stretch) {
    const Arrivals across = sums->arrivals[sums->output.rank - 3];
    int64_t channels = sums->output.dims[1], filters = channels / sums->groups;
    int64_t *offsets = stretch.starts + stretch.start_count;
    for (int64_t x = stretch.first; x < stretch.end; x++) {
        float *output = stretch.output + x * channels;
        Blend blend = {.offsets = offsets, .weights = sums->ones, .rows = 1, .width = filters};
        for (int64_t i = 0; i < across.counts[x]; i++)
            for (int64_t j = 0; j < stretch.start_count; j++)
                offsets[blend.taps++] = stretch.starts[j] + across.offsets[x * across.most + i];
        for (int64_t group = 0; group < sums->groups; group++) {
            blend.input = sums->terms + group * sums->taps * filters;
            blend.output = output + group * filters;
            sums->kernels->blend->rows(&blend);
        }
        if (sums->bias)
            map_pair(sums->kernels->map, FUNCTION_ADD, output, sums->bias, output, channels);
    }
}

static void sum_pixels(const void *arguments, Share share) {
    const Sums *sums = arguments;
    int64_t channels = sums->output.dims[1], width = sums->output.dims[sums->output.rank - 1];
    for (int64_t row = share.first / width; row * width < share.end; row++) {
        Stretch stretch = {.first = maximum(share.first - row * width, 0),
                           .end = minimum(share.end - row * width, width),
                           .output = (float *)sums->output.data + row * width * channels,
                           .starts = (int64_t *)share.scratch};
        stretch.start_count = list_row_terms(sums, row, stretch.starts);
        if (channels / sums->groups < FEW_FILTERS) sum_singly(sums, stretch);
        else sum_in_vectors(sums, stretch);
    }
}

static Status run_sums(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Sums *sums = arguments;
    int64_t channels = sums->output.dims[1];
    cpu_parallel(context, sums->output.count / channels,
                 (4 * sums->groups + channels / 4) * sums->most_terms, sum_pixels, sums);
    return SARD_OK;
}

static void bind_sums(const BindCall *call, const Operand *terms, int64_t groups) {
    const ConvTranspose *conv = call->attributes;
    Binder *binder = call->binder;
    const Tensor *input = &call->inputs[CONV_INPUT].tensor,
                 *weights = &call->inputs[CONV_WEIGHTS].tensor;
    Operand bias = binder_arrange(binder, &call->inputs[CONV_BIAS], NULL),
            *output = &call->outputs[0];
    binder_allocate(binder, output, order_channels_last(input->rank).axes);
    WindowAxis axes[MAX_SPATIAL];
    conv_transpose_resolve(conv, input, weights, axes);

    Sums *sums = BINDER_STEP(binder, "sum of taps", run_sums, Sums);
    *sums = (Sums){.kernels = cpu_of(call)->kernels,
                   .output = output->tensor,
                   .groups = groups,
                   .taps = count_from(weights, 2),
                   .image_stride = terms->tensor.count / input->dims[0],
                   .most_terms = 1};
    for (int i = 0; i < input->rank - 2; i++) {
        sums->arrivals[i] =
            find_arrivals(binder_arena(binder), &axes[i],
                          count_from(input, 3 + i) * count_from(&terms->tensor, 1),
                          count_from(weights, 3 + i) * (output->tensor.dims[1] / groups));
        sums->most_terms *= sums->arrivals[i].most;
    }
    float *ones = arena_reserve(binder_arena(binder), (size_t)sums->most_terms, sizeof *ones);
    sums->kernels->map->fill(1, ones, sums->most_terms);
    sums->ones = ones;
    binder_need_scratch(binder, 2 * (size_t)sums->most_terms * sizeof(int64_t));
    binder_link(binder, (void *)&sums->terms, terms);
    binder_link(binder, (void *)&sums->bias, &bias);
    binder_link(binder, (void *)&sums->output.data, output);
}

// ---- Binding ----

// Gives the terms as [pixel, tap, channel], as if all the channels were one group.
static Operand bind_depthwise_terms(const BindCall *call, const Order *order) {
    Binder *binder = call->binder;
    Operand factors[] = {binder_arrange(binder, &call->inputs[CONV_INPUT], order->axes),
                         binder_arrange(binder, &call->inputs[CONV_WEIGHTS], NULL)};
    Tensor *input = &factors[0].tensor, *weights = &factors[1].tensor;
    int64_t channels = input->dims[1], pixels = input->count / channels,
            taps = weights->count / channels;
    *input = tensor_dense(SARD_FLOAT32, 3, (int64_t[]){pixels, 1, channels}, NULL);
    *weights = tensor_dense(SARD_FLOAT32, 2, (int64_t[]){taps, channels}, NULL);
    tensor_set_order(weights, (int[]){1, 0});
    factors[1] = binder_arrange(binder, &factors[1], NULL);
    Operand terms = binder_temporary(binder, SARD_FLOAT32, 3, (int64_t[]){pixels, taps, channels});
    if (pixels == 0) return terms;
    Instruction product = {{.function = FUNCTION_MUL}, SARD_FLOAT32, {0, 1}};
    cpu_bind_pointwise(binder, &product, 1, factors, 2, &terms);
    return binder_arrange(binder, &terms, NULL);
}

// The bias, which may be absent, has an element for each of one group's columns.
static Operand bind_terms(const BindCall *call, const Order *order, int64_t groups,
                          const Operand *bias) {
    Binder *binder = call->binder;
    Operand input = call->inputs[CONV_INPUT], weights = call->inputs[CONV_WEIGHTS];
    bool packed = call->node->inputs[CONV_WEIGHTS]->packing != NULL;
    int64_t columns = count_from(&weights.tensor, 1);
    Gemm gemm = {.batches = groups,
                 .rows = input.tensor.count / input.tensor.dims[1],
                 .columns = columns,
                 .segments = 1,
                 .depth = input.tensor.dims[1] / groups,
                 .packed = packed,
                 .right_row_stride = columns,
                 .right_column_stride = 1,
                 .output_stride = groups * columns,
                 .epilogue = {.alpha = 1},
                 .output_batch_stride = columns};
    Operand terms =
        binder_temporary(binder, SARD_FLOAT32, 2, (int64_t[]){gemm.rows, gemm.output_stride});
    if (gemm.rows == 0) return terms;
    gemm.left_batches = gemm_batch_starts(binder, groups, gemm.depth);
    gemm.right_batches =
        gemm_batch_starts(binder, groups, gemm.depth * round_up(columns, packed ? PANEL : 1));
    input = arrange_rows(binder, &input, order, 1, &gemm.left_stride);
    if (!packed) weights = binder_arrange(binder, &weights, order->axes);
    Gemm *step = gemm_bind(call, &gemm, &input, &weights);
    binder_link(binder, (void *)&step->epilogue.bias, bias);
    binder_link(binder, (void *)&step->output, &terms);
    return terms;
}

// Whether exactly one term falls on each output.
static bool windows_tile(const BindCall *call) {
    const ConvTranspose *conv = call->attributes;
    const Tensor *input = &call->inputs[CONV_INPUT].tensor;
    WindowAxis axes[MAX_SPATIAL];
    conv_transpose_resolve(conv, input, &call->inputs[CONV_WEIGHTS].tensor, axes);
    for (int i = 0; i < input->rank - 2; i++)
        if (axes[i].kernel != axes[i].stride || axes[i].dilation != 1 || axes[i].pad_before != 0 ||
            axes[i].output != axes[i].input * axes[i].stride)
            return false;
    return conv->group == 1 && 2 * (input->rank - 1) <= MAX_RANK;
}

// The product then adds the bias, and its terms are the output in another order.
static void bind_tiles(const BindCall *call, const Order *order) {
    const Tensor *input = &call->inputs[CONV_INPUT].tensor,
                 *weights = &call->inputs[CONV_WEIGHTS].tensor;
    Operand bias = call->inputs[CONV_BIAS], *output = &call->outputs[0];
    if (tensor_is_present(&bias.tensor))
        tensor_broadcast(&bias.tensor, 2, (int64_t[]){count_from(weights, 2), weights->dims[1]});
    bias = binder_arrange(call->binder, &bias, NULL);
    Operand terms = bind_terms(call, order, 1, &bias);

    // As [image, filter, y, tap down, x, tap across...]
    int spatial = input->rank - 2, rank = 2 + 2 * spatial, axes[MAX_RANK] = {0};
    int64_t dims[MAX_RANK] = {input->dims[0], weights->dims[1]};
    axes[rank - 1] = 1;
    for (int i = 0; i < spatial; i++) {
        dims[axes[1 + i] = 2 + 2 * i] = input->dims[2 + i];
        dims[axes[1 + spatial + i] = 3 + 2 * i] = weights->dims[2 + i];
    }
    terms.tensor = tensor_dense(SARD_FLOAT32, rank, dims, NULL);
    tensor_set_order(&terms.tensor, axes);
    Operand arranged = binder_arrange(call->binder, &terms, order_channels_last(rank).axes);
    tensor_reshape(&arranged.tensor, output->tensor.rank, output->tensor.dims);
    *output = arranged;
}

static Status bind(const BindCall *call, Error *error) {
    const Tensor *weights = &call->inputs[CONV_WEIGHTS].tensor;
    if (weights->count == 0) return binder_use_reference(call, error);
    int64_t groups = ((const ConvTranspose *)call->attributes)->group;
    Order order = order_channels_last(weights->rank);
    if (windows_tile(call)) {
        bind_tiles(call, &order);
        return SARD_OK;
    }
    bool depthwise = is_depthwise(weights, groups);
    Operand terms = depthwise ? bind_depthwise_terms(call, &order)
                              : bind_terms(call, &order, groups, &(Operand){0});
    bind_sums(call, &terms, depthwise ? 1 : groups);
    return SARD_OK;
}

const CpuOperator cpu_conv_transpose[] = {{"ConvTranspose", cpu_accepts_floats, prepare, {bind}},
                                          {0}};
