// Element-wise operators, alone or in chains, as one pass over blocks that stay in the first-level
// cache. Inside, an integer is an int64, a double stays one, and everything else is a float, a bool
// being zero or one.
#include "cpu/backend.h"

enum { BLOCK = 512, MAX_REGISTERS = MAX_POINTWISE_INPUTS + MAX_POINTWISE_INSTRUCTIONS };

// The spare line keeps neighbouring blocks out of each other's cache sets.
typedef union {
    float floats[BLOCK];
    int64_t integers[BLOCK + CACHE_LINE / sizeof(int64_t)];
} Block;

typedef struct {
    MapKernel on_floats; // One of the two is set.
    WideKernel on_wide;
    Formula formula;
    int operands[3];
    ElementType type; // Of the result.
} Operation;

typedef struct {
    const Kernels *kernels;
    Tensor *tensors; // The output and then the inputs, broadcast and coalesced.
    int input_count;
    Operation *operations;
    int count;
} Chain;

// ---- Choosing ----

static bool is_native(ElementType type) { return type == SARD_FLOAT32 || type == SARD_BOOL; }

static bool is_integer(ElementType type) {
    return type_in(type, TYPES_INTEGER) && type != SARD_UINT64 && element_infos[type].bits >= 8;
}

// What a type is held as inside.
static ElementType inner_type(ElementType type) {
    return is_integer(type) ? SARD_INT64 : type == SARD_FLOAT64 ? type : SARD_FLOAT32;
}

// For the functions of one operand that have no vector form.
static void map_by_reference(const Formula *formula, const float *const *operands, float *output,
                             int64_t count) {
    double numbers[BLOCK];
    elements_convert(SARD_FLOAT32, operands[0], SARD_FLOAT64, numbers, (size_t)count);
    formula_apply(formula, numbers, (size_t)count);
    elements_convert(SARD_FLOAT64, numbers, SARD_FLOAT32, output, (size_t)count);
}

static void choose_cast(const Kernels *kernels, ElementType from, Operation *operation) {
    ElementType to = operation->type;
    const IntegerKernels *integers = kernels->integers;
    if (from == SARD_FLOAT64 || to == SARD_FLOAT64) {
        if (is_native(from)) operation->on_wide = kernels->doubles->from_float;
        if (to == SARD_FLOAT32) operation->on_wide = kernels->doubles->to_float;
    } else if (is_integer(from)) {
        operation->on_wide = is_integer(to)    ? integers->functions[FUNCTION_IDENTITY]
                             : to == SARD_BOOL ? integers->to_truth
                                               : integers->to_float;
    } else if (is_native(from) && is_integer(to)) {
        operation->on_wide = integers->from_float;
    } else if (is_native(from) || (to == SARD_FLOAT32 && element_infos[from].wide)) {
        // Loading has converted to float. Either of a number and itself is its truth.
        operation->on_floats =
            kernels->map->functions[to == SARD_BOOL ? FUNCTION_OR : FUNCTION_IDENTITY];
    }
}

// Has neither kernel if the instruction cannot run here. `types` are those of the registers.
static Operation operation_of(const Kernels *kernels, const Instruction *instruction,
                              const ElementType *types) {
    Operation operation = {.formula = instruction->formula, .type = instruction->type};
    Function function = instruction->formula.function;
    bool all_native = true, all_integers = true, all_doubles = true;
    for (int i = 0; i < 3; i++) {
        operation.operands[i] = instruction->operands[minimum(i, function_arity(function) - 1)];
        all_native &= is_native(types[operation.operands[i]]);
        all_doubles &= types[operation.operands[i]] == SARD_FLOAT64;
        all_integers &=
            is_integer(types[operation.operands[i]]) || (function == FUNCTION_WHERE && i == 0);
    }
    bool narrows = function == FUNCTION_CAST && all_native && type_is_half(operation.type);
    if (!is_native(operation.type) && !is_integer(operation.type) &&
        operation.type != SARD_FLOAT64 && !narrows)
        return operation;
    if (function == FUNCTION_CAST) choose_cast(kernels, types[operation.operands[0]], &operation);
    else if (all_doubles) operation.on_wide = kernels->doubles->functions[function];
    else if (all_integers) operation.on_wide = kernels->integers->functions[function];
    else if (all_native && kernels->map->functions[function])
        operation.on_floats = kernels->map->functions[function];
    else if (all_native && function_arity(function) == 1) operation.on_floats = map_by_reference;
    return operation;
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
    extern const Kernels kernels_portable; // Every instruction set has the same functions.
    Instruction single;
    Pointwise chain = chain_of(node, &single);
    if (chain.count == 0) return false;
    ElementType types[MAX_REGISTERS];
    for (int i = 0; i < node->input_count; i++) {
        types[i] = node->inputs[i]->shape.type;
        if (!element_infos[types[i]].wide) return false;
    }
    for (int i = 0; i < chain.count; i++) {
        Operation operation = operation_of(&kernels_portable, &chain.instructions[i], types);
        if (!operation.on_floats && !operation.on_wide) return false;
        types[node->input_count + i] = operation.type;
    }
    return true;
}

// ---- Running ----

static void convert(WideKernel kernel, const void *source, void *target, int64_t count) {
    kernel((const void *[]){source, source, source}, target, count);
}

