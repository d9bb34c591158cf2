// Quantising to bytes and dequantising from them, and arithmetic between the two. Each keeps the
// order that its input has in memory.
#include "cpu/quantized.h"

// Floats between the stages stay in the first-level cache.
enum { BLOCK = 1024 };

// Either side holds floats or bytes.
typedef struct {
    void *data;
    bool is_float;
    LinkedQuantization quantization;
} Side;

typedef struct {
    const Kernels *kernels;
    Side inputs[2], output;
    const Requantize *arithmetic; // Or NULL.
    int64_t count;
    int64_t run, scales; // Each run of so many elements takes the next of so many scales.
} Conversion;

static Quantization quantization_at(const Side *side, int64_t index) {
    LinkedQuantization linked = side->quantization;
    linked.scale += index;
    if (linked.zero) linked.zero += index;
    return quantization_read(&linked);
}

static void compute(const Conversion *step, float (*floats)[BLOCK], int64_t count) {
    const MapKernel *functions = step->kernels->map->functions;
    const Formula stages[] = {{.function = step->arithmetic->function},
                              step->arithmetic->activation};
    for (size_t i = 0; i < COUNT_OF(stages); i++)
        if (stages[i].function != FUNCTION_IDENTITY)
            functions[stages[i].function](&stages[i], (const float *[]){floats[0], floats[1]},
                                          floats[0], count);
}

static void convert_blocks(const void *arguments, Share share) {
    const Conversion *step = arguments;
    const QuantizeKernels *kernels = step->kernels->quantize;
    _Alignas(CACHE_LINE) float buffers[2][BLOCK];
    int64_t end = minimum(share.end * BLOCK, step->count);
    for (int64_t first = share.first * BLOCK, count; first < end; first += count) {
        int64_t scale = first / step->run % step->scales;
        count = minimum(minimum(end - first, BLOCK), step->run - first % step->run);
        float *floats = buffers[0];
        if (step->inputs[0].is_float) floats = (float *)step->inputs[0].data + first;
        if (step->output.is_float) floats = (float *)step->output.data + first;
        for (int i = 0; i < 2; i++)
            if (step->inputs[i].data && !step->inputs[i].is_float)
                kernels->dequantize((const uint8_t *)step->inputs[i].data + first,
                                    quantization_at(&step->inputs[i], scale),
                                    i ? buffers[1] : floats, count);
        if (step->arithmetic) compute(step, buffers, count);
        if (!step->output.is_float)
            kernels->quantize(floats, quantization_at(&step->output, scale),
                              (uint8_t *)step->output.data + first, count);
    }
}

static void add_blocks(const void *arguments, Share share) {
    const Conversion *step = arguments;
    const Side *sides[] = {&step->inputs[0], &step->inputs[1], &step->output};
    int64_t first = share.first * BLOCK;
    Quantization quantizations[3];
    uint8_t *bytes[3];
    for (int i = 0; i < 3; i++) {
        quantizations[i] = quantization_read(&sides[i]->quantization);
        bytes[i] = (uint8_t *)sides[i]->data + first;
    }
    step->kernels->quantize->add(bytes[0], bytes[1], quantizations, &step->arithmetic->activation,
                                 bytes[2], minimum(share.end * BLOCK, step->count) - first);
}

// A residual connection, which is common enough for a kernel of its own.
static bool is_clamped_sum(const Conversion *step) {
    if (!step->arithmetic || step->arithmetic->function != FUNCTION_ADD) return false;
    Function activation = step->arithmetic->activation.function;
    return scale_is_tame(*step->output.quantization.scale) &&
           (activation == FUNCTION_IDENTITY || activation == FUNCTION_RELU ||
            activation == FUNCTION_CLAMP);
}

static Status run_conversion(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Conversion *step = arguments;
    cpu_parallel(context, divide_up(step->count, BLOCK), BLOCK,
                 is_clamped_sum(step) ? add_blocks : convert_blocks, step);
    return SARD_OK;
}

