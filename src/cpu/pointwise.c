// Element-wise operators, alone or in chains, as one pass over blocks that stay in the first-level
// cache. Everything is a float inside, and a bool is zero or one.
#include "cpu/backend.h"

enum { BLOCK = 512, MAX_REGISTERS = MAX_POINTWISE_INPUTS + MAX_POINTWISE_INSTRUCTIONS };

typedef struct {
    MapKernel kernel;
    Formula formula;
    int operands[3];
} Operation;

typedef struct {
    const MapKernels *kernels;
    Tensor *tensors; // The output and then the inputs, broadcast and coalesced.
    int input_count;
    Operation *operations;
    int count;
} Chain;

// ---- Choosing ----

static bool is_native(ElementType type) { return type == SARD_FLOAT32 || type == SARD_BOOL; }

static bool can_run(const Instruction *instruction, Value *const *inputs, int input_count) {
    Function function = instruction->formula.function;
    for (int i = 0; i < function_arity(function); i++) {
        int operand = instruction->operands[i];
        ElementType type = operand < input_count ? inputs[operand]->shape.type : SARD_FLOAT32;
        // Loading converts to float, which is all that a cast from such a type does.
        bool converts = function == FUNCTION_CAST && element_infos[type].wide &&
                        (type != SARD_FLOAT64 || instruction->type == SARD_FLOAT32);
        if (!is_native(type) && !converts) return false;
    }
    return is_native(instruction->type) && function != FUNCTION_MOD && function != FUNCTION_FMOD;
}

// A lone operator is a chain of one, which is written to `single`.
static Pointwise chain_of(const Node *node, Instruction *single) {
    const Formula *formula = node_formula(node);
    if (!formula)
        return node_is(node, "Pointwise") ? *(const Pointwise *)node->attributes : (Pointwise){0};
    *single = (Instruction){*formula, node->outputs[0]->shape.type, {0, 1, 2}};
    return (Pointwise){.instructions = single, .count = 1};
}

static bool accepts(const Node *node) {
    Instruction single;
    Pointwise chain = chain_of(node, &single);
    for (int i = 0; i < chain.count; i++)
        if (!can_run(&chain.instructions[i], node->inputs, node->input_count)) return false;
    return chain.count > 0;
}

// ---- Running ----

// For the functions of one operand that have no vector form.
static void map_by_reference(const Formula *formula, const float *const *operands, float *output,
                             int64_t count) {
    double numbers[BLOCK];
    elements_convert(SARD_FLOAT32, operands[0], SARD_FLOAT64, numbers, (size_t)count);
    formula_apply(formula, numbers, (size_t)count);
    elements_convert(SARD_FLOAT64, numbers, SARD_FLOAT32, output, (size_t)count);
}

static void load_run(const Chain *chain, const Tensor *input, int64_t offset, int64_t count,
                     float *block) {
    int64_t stride = input->strides[input->rank - 1], size = (int64_t)element_size(input->type);
    const char *source = (const char *)input->data + offset * size;
    if (stride == 0) {
        float value = input->type == SARD_FLOAT32 ? *(const float *)source
                                                  : (float)element_number(input->type, source, 0);
        chain->kernels->fill(value, block, count);
    } else if (input->type == SARD_FLOAT32) {
        elements_copy(source, stride, block, 1, count, sizeof(float));
    } else if (input->type == SARD_BOOL) {
        for (int64_t i = 0; i < count; i++) block[i] = source[i * stride] ? 1 : 0;
    } else {
        uint64_t dense[BLOCK];
        elements_copy(source, stride, dense, 1, count, (size_t)size);
        elements_convert(input->type, dense, SARD_FLOAT32, block, (size_t)count);
    }
}

// The input's floats for a stretch of the output: where they lie, or else gathered into the block.
static const float *load(const Chain *chain, const Tensor *input, int64_t position, int64_t count,
                         float *block) {
    int last = input->rank - 1;
    int64_t length = input->dims[last], column = last ? position % length : position;
    int64_t offset = last ? tensor_offset(input, position) : position * input->strides[0];
    bool in_one_row = column + count <= length;
    if (input->type == SARD_FLOAT32 && input->strides[last] == 1 &&
        (in_one_row || tensor_is_dense(input)))
        return (const float *)input->data + offset;

    int64_t row = in_one_row ? 0 : position / length % input->dims[last - 1];
    for (int64_t done = 0;;) {
        int64_t run = minimum(length - column, count - done);
        load_run(chain, input, offset, run, block + done);
        if ((done += run) == count) return block;
        offset += input->strides[last - 1] - column * input->strides[last];
        column = 0;
        if (++row < input->dims[last - 1]) continue;
        offset = tensor_offset(input, position + done);
        row = 0;
    }
}

static bool is_uniform(const Tensor *input) {
    for (int i = 0; i < input->rank; i++)
        if (input->strides[i] != 0 && input->dims[i] > 1) return false;
    return true;
}

