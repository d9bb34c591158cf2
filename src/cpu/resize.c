// Resize, as one pass for each axis that changes, in whatever order the input lies.
#include "ops/resize.h"

#include "cpu/backend.h"

// A pass sees its input as [outer, input, width], and its output as [outer, output, width].
typedef struct {
    const BlendKernels *kernels;
    Blend whole; // One item of `outer`.
    int64_t outer, input;
} Pass;

static void blend_share(const void *arguments, Share share) {
    const Pass *pass = arguments;
    for (int64_t index = share.first; index < share.end;) {
        Blend blend = pass->whole;
        int64_t outer = index / blend.rows, row = index % blend.rows;
        blend.input += outer * pass->input * blend.width;
        blend.offsets += row * blend.taps;
        blend.weights += row * blend.taps;
        blend.output += index * blend.width;
        blend.rows = minimum(blend.rows - row, share.end - index);
        pass->kernels->rows(&blend);
        index += blend.rows;
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Pass *pass = arguments;
    int64_t cost = pass->whole.taps * divide_up(pass->whole.width, 4);
    cpu_parallel(context, pass->outer * pass->whole.rows, cost, blend_share, pass);
    return SARD_OK;
}

static void fill_taps(Arena *arena, const Resize *resize, const ResizeAxis *axis, Blend *blend) {
    size_t taps = (size_t)blend->taps, count = memory_size(taps, (size_t)axis->output);
    int64_t *offsets = arena_reserve(arena, count, sizeof *offsets);
    float *weights = arena_reserve(arena, count, sizeof *weights);
    double *exact = arena_reserve(arena, taps, sizeof *exact);
    blend->offsets = offsets;
    blend->weights = weights;
    for (int64_t position = 0; position < axis->output; position++) {
        resize_taps(resize, axis, position, offsets, exact);
        for (size_t tap = 0; tap < taps; tap++) {
            *offsets++ *= blend->width;
            *weights++ = (float)exact[tap];
        }
    }
}

static Operand bind_pass(const BindCall *call, const Operand *source, const Order *order, int which,
                         const ResizeAxis *axis) {
    Binder *binder = call->binder;
    Tensor resized = source->tensor;
    resized.dims[which] = axis->output;
    Operand target = binder_temporary(binder, SARD_FLOAT32, resized.rank, resized.dims);
    tensor_set_order(&target.tensor, order->axes);
    int64_t width = 1;
    for (int i = resized.rank - 1; order->axes[i] != which; i--)
        width *= resized.dims[order->axes[i]];

    Pass *pass = BINDER_STEP(binder, "resize", run, Pass);
    *pass = (Pass){.kernels = cpu_of(call)->kernels->blend,
                   .whole = {.rows = axis->output,
                             .taps = resize_tap_count(call->attributes, axis),
                             .width = width,
                             .output_stride = width},
                   .outer = target.tensor.count / (axis->output * width),
                   .input = axis->input};
    fill_taps(binder_arena(binder), call->attributes, axis, &pass->whole);
    binder_link(binder, (void *)&pass->whole.input, source);
    binder_link(binder, (void *)&pass->whole.output, &target);
    return target;
}

static void bind_rounding(Binder *binder, const Operand *floats, Operand *output) {
    const ElementInfo *info = &element_infos[output->tensor.type];
    const Instruction chain[] = {
        {{.function = FUNCTION_ROUND}, SARD_FLOAT32, {0}},
        {{FUNCTION_CLAMP, (float)info->lowest, (float)info->highest}, SARD_FLOAT32, {1}},
        {{.function = FUNCTION_CAST}, output->tensor.type, {2}}};
    cpu_bind_pointwise(binder, chain, COUNT_OF(chain), floats, 1, output);
}

static Status bind(const BindCall *call, Error *error) {
    (void)error;
    Tensor inputs[RESIZE_SIZES + 1];
    for (int i = 0; i <= RESIZE_SIZES; i++) inputs[i] = call->inputs[i].tensor;
    Operand *output = &call->outputs[0];
    int rank = output->tensor.rank;
    ResizeAxis axes[MAX_RANK];
    resize_resolve(call->attributes, inputs, &output->tensor, axes);

    // A result must be in plain order in the end, which is cheapest while it is small.
    bool is_plain = cpu_is_result(call->node->outputs[0]) && output->tensor.count > inputs[0].count;
    Order order = order_with_last(&inputs[RESIZE_INPUT], is_plain ? UINT32_MAX : 0);
    Operand current = cpu_bind_cast(call->binder, &call->inputs[RESIZE_INPUT], SARD_FLOAT32);
    current = binder_arrange(call->binder, &current, order.axes);
    // The inner axes have the narrow rows, so their passes come when the tensor is smallest.
    for (int i = 0; i < 2 * rank; i++) {
        bool growing = i >= rank;
        int which = order.axes[growing ? 2 * rank - 1 - i : i];
        if (!axes[which].unchanged && (axes[which].output > axes[which].input) == growing)
            current = bind_pass(call, &current, &order, which, &axes[which]);
    }
    if (output->tensor.type == SARD_FLOAT32) *output = current;
    else bind_rounding(call->binder, &current, output);
    return SARD_OK;
}

static bool accepts(const Node *node) {
    const Resize *resize = node->attributes;
    return type_fits_float(node->outputs[0]->shape.type) &&
           resize->coordinates != COORDINATES_TF_CROP_AND_RESIZE;
}

const CpuOperator cpu_resize[] = {{"Resize", accepts, NULL, {bind}}, {0}};
