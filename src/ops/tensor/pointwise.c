// Runs element-wise instructions over broadcast inputs, and Sard's own operators that hold them.
#include "ops/infer.h"
#include "ops/tensor/functions.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_REGISTERS = MAX_POINTWISE_INPUTS + MAX_POINTWISE_INSTRUCTIONS };

Status shape_of_broadcast(const ShapeCall *call, Error *error) {
    shape_copy_dims(&call->outputs[0], &call->inputs[0]);
    for (int i = 1; i < call->input_count; i++)
        TRY(shape_broadcast(&call->outputs[0], &call->inputs[i], error));
    return SARD_OK;
}

// Copies some elements of a strided tensor, from a row-major position on, into dense memory.
static void load(const Tensor *tensor, int64_t position, int64_t count, char *target) {
    int last = tensor->rank - 1;
    int64_t size = (int64_t)element_size(tensor->type);
    while (count > 0) {
        int64_t run = minimum(count, tensor->dims[last] - position % tensor->dims[last]);
        elements_copy((const char *)tensor->data + tensor_offset(tensor, position) * size,
                      tensor->strides[last], target, 1, run, (size_t)size);
        position += run;
        target += run * size;
        count -= run;
    }
}

static Status run_block(const Instruction *instructions, int count, const Operand *registers,
                        int input_count, size_t length, Error *error) {
    for (int i = 0; i < count; i++) {
        const Instruction *instruction = &instructions[i];
        Operand operands[3];
        for (int j = 0; j < function_arity(instruction->formula.function); j++)
            operands[j] = registers[instruction->operands[j]];
        TRY(function_apply(&instruction->formula, operands, registers[input_count + i], length,
                           error));
    }
    return SARD_OK;
}

Status instructions_run(const RunCall *call, const Instruction *instructions, int count,
                        Error *error) {
    const Tensor *output = &call->outputs[0];
    int input_count = call->input_count;
    Tensor tensors[1 + MAX_POINTWISE_INPUTS], *inputs = tensors + 1;
    tensors[0] = *output;
    for (int i = 0; i < input_count; i++) {
        inputs[i] = call->inputs[i];
        tensor_broadcast(&inputs[i], output->rank, output->dims);
    }
    tensors_coalesce(tensors, 1 + input_count);

    Operand registers[MAX_REGISTERS];
    for (int i = 0; i < input_count + count; i++) {
        ElementType type = i < input_count ? inputs[i].type : instructions[i - input_count].type;
        registers[i] =
            (Operand){type, arena_reserve(call->scratch, FUNCTION_BLOCK, element_size(type))};
    }
    for (int64_t first = 0; first < output->count; first += FUNCTION_BLOCK) {
        int64_t length = minimum(FUNCTION_BLOCK, output->count - first);
        for (int i = 0; i < input_count; i++) load(&inputs[i], first, length, registers[i].data);
        registers[input_count + count - 1].data =
            (char *)output->data + (size_t)first * element_size(output->type);
        TRY(run_block(instructions, count, registers, input_count, (size_t)length, error));
    }
    return SARD_OK;
}

Status formula_reference(const RunCall *call, Error *error) {
    Instruction instruction = {
        *(const Formula *)call->attributes, call->outputs[0].type, {0, 1, 2}};
    return instructions_run(call, &instruction, 1, error);
}

// ---- Unary ----

static const Field unary_fields[] = {
    {CHOICE("function", Formula, function, function_names)},
    {FIELD(Formula, alpha)},
    {FIELD(Formula, beta)},
    {0},
};

static Status unary_type(const ShapeCall *call, Error *error) {
    Function function = ((const Formula *)call->attributes)->function;
    ElementType type = call->inputs[0].type;
    REQUIRE(function_arity(function) == 1 && function_accepts(function, &type, type), error,
            "the function is %s, expected one that takes a single %s and gives the same type",
            function_names[function], element_name(type));
    return SARD_OK;
}

// ---- Pointwise ----

static const Field pointwise_fields[] = {
    {FIELD(Pointwise, functions), .required = true},
    {FIELD(Pointwise, types), .required = true},
    {FIELD(Pointwise, parameters), .required = true},
    {FIELD(Pointwise, operands), .required = true},
    {0},
};