// Brings some of an input's elements into their inner type.
static void load_run(const Chain *chain, ElementType type, const char *source, int64_t stride,
                     int64_t count, void *target) {
    size_t size = element_size(type);
    if (type == SARD_FLOAT32 && stride == 0) {
        chain->kernels->map->fill(*(const float *)source, target, count);
        return;
    }
    Block dense;
    bool is_inner = type == inner_type(type);
    if (stride != 1 || is_inner) {
        elements_copy(source, stride, is_inner ? target : &dense, 1, count, size);
        source = (const char *)&dense;
    }
    if (type == SARD_BOOL) convert(chain->kernels->integers->load_flags, source, target, count);
    else if (!is_inner && is_integer(type))
        element_infos[type].widen(source, target, (size_t)count);
    else if (type_is_half(type))
        chain->kernels->halves->convert(type, source, SARD_FLOAT32, target, count);
    else if (!is_inner) elements_convert(type, source, SARD_FLOAT32, target, (size_t)count);
}

// The input for a stretch of the output: where it lies, or else gathered into the block.
static const void *load(const Chain *chain, const Tensor *input, int64_t position, int64_t count,
                        Block *block) {
    int last = input->rank - 1;
    int64_t size = (int64_t)element_size(input->type),
            inner_size = (int64_t)element_size(inner_type(input->type));
    int64_t length = input->dims[last], column = last ? position % length : position;
    int64_t offset = last ? tensor_offset(input, position) : position * input->strides[0];
    bool in_one_row = column + count <= length;
    if (input->type == inner_type(input->type) && input->strides[last] == 1 &&
        (in_one_row || tensor_is_dense(input)))
        return (const char *)input->data + offset * size;

    int64_t row = in_one_row ? 0 : position / length % input->dims[last - 1];
    for (int64_t done = 0;;) {
        int64_t run = minimum(length - column, count - done);
        load_run(chain, input->type, (const char *)input->data + offset * size,
                 input->strides[last], run, (char *)block + done * inner_size);
        done += run;
        if (done == count) return block;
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

static void apply(const Operation *operation, const void *const *registers, void *result,
                  int64_t count) {
    const void *x = registers[operation->operands[0]], *y = registers[operation->operands[1]],
               *z = registers[operation->operands[2]];
    if (operation->on_floats)
        operation->on_floats(&operation->formula, (const float *[]){x, y, z}, result, count);
    else operation->on_wide((const void *[]){x, y, z}, result, count);
}

static void compute_block(const Chain *chain, const void **registers, Block *blocks,
                          int64_t position, int64_t count) {
    const Tensor *output = &chain->tensors[0];
    char *target = (char *)output->data + position * (int64_t)element_size(output->type);
    for (int i = 0, own = chain->input_count; i < chain->count; i++, own++) {
        const Operation *operation = &chain->operations[i];
        const ElementInfo *info = &element_infos[operation->type];
        bool last = i == chain->count - 1,
             is_inner = operation->type == inner_type(operation->type);
        void *result = last && is_inner ? (void *)target : &blocks[own];
        apply(operation, registers, result, count);
        registers[own] = result;
        if (operation->type == SARD_BOOL) {
            if (last) convert(chain->kernels->integers->store_flags, result, target, count);
        } else if (type_is_half(operation->type)) {
            Block narrow;
            chain->kernels->halves->convert(SARD_FLOAT32, result, operation->type,
                                            last ? (void *)target : &narrow, count);
            if (!last)
                chain->kernels->halves->convert(operation->type, &narrow, SARD_FLOAT32, result,
                                                count);
        } else if (!is_inner) { // A narrower integer wraps around after each operation.
            Block narrow;
            info->narrow(result, last ? (void *)target : &narrow, (size_t)count);
            if (!last) info->widen(&narrow, result, (size_t)count);
        }
    }
}

static void run_share(const void *arguments, Share share) {
    const Chain *chain = arguments;
    const Tensor *inputs = chain->tensors + 1;
    Block *blocks = (Block *)share.scratch;
    const void *registers[MAX_REGISTERS] = {0};
    bool uniform[MAX_POINTWISE_INPUTS];
    for (int i = 0; i < chain->input_count; i++) {
        registers[i] = &blocks[i];
        uniform[i] = is_uniform(&inputs[i]);
        if (uniform[i])
            load_run(chain, inputs[i].type, inputs[i].data, 0,
                     minimum(share.end - share.first, BLOCK), &blocks[i]);
    }
    // Long rows are taken one at a time, so that what is broadcast over them need not be gathered.
    int64_t length = chain->tensors[0].dims[chain->tensors[0].rank - 1];
    for (int64_t position = share.first, count; position < share.end; position += count) {
        count = minimum(share.end - position, BLOCK);
        if (length >= BLOCK / 2) count = minimum(count, length - position % length);
        for (int i = 0; i < chain->input_count; i++)
            if (!uniform[i]) registers[i] = load(chain, &inputs[i], position, count, &blocks[i]);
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
    *chain = (Chain){.kernels = ((const Cpu *)binder_backend(binder))->kernels,
                     .tensors = arena_reserve(arena, (size_t)input_count + 1, sizeof(Tensor)),
                     .input_count = input_count,
                     .operations = arena_reserve(arena, (size_t)count, sizeof(Operation)),
                     .count = count};
    ElementType types[MAX_REGISTERS];
    for (int i = 0; i < input_count; i++) types[i] = inputs[i].tensor.type;
    for (int i = 0; i < count; i++) {
        chain->operations[i] = operation_of(chain->kernels, &instructions[i], types);
        types[input_count + i] = instructions[i].type;
    }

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
    binder_need_scratch(binder, (size_t)(input_count + count) * sizeof(Block));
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