// Gives the first output the order of the first input that is as large, and the inputs that order.
static void arrange_alike(const BindCall *call, Operand *inputs, int count) {
    const Tensor *result = &call->outputs[0].tensor;
    Operand *leader = &inputs[count > 1 && inputs[0].tensor.count < result->count];
    for (int i = 0; i < count; i++) {
        inputs[i].tensor.data = NULL;
        tensor_broadcast(&inputs[i].tensor, result->rank, result->dims);
    }
    Order order = order_with_last(&leader->tensor, 0);
    for (int i = 0; i < count; i++)
        inputs[i] = binder_arrange(call->binder, &inputs[i], order.axes);
    binder_allocate(call->binder, &call->outputs[0], order.axes);
}

// `scale` is followed by the zero point.
static void link_side(Binder *binder, Side *side, const Operand *operand, const Operand *scale) {
    side->is_float = operand->tensor.type == SARD_FLOAT32;
    binder_link(binder, (void *)&side->data, operand);
    if (!side->is_float)
        quantization_link(binder, &side->quantization, scale, operand->tensor.type);
}

static Conversion *add_conversion(const BindCall *call, const char *name,
                                  const Operand *output_scale) {
    Conversion *step = BINDER_STEP(call->binder, name, run_conversion, Conversion);
    int64_t count = call->outputs[0].tensor.count;
    *step =
        (Conversion){.kernels = cpu_of(call)->kernels, .count = count, .run = count, .scales = 1};
    link_side(call->binder, &step->output, &call->outputs[0], output_scale);
    return step;
}

// ---- QuantizeLinear and DequantizeLinear ----

static bool accepts_linear(const Node *node) {
    ElementType precision = ((const Quantize *)node->attributes)->precision;
    const Value *scale = node->inputs[QUANTIZE_SCALE];
    TypeSet types = TYPE_BIT(node->inputs[0]->shape.type) | TYPE_BIT(node->outputs[0]->shape.type);
    return (types & TYPES_BYTE) && (types & TYPE_BIT(SARD_FLOAT32)) &&
           scale->shape.type == SARD_FLOAT32 && (!precision || precision == SARD_FLOAT32);
}

static Status bind_linear(const BindCall *call, Error *error) {
    enum { LEAST_RUN = 64 };
    const Quantize *quantize = call->attributes;
    Operand input = call->inputs[QUANTIZE_INPUT];
    Tensor dense = input.tensor;
    tensor_set_order(&dense, order_with_last(&dense, 0).axes);
    int64_t scales = call->inputs[QUANTIZE_SCALE].tensor.count, run = dense.count;
    if (scales > 1)
        run = dense.strides[dense.rank == 1 ? 0 : axis_wrap(quantize->axis, dense.rank)];
    if (scales > 1 && (quantize->block_size || run < LEAST_RUN))
        return quantized_chain_bind(call, error);

    Operand scale[2];
    for (int i = 0; i < 2; i++)
        scale[i] = binder_arrange(call->binder, &call->inputs[QUANTIZE_SCALE + i], NULL);
    arrange_alike(call, &input, 1);
    Conversion *step =
        add_conversion(call, input.tensor.type == SARD_FLOAT32 ? "quantize" : "dequantize", scale);
    step->run = run;
    step->scales = scales;
    link_side(call->binder, &step->inputs[0], &input, scale);
    return SARD_OK;
}

// ---- Requantize ----

static bool accepts_arithmetic(const Node *node) {
    return activation_is_common(&((const Requantize *)node->attributes)->activation);
}

static Status bind_arithmetic(const BindCall *call, Error *error) {
    (void)error;
    Operand inputs[] = {call->inputs[REQUANTIZE_FIRST], call->inputs[REQUANTIZE_SECOND]};
    int count = 1 + tensor_is_present(&inputs[1].tensor);
    arrange_alike(call, inputs, count);
    Conversion *step = add_conversion(call, "requantize", &call->inputs[REQUANTIZE_OUTPUT_SCALE]);
    step->arithmetic = call->attributes;
    for (int i = 0; i < count; i++)
        link_side(call->binder, &step->inputs[i], &inputs[i],
                  &call->inputs[(i ? REQUANTIZE_SECOND : REQUANTIZE_FIRST) + 1]);
    return SARD_OK;
}

