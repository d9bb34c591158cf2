// Element-wise operators, alone or in chains, as one pass over blocks that stay in the first-level
// cache. Inside, an element is a bool, an int32, an int64, a float or a double.
#include "cpu/blocks.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_REGISTERS = MAX_POINTWISE_INPUTS + MAX_POINTWISE_INSTRUCTIONS };

// The spare line keeps neighbouring registers out of each other's cache sets.
typedef struct {
    int64_t elements[BLOCK + CACHE_LINE / sizeof(int64_t)];
} Register;

typedef enum { BY_NOTHING, BY_CAST, BY_MAP, BY_LOOP, BY_REFERENCE } Method;

typedef struct {
    Method method;
    Formula formula;
    int operands[3];
    ElementType from;        // The inner type of the last operand.
    ElementType type, inner; // Of the result.
} Operation;

typedef struct {
    const Kernels *kernels;
    Blocks blocks; // Of the output and then the inputs.
    int input_count;
    Operation *operations;
    int count;
} Chain;

// ---- Choosing ----

// What a type is held as inside, if it can be.
static inline ElementType inner_type(ElementType type) {
    if (type == SARD_BOOL || type == SARD_FLOAT64) return type;
    if (type_in(type, TYPES_FLOAT)) return SARD_FLOAT32;
    if (type == SARD_INT64 || type == SARD_UINT32) return SARD_INT64;
    return element_infos[type].wide == SARD_INT64 ? SARD_INT32 : SARD_UNDEFINED;
}

// Whether going through the inner type gives what a direct cast does.
static bool rounds_once(ElementType from, ElementType to) {
    if (type_in(to, TYPES_INTEGER)) return element_infos[to].bits >= 8;
    return to == inner_type(to) || from == SARD_FLOAT32 || from == SARD_BOOL ||
           (to == SARD_FLOAT16 && from != SARD_FLOAT64);
}

static Method method_of(const Kernels *kernels, const Operation *operation, ElementType first) {
    Function function = operation->formula.function;
    ElementType from = operation->from;
    if (!operation->inner || !rounds_once(from, operation->type)) return BY_NOTHING;
    if (function == FUNCTION_CAST || function == FUNCTION_IDENTITY) return BY_CAST;
    if (function == FUNCTION_POW && first != from) return BY_NOTHING;
    if (from == SARD_FLOAT32 && kernels->map->functions[function]) return BY_MAP;
    if (kernels->loops->functions[from][function]) return BY_LOOP;
    return function_arity(function) == 1 && type_in(from, TYPES_FLOAT) ? BY_REFERENCE : BY_NOTHING;
}

// `types` are the inner ones of the inputs, and get those of the results. False if an instruction
// cannot run here.
static bool choose_operations(const Kernels *kernels, const Pointwise *chain, ElementType *types,
                              int input_count, Operation *operations) {
    for (int i = 0; i < chain->count; i++) {
        const Instruction *instruction = &chain->instructions[i];
        Operation *operation = &operations[i];
        *operation = (Operation){.formula = instruction->formula, .type = instruction->type};
        int last = function_arity(instruction->formula.function) - 1;
        for (int j = 0; j < 3; j++)
            operation->operands[j] = instruction->operands[minimum(j, last)];
        operation->from = types[operation->operands[2]];
        operation->inner = types[input_count + i] = inner_type(instruction->type);
        operation->method = method_of(kernels, operation, types[operation->operands[0]]);
        if (operation->method == BY_NOTHING) return false;
    }
    return true;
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
    for (int i = 0; i < node->input_count; i++)
        if (!(types[i] = inner_type(node->inputs[i]->shape.type))) return false;
    Operation operations[MAX_POINTWISE_INSTRUCTIONS];
    return choose_operations(&kernels_portable, &chain, types, node->input_count, operations);
}

// ---- Running ----

static void convert(const Kernels *kernels, ElementType from, const void *source, ElementType to,
                    void *target, int64_t count) {
    Loop loop = maximum(from, to) < LOOP_TYPES ? kernels->loops->casts[from][to] : NULL;
    if (loop) loop((const void *[]){source, source, source}, target, count);
    else if (from == to) memcpy(target, source, (size_t)count * element_size(to));
    else if (type_is_half(from) || type_is_half(to))
        kernels->halves->convert(from, source, to, target, count);
    else elements_convert(from, source, to, target, (size_t)count);
}