static Status read_instruction(const Pointwise *pointwise, size_t index, Instruction *instruction,
                               Error *error) {
    const char *name = pointwise->functions.items[index].bytes;
    int function = 0;
    while (function < FUNCTION_COUNT && !text_equal(function_names[function], name)) function++;
    if (function == FUNCTION_COUNT)
        return error_set(error, SARD_UNSUPPORTED, "it has the unknown function '%s'", name);
    int64_t type = pointwise->types.items[index];
    REQUIRE(element_is_valid(type), error,
            "instruction %zu has the type %" PRId64 ", which names no element type", index, type);

    const float *parameters = &pointwise->parameters.items[2 * index];
    *instruction = (Instruction){{function, parameters[0], parameters[1]}, (ElementType)type, {0}};
    for (int i = 0; i < function_arity(function); i++)
        instruction->operands[i] =
            (int)clamp(pointwise->operands.items[3 * index + (size_t)i], -1, MAX_REGISTERS);
    return SARD_OK;
}

static Status pointwise_prepare(Arena *arena, void *attributes, Error *error) {
    Pointwise *pointwise = attributes;
    size_t count = pointwise->functions.count;
    REQUIRE(count >= 1 && count <= MAX_POINTWISE_INSTRUCTIONS, error,
            "it has %zu functions, expected 1 to %d", count, MAX_POINTWISE_INSTRUCTIONS);
    REQUIRE(pointwise->types.count == count && pointwise->parameters.count == 2 * count &&
                pointwise->operands.count == 3 * count,
            error, "each of its %zu functions needs a type, two parameters and three operands",
            count);
    Instruction *instructions = ARENA_ARRAY(arena, Instruction, count);
    for (size_t i = 0; i < count; i++) TRY(read_instruction(pointwise, i, &instructions[i], error));
    pointwise->instructions = instructions;
    pointwise->count = (int)count;
    return SARD_OK;
}

static Status pointwise_type(const ShapeCall *call, Error *error) {
    const Pointwise *pointwise = call->attributes;
    REQUIRE(call->input_count <= MAX_POINTWISE_INPUTS, error,
            "it has %d inputs, expected at most %d", call->input_count, MAX_POINTWISE_INPUTS);
    ElementType types[MAX_REGISTERS];
    int known = 0;
    for (; known < call->input_count; known++) types[known] = call->inputs[known].type;
    for (int i = 0; i < pointwise->count; i++) {
        const Instruction *instruction = &pointwise->instructions[i];
        Function function = instruction->formula.function;
        ElementType operands[3] = {0};
        for (int j = 0; j < function_arity(function); j++) {
            int operand = instruction->operands[j];
            REQUIRE(operand >= 0 && operand < known, error,
                    "operand %d of instruction %d is neither an input nor an earlier result", j, i);
            operands[j] = types[operand];
        }
        REQUIRE(function_accepts(function, operands, instruction->type), error,
                "instruction %d (%s) cannot give %s from the types of its operands", i,
                function_names[function], element_name(instruction->type));
        call->outputs[0].type = types[known++] = instruction->type;
    }
    return SARD_OK;
}

static Status pointwise_reference(const RunCall *call, Error *error) {
    const Pointwise *pointwise = call->attributes;
    return instructions_run(call, pointwise->instructions, pointwise->count, error);
}

Value *emit_pointwise(Builder *builder, Values inputs, const Instruction *instructions, int count) {
    Arena *arena = builder->graph->arena;
    size_t length = (size_t)count;
    String *functions = ARENA_ARRAY(arena, String, length);
    int64_t *types = ARENA_ARRAY(arena, int64_t, length);
    float *parameters = ARENA_ARRAY(arena, float, 2 * length);
    int64_t *operands = ARENA_ARRAY(arena, int64_t, 3 * length);
    for (size_t i = 0; i < length; i++) {
        const Formula *formula = &instructions[i].formula;
        const char *name = function_names[formula->function];
        functions[i] = (String){name, strlen(name)};
        types[i] = instructions[i].type;
        parameters[2 * i] = formula->alpha;
        parameters[2 * i + 1] = formula->beta;
        for (int j = 0; j < function_arity(formula->function); j++)
            operands[3 * i + (size_t)j] = instructions[i].operands[j];
    }
    Pointwise pointwise = {.functions = {functions, length},
                           .types = {types, length},
                           .parameters = {parameters, 2 * length},
                           .operands = {operands, 3 * length}};
    return emit_with(builder, inputs, "Pointwise", &pointwise);
}

const Operator pointwise_operators[] = {
    {"Unary", DOMAIN_SARD, .signature = "X:T -> T", .flags = OPERATOR_ELEMENTWISE,
     ATTRIBUTES(Formula, unary_fields, 0), .type = unary_type, .shape = shape_like_input,
     .reference = formula_reference},
    {"Pointwise", DOMAIN_SARD, .signature = "inputs:tensor* -> own",
     ATTRIBUTES(Pointwise, pointwise_fields, 0), .prepare = pointwise_prepare,
     .type = pointwise_type, .shape = shape_of_broadcast, .reference = pointwise_reference},
    {0},
};