// ---- LookUp ----

typedef struct {
    const QuantizeKernels *kernels;
    const uint8_t *input, *table;
    uint8_t *output;
    int64_t count;
} LookUp;

static void look_up_blocks(const void *arguments, Share share) {
    const LookUp *step = arguments;
    int64_t first = share.first * BLOCK, end = minimum(share.end * BLOCK, step->count);
    step->kernels->look_up(step->input + first, step->table, step->output + first, end - first);
}

static Status run_look_up(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    cpu_parallel(context, divide_up(((const LookUp *)arguments)->count, BLOCK), BLOCK,
                 look_up_blocks, arguments);
    return SARD_OK;
}

static Status bind_look_up(const BindCall *call, Error *error) {
    (void)error;
    Operand input = call->inputs[0], table = binder_arrange(call->binder, &call->inputs[1], NULL);
    arrange_alike(call, &input, 1);
    LookUp *step = BINDER_STEP(call->binder, "look up", run_look_up, LookUp);
    *step = (LookUp){.kernels = cpu_of(call)->kernels->quantize, .count = input.tensor.count};
    binder_link(call->binder, (void *)&step->input, &input);
    binder_link(call->binder, (void *)&step->table, &table);
    binder_link(call->binder, (void *)&step->output, &call->outputs[0]);
    return SARD_OK;
}

// ---- DynamicQuantizeLinear ----

enum { RANGE_PIECES = 64 };

typedef struct {
    const QuantizeKernels *kernels;
    const float *input;
    int64_t count;
    float *scale;
    uint8_t *zero;
} Ranging;

typedef struct {
    const Ranging *step;
    int64_t piece;
    float *lowest, *highest;
} RangeJob;

static void find_ranges(const void *arguments, Share share) {
    const RangeJob *job = arguments;
    int64_t first = share.first * job->piece,
            end = minimum(share.end * job->piece, job->step->count);
    job->step->kernels->widen_range(job->step->input + first, end - first,
                                    &job->lowest[share.first], &job->highest[share.first]);
}

static Status run_ranging(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Ranging *step = arguments;
    float ends[2][RANGE_PIECES] = {0}, lowest = 0, highest = 0;
    RangeJob job = {step, maximum(divide_up(step->count, RANGE_PIECES), BLOCK), ends[0], ends[1]};
    cpu_parallel(context, divide_up(step->count, job.piece), job.piece, find_ranges, &job);
    step->kernels->widen_range(ends[0], 2 * RANGE_PIECES, &lowest, &highest);
    dynamic_quantization(lowest, highest, step->scale, step->zero);
    return SARD_OK;
}

static Status bind_dynamic(const BindCall *call, Error *error) {
    if (call->inputs[0].tensor.count == 0) return binder_use_reference(call, error);
    Operand input = call->inputs[0];
    arrange_alike(call, &input, 1);
    for (int i = 1; i < 3; i++) binder_allocate(call->binder, &call->outputs[i], NULL);
    Ranging *ranging = BINDER_STEP(call->binder, "range", run_ranging, Ranging);
    *ranging = (Ranging){.kernels = cpu_of(call)->kernels->quantize, .count = input.tensor.count};
    binder_link(call->binder, (void *)&ranging->input, &input);
    binder_link(call->binder, (void *)&ranging->scale, &call->outputs[1]);
    binder_link(call->binder, (void *)&ranging->zero, &call->outputs[2]);
    link_side(call->binder, &add_conversion(call, "quantize", &call->outputs[1])->inputs[0], &input,
              NULL);
    return SARD_OK;
}

const CpuOperator cpu_quantized_elements[] = {
    {"QuantizeLinear", accepts_linear, NULL, {bind_linear}},
    {"DequantizeLinear", accepts_linear, NULL, {bind_linear}},
    {"Requantize", accepts_arithmetic, NULL, {bind_arithmetic}},
    {"LookUp", cpu_accepts_all, NULL, {bind_look_up}},
    {"DynamicQuantizeLinear", cpu_accepts_all, NULL, {bind_dynamic}},
    {0},
};