static const void *load(const Kernels *kernels, const Blocked *input, int64_t start, int64_t count,
                        Register *own, Register *spare) {
    ElementType type = input->starts.type, inner = inner_type(type);
    if (type == inner) return block_gather(input, start, count, own);
    convert(kernels, type, block_gather(input, start, count, spare), inner, own, count);
    return own;
}

static bool divides_by_zero(const Kernels *kernels, const Operation *operation,
                            const void *divisors, int64_t count, Register *spare) {
    Function function = operation->formula.function;
    if (function < FUNCTION_DIV || function > FUNCTION_FMOD || operation->from == SARD_FLOAT64)
        return false;
    convert(kernels, operation->from, divisors, SARD_BOOL, spare, count);
    return memchr(spare, 0, (size_t)count);
}

// False for an integer division by zero.
static bool apply(const Kernels *kernels, const Operation *operation, const void *const *values,
                  void *result, int64_t count, Register *spare) {
    const void *x = values[operation->operands[0]], *y = values[operation->operands[1]],
               *z = values[operation->operands[2]];
    const Formula *formula = &operation->formula;
    switch (operation->method) {
    case BY_MAP:
        kernels->map->functions[formula->function](formula, (const float *[]){x, y}, result, count);
        return true;
    case BY_LOOP:
        if (divides_by_zero(kernels, operation, y, count, spare)) return false;
        kernels->loops->functions[operation->from][formula->function]((const void *[]){x, y, z},
                                                                      result, count);
        return true;
    case BY_REFERENCE:
        convert(kernels, operation->from, x, SARD_FLOAT64, spare, count);
        formula_apply(formula, (double *)spare, (size_t)count);
        convert(kernels, SARD_FLOAT64, spare, operation->inner, result, count);
        return true;
    default: convert(kernels, operation->from, x, operation->inner, result, count); return true;
    }
}

// The register after those of the instructions is spare.
static bool compute_block(const Chain *chain, const void **values, Register *registers,
                          void *target, int64_t count) {
    Register *spare = &registers[chain->input_count + chain->count];
    for (int i = 0, own = chain->input_count; i < chain->count; i++, own++) {
        const Operation *operation = &chain->operations[i];
        ElementType type = operation->type, inner = operation->inner;
        bool last = i == chain->count - 1;
        void *result = last && type == inner ? target : &registers[own];
        if (!apply(chain->kernels, operation, values, result, count, spare)) return false;
        values[own] = result;
        if (type == inner) continue;
        // A narrower type wraps around, or rounds, after each operation.
        convert(chain->kernels, inner, result, type, last ? target : spare, count);
        if (!last) convert(chain->kernels, type, spare, inner, result, count);
    }
    return true;
}

typedef struct {
    const Chain *chain;
    atomic_bool *failed;
} Job;

// Where an input's register was last loaded from. What is broadcast over the blocks stays there.
typedef struct {
    int64_t start, count;
} Held;