static void compute_block(const Chain *chain, const float **registers, float *blocks,
                          int64_t position, int64_t count) {
    const Tensor *output = &chain->tensors[0];
    float *result = NULL;
    for (int i = 0; i < chain->count; i++) {
        const Operation *operation = &chain->operations[i];
        const int *from = operation->operands;
        bool direct = i == chain->count - 1 && output->type == SARD_FLOAT32;
        result = direct ? (float *)output->data + position
                        : blocks + (ptrdiff_t)(chain->input_count + i) * BLOCK;
        const float *operands[] = {registers[from[0]], registers[from[1]], registers[from[2]]};
        operation->kernel(&operation->formula, operands, result, count);
        registers[chain->input_count + i] = result;
    }
    if (output->type != SARD_BOOL || !result) return;
    uint8_t *flags = (uint8_t *)output->data + position;
    for (int64_t i = 0; i < count; i++) flags[i] = result[i] != 0;
}

static void run_share(const void *arguments, Share share) {
    const Chain *chain = arguments;
    const Tensor *inputs = chain->tensors + 1;
    float *blocks = (float *)share.scratch;
    const float *registers[MAX_REGISTERS] = {0};
    bool uniform[MAX_POINTWISE_INPUTS];
    for (int i = 0; i < chain->input_count; i++) {
        registers[i] = blocks + (ptrdiff_t)i * BLOCK;
        uniform[i] = is_uniform(&inputs[i]);
        if (uniform[i])
            chain->kernels->fill((float)element_number(inputs[i].type, inputs[i].data, 0),
                                 blocks + (ptrdiff_t)i * BLOCK,
                                 minimum(share.end - share.first, BLOCK));
    }
    // Long rows are taken one at a time, so that what is broadcast over them need not be gathered.
    int64_t length = chain->tensors[0].dims[chain->tensors[0].rank - 1];
    for (int64_t position = share.first, count; position < share.end; position += count) {
        count = minimum(share.end - position, BLOCK);
        if (length >= BLOCK / 2) count = minimum(count, length - position % length);
        for (int i = 0; i < chain->input_count; i++)
            if (!uniform[i])
                registers[i] =
                    load(chain, &inputs[i], position, count, blocks + (ptrdiff_t)i * BLOCK);
        compute_block(chain, registers, blocks, position, count);
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Chain *chain = arguments;
    cpu_parallel(context, chain->tensors[0].count, chain->count, run_share, chain);
    return SARD_OK;
}

// ---- Binding ----

static Operation operation_of(const MapKernels *kernels, const Instruction *instruction) {
    Operation operation = {.formula = instruction->formula};
    Function function = instruction->formula.function;
    for (int i = 0; i < function_arity(function); i++)
        operation.operands[i] = instruction->operands[i];
    if (function == FUNCTION_CAST && instruction->type == SARD_BOOL) {
        function = FUNCTION_OR; // With itself.
        operation.operands[1] = operation.operands[0];
    } else if (function == FUNCTION_CAST) {
        function = FUNCTION_IDENTITY;
    }
    operation.kernel =
        kernels->functions[function] ? kernels->functions[function] : map_by_reference;
    return operation;
}

// How many different elements a broadcast tensor has.
static int64_t distinct_count(const Tensor *tensor) {
    int64_t count = 1;
    for (int i = 0; i < tensor->rank; i++) count *= tensor->strides[i] ? tensor->dims[i] : 1;
    return count;
}

void cpu_bind_pointwise(Binder *binder, const Instruction *instructions, int count,
                        const Operand *inputs, int input_count, Operand *output) {
    Chain *chain = BINDER_STEP(binder, "pointwise", run, Chain);
    Arena *arena = binder_arena(binder);
    *chain = (Chain){.kernels = ((const Cpu *)binder_backend(binder))->kernels->map,
                     .tensors = arena_reserve(arena, (size_t)input_count + 1, sizeof(Tensor)),
                     .input_count = input_count,
                     .operations = arena_reserve(arena, (size_t)count, sizeof(Operation)),
                     .count = count};
    for (int i = 0; i < count; i++)
        chain->operations[i] = operation_of(chain->kernels, &instructions[i]);

    // The output follows the layout of the largest input.
    const Tensor *leader = &chain->tensors[1];
    for (int i = 0; i < input_count; i++) {
        Tensor *tensor = &chain->tensors[1 + i];
        *tensor = inputs[i].tensor;
        tensor_broadcast(tensor, output->tensor.rank, output->tensor.dims);
        if (distinct_count(tensor) > distinct_count(leader)) leader = tensor;
    }
    binder_allocate(binder, output, order_with_last(leader, 0).axes);
    chain->tensors[0] = output->tensor;
    tensors_coalesce(chain->tensors, input_count + 1);
    binder_link(binder, (void *)&chain->tensors[0].data, output);
    for (int i = 0; i < input_count; i++)
        binder_link(binder, (void *)&chain->tensors[1 + i].data, &inputs[i]);
    binder_need_scratch(binder, (size_t)(input_count + count) * BLOCK * sizeof(float));
    binder_count_operations(binder, (double)output->tensor.count * count);
}

static Status bind(const BindCall *call, Error *error) {
    (void)error;
    Instruction single;
    Pointwise chain = chain_of(call->node, &single);
    cpu_bind_pointwise(call->binder, chain.instructions, chain.count, call->inputs,
                       call->input_count, &call->outputs[0]);
    return SARD_OK;
}

const CpuOperator cpu_pointwise[] = {{"*", accepts, NULL, {bind}}, {0}};