static void run_share(const void *argument, Share share) {
    const Job *job = argument;
    const Chain *chain = job->chain;
    const Blocked *tensors = chain->blocks.tensors;
    const Tensor *output = &tensors[0].starts;
    int axis = output->rank - 1;
    Register *registers = (Register *)share.scratch;
    const void *values[MAX_REGISTERS];
    Held held[MAX_POINTWISE_INPUTS] = {{0}};
    int64_t starts[1 + MAX_POINTWISE_INPUTS] = {0}, left = 0; // Blocks along the axis.
    for (int64_t index = share.first; index < share.end; index++, left--) {
        for (int i = 0; i <= chain->input_count; i++)
            starts[i] = left ? starts[i] + tensors[i].starts.strides[axis]
                             : tensor_offset(&tensors[i].starts, index);
        if (!left) left = output->dims[axis] - index % output->dims[axis];
        int64_t count = left > 1 ? chain->blocks.size : chain->blocks.last_size;
        for (int i = 0; i < chain->input_count; i++) {
            if (starts[1 + i] == held[i].start && count <= held[i].count) continue;
            held[i] = (Held){starts[1 + i], count};
            values[i] = load(chain->kernels, &tensors[1 + i], held[i].start, count, &registers[i],
                             &registers[chain->input_count + chain->count]);
        }
        char *target = (char *)output->data + starts[0] * (int64_t)element_size(output->type);
        if (!compute_block(chain, values, registers, target, count)) *job->failed = true;
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    const Chain *chain = arguments;
    atomic_bool failed = false;
    cpu_parallel(context, chain->blocks.tensors[0].starts.count, chain->blocks.size * chain->count,
                 run_share, &(Job){chain, &failed});
    REQUIRE(!failed, error, "an integer is divided by zero");
    return SARD_OK;
}

// ---- Binding ----

// How many different elements a broadcast tensor has.
static int64_t distinct_count(const Tensor *tensor) {
    int64_t count = 1;
    for (int i = 0; i < tensor->rank; i++) count *= tensor->strides[i] ? tensor->dims[i] : 1;
    return count;
}

// Whether reading it in that order would take each element from another line of a large tensor.
static bool lies_across(const Tensor *input, const Tensor *output) {
    enum { LARGE = 16384 };
    Tensor pair[] = {*output, *input};
    if (input->count < LARGE || distinct_count(input) < input->count) return false;
    tensors_coalesce(pair, 2);
    int last = pair[1].rank - 1;
    return last > 0 && llabs(pair[1].strides[last]) >= PANEL && pair[1].dims[last] >= PANEL;
}

void cpu_bind_pointwise(Binder *binder, const Instruction *instructions, int count,
                        const Operand *inputs, int input_count, Operand *output) {
    Operand operands[MAX_POINTWISE_INPUTS];
    ElementType types[MAX_REGISTERS];
    const Tensor *leader = &output->tensor; // The output follows the largest input's layout.
    for (int i = 0; i < input_count; i++) {
        operands[i] = inputs[i];
        types[i] = inner_type(inputs[i].tensor.type);
        tensor_broadcast(&operands[i].tensor, output->tensor.rank, output->tensor.dims);
        if (i == 0 || distinct_count(&operands[i].tensor) > distinct_count(leader))
            leader = &operands[i].tensor;
    }
    Order order = order_with_last(leader, 0);
    binder_allocate(binder, output, order.axes);
    Tensor tensors[1 + MAX_POINTWISE_INPUTS];
    tensors[0] = output->tensor;
    for (int i = 0; i < input_count; i++) {
        if (lies_across(&operands[i].tensor, &output->tensor))
            operands[i] = binder_arrange(binder, &operands[i], order.axes);
        tensors[1 + i] = operands[i].tensor;
        operands[i].tensor.count = inputs[i].tensor.count; // What is read.
    }
    tensors_coalesce(tensors, 1 + input_count);

    Chain *chain = BINDER_STEP(binder, "pointwise", run, Chain);
    Arena *arena = binder_arena(binder);
    *chain = (Chain){.kernels = ((const Cpu *)binder_backend(binder))->kernels,
                     .blocks = blocks_cut(arena, tensors, 1 + input_count),
                     .input_count = input_count,
                     .operations = arena_reserve(arena, (size_t)count, sizeof(Operation)),
                     .count = count};
    choose_operations(chain->kernels, &(Pointwise){.instructions = instructions, .count = count},
                      types, input_count, chain->operations);
    for (int i = 0; i <= input_count; i++)
        binder_link(binder, (void *)&chain->blocks.tensors[i].starts.data,
                    i ? &operands[i - 1] : output);
    binder_need_scratch(binder, (size_t)(input_count + count + 1) * sizeof(Register));
    binder_count_operations(binder, (double)output->tensor.count * count);
}

Operand cpu_bind_cast(Binder *binder, const Operand *operand, ElementType type) {
    Operand cast = *operand;
    if (operand->tensor.type == type) return cast;
    cast.tensor.type = type;
    cpu_bind_pointwise(binder, &(Instruction){{.function = FUNCTION_CAST}, type, {0}}, 1, operand,
                       1, &cast);
    return cast;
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
