// Element-wise operators and their chains, copies, and the endings of products. This is the only
// file that generates code, from names in Sard's own tables and the bits of numbers.
#include "cuda/ops/training.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    Sweep sweep;
    Strided operands[];
} SweepArguments;

// An output and its inputs, with the fewest axes.
typedef struct {
    Operand operands[1 + MAX_POINTWISE_INPUTS];
    int count;
    Sweep sweep;
} Pass;

// A generated formula: its code, and the numbers that this reads.
typedef struct {
    const char *text;
    float numbers[FORMULA_NUMBERS];
    int number_count;
} Generated;

static size_t arguments_size(const Pass *pass) {
    return sizeof(Sweep) + (size_t)pass->count * sizeof(Strided);
}

// A thread's lanes follow the output's memory. Where the input runs another way, neighbouring
// threads follow that, so that neither side moves elements one by one.
static void follow_input(Pass *pass) {
    const Tensor *input = &pass->operands[pass->count > 1].tensor;
    int last = input->rank - 1, axis = 0;
    while (axis < last && input->strides[axis] != 1) axis++;
    pass->sweep.lane_axis = last;
    if (axis == last || input->strides[last] <= 1) return;
    for (int i = 0; i < pass->count; i++) operand_move_axis_last(&pass->operands[i], axis);
    pass->sweep.lane_axis = last - 1;
}

static void measure_pass(Pass *pass) {
    Tensor shape = pass->operands[0].tensor;
    Sweep *sweep = &pass->sweep;
    sweep->output_width = shape.dims[sweep->lane_axis];
    sweep->width = pass->operands[pass->count - 1].tensor.dims[sweep->lane_axis];
    shape.dims[sweep->lane_axis] = divide_up(sweep->width, LANES);
    sweep->extent = extent_of(&shape, 0, shape.rank);
}

static void plan_pass(Pass *pass, const Operand *inputs, int input_count, const Operand *output) {
    pass->count = 1 + input_count;
    pass->sweep = (Sweep){0};
    pass->operands[0] = *output;
    for (int i = 0; i < input_count; i++)
        pass->operands[1 + i] =
            operand_broadcast(&inputs[i], output->tensor.rank, output->tensor.dims);
    operands_coalesce(pass->operands, pass->count, 0);
    follow_input(pass);
    measure_pass(pass);
}

static void fill_arguments(Binder *binder, const Pass *pass, SweepArguments *arguments) {
    arguments->sweep = pass->sweep;
    for (int i = 0; i < pass->count; i++) {
        const Operand *operand = &pass->operands[i];
        if (operand->deferred)
            cuda_link_inline_mask(binder, (void *)&arguments->operands[i], operand);
        else cuda_link_strided(binder, &arguments->operands[i], operand);
    }
}

static bool is_single(const Operand *operand) { return operand->tensor.strides[0] == 0; }

static bool is_flat(const Pass *pass) {
    enum { LARGE = 1 << 20 };
    const Sweep *sweep = &pass->sweep;
    bool flat = sweep->extent.rank == 1 && sweep->width >= LARGE && sweep->width % LANES == 0;
    for (int i = 0; i < pass->count; i++)
        flat = flat && (is_single(&pass->operands[i]) || cuda_has_aligned_rows(&pass->operands[i]));
    return flat;
}

// Without a formula, it is a copy.
static void launch_pass(Binder *binder, const Generated *formula, Pass *pass) {
    const char *preamble = formula ? formula->text : NULL;
    if (formula) memcpy(pass->sweep.numbers, formula->numbers, sizeof formula->numbers);
    Label types = {""};
    bool flat = is_flat(pass);
    for (int i = 0; i < pass->count; i++)
        cuda_spell(&types, flat && is_single(&pass->operands[i]) ? ", Single<%s>" : ", %s",
                   pass->operands[i].deferred ? "InlineMask" : type_of(&pass->operands[i]));
    DeviceCode code = {"pointwise.cuh", flat ? "flat_pointwise" : "pointwise", .checks = true,
                       .preamble = preamble};
    fill_arguments(binder, pass,
                   cuda_launch(binder, &code, cuda_each(binder, pass->sweep.extent.count),
                               arguments_size(pass), "%s%s", preamble ? "Formula" : "Copy",
                               types.text));
}

static void bind_formula(Binder *binder, const Generated *formula, const Operand *inputs,
                         int input_count, const Operand *output) {
    if (output->tensor.count == 0) return;
    Pass pass;
    plan_pass(&pass, inputs, input_count, output);
    launch_pass(binder, formula, &pass);
}

void cuda_bind_padded_copy(Binder *binder, const Operand *source, const Operand *target) {
    Pass pass = {{*target, *source}, .count = 2};
    pass.sweep.lane_axis = operands_coalesce(pass.operands, 2, 1).rank;
    measure_pass(&pass);
    launch_pass(binder, NULL, &pass);
}

// Types that the device lacks can still be moved, as integers of their size.
static Operand as_known_type(const Operand *operand) {
    Operand bits = *operand;
    if (type_of(operand)) return bits;
    bits.tensor.type = element_size(operand->tensor.type) == 1 ? SARD_UINT8 : SARD_UINT64;
    return bits;
}

void cuda_bind_copy(Binder *binder, const Operand *source, const Operand *target) {
    Operand from = as_known_type(source), to = as_known_type(target);
    bind_formula(binder, NULL, &from, 1, &to);
}

void cuda_bind_copy_pair(Binder *binder, const Operand sources[2], const Operand targets[2]) {
    static const DeviceCode code = {"pointwise.cuh", "copy_pair", .checks = false};
    Pass passes[2];
    for (int i = 0; i < 2; i++) plan_pass(&passes[i], &sources[i], 1, &targets[i]);
    Geometry geometry =
        cuda_each(binder, maximum(passes[0].sweep.extent.count, passes[1].sweep.extent.count));
    geometry.blocks[1] = 2;
    size_t size = arguments_size(passes);
    char *arguments = cuda_launch(binder, &code, geometry, 2 * size, "%s, %s, %s", type_of(targets),
                                  type_of(&sources[0]), type_of(&sources[1]));
    for (size_t i = 0; i < 2; i++)
        fill_arguments(binder, &passes[i], (void *)(arguments + i * size));
}

// ---- Generating formulas ----

static Label float_text(float number) {
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    Label text = {""};
    label_append(&text, "__uint_as_float(0x%" PRIx32 ")", bits);
    return text;
}

static const char formula_start[] = "struct Formula {\nstatic DEVICE auto compute(Checker check";

// A quantised network has other numbers at every layer, which would each need a kernel.
static Label parameters_text(Generated *generated, const Formula *formula) {
    Label text = {""};
    int first = generated->number_count;
    if (formula->function != FUNCTION_BYTE_ROUND || first == FORMULA_NUMBERS) {
        cuda_spell(&text, "%s, %s", float_text(formula->alpha).text,
                   float_text(formula->beta).text);
        return text;
    }
    generated->numbers[generated->number_count++] = formula->alpha;
    generated->numbers[generated->number_count++] = formula->beta;
    cuda_spell(&text, "check.numbers[%d], check.numbers[%d]", first, first + 1);
    return text;
}

static void write_instruction(Generated *generated, Text *text, const Instruction *instruction,
                              int result) {
    const Formula *formula = &instruction->formula;
    const char *type = cuda_type_name(instruction->type);
    int arity = function_arity(formula->function);
    // Arithmetic on floats is not rounded to 16 bits between its steps.
    bool rounds = formula->function == FUNCTION_CAST || !type_in(instruction->type, TYPES_FLOAT);
    text_format(text, "auto v%d = %s<%s>(function::%s::apply(", result, rounds ? "rounded" : "Math",
                type, function_names[formula->function]);
    for (int i = 0; i < arity; i++)
        text_format(text, "%sv%d", i ? ", " : "", instruction->operands[i]);
    if (arity == 1) text_format(text, ", %s", parameters_text(generated, formula).text);
    text_format(text, "%s));\n", arity == 2 ? ", check" : "");
}

static Generated *write_formula(Arena *arena, int input_count, const Instruction *instructions,
                                int count) {
    Generated *generated = ARENA_NEW(arena, Generated);
    Text text = {.arena = arena};
    text_format(&text, "%s", formula_start);
    for (int i = 0; i < input_count; i++) text_format(&text, ", auto x%d", i);
    text_format(&text, ") {\n");
    for (int i = 0; i < input_count; i++) text_format(&text, "auto v%d = widen(x%d);\n", i, i);
    for (int i = 0; i < count; i++)
        write_instruction(generated, &text, &instructions[i], input_count + i);
    text_format(&text, "return v%d;\n}};\n", input_count + count - 1);
    generated->text = text.bytes;
    return generated;
}

void cuda_bind_ending(Binder *binder, const Operand *sum, const Ending *ending,
                      const Operand *output) {
    Operand inputs[3] = {*sum};
    int count = 1;
    if (is_present(&ending->bias)) inputs[count++] = ending->bias;
    if (is_present(&ending->residual)) inputs[count++] = ending->residual;
    Generated formula = {0};
    Label scaling = {""}, inner = parameters_text(&formula, &ending->inner);
    if (ending->alpha != 1) cuda_spell(&scaling, " * %s", float_text(ending->alpha).text);
    bool has_bias = is_present(&ending->bias);
    formula.text = arena_format(
        binder_arena(binder),
        "%s, auto sum%s, auto... residual) {\nauto x = function::%s::apply(widen(sum)%s%s, %s);\n"
        "return function::%s::apply((x + ... + widen(residual)), %s);\n}};\n",
        formula_start, has_bias ? ", auto bias" : "", function_names[ending->inner.function],
        scaling.text, has_bias ? " + widen(bias)" : "", inner.text,
        function_names[ending->activation.function],
        parameters_text(&formula, &ending->activation).text);
    bind_formula(binder, &formula, inputs, count, output);
}

void cuda_bind_affine(Binder *binder, const Operand *x, const Operand *scale, const Operand *bias,
                      const Operand *output) {
    const char *preamble =
        arena_format(binder_arena(binder),
                     "%s, auto x, auto scale, auto... bias) {\nreturn ((widen(x) "
                     "* widen(scale)) + ... + widen(bias));\n}};\n",
                     formula_start);
    bind_formula(binder, &(Generated){.text = preamble}, (Operand[]){*x, *scale, *bias},
                 2 + is_present(bias), output);
}

// ---- Operators ----

static int operand_count(const Node *node) {
    const Formula *formula = node_formula(node);
    return formula ? function_arity(formula->function) : node->input_count;
}

static bool has_formula(const Node *node) { return node_formula(node) != NULL; }

static void prepare_single(Node *node, Arena *arena) {
    Instruction instruction = {*node_formula(node), node->outputs[0]->shape.type, {0, 1, 2}};
    node->prepared = write_formula(arena, operand_count(node), &instruction, 1);
}

static bool accepts_chain(const Node *node) {
    const Pointwise *chain = node->attributes;
    for (int i = 0; i < chain->count; i++)
        if (!cuda_type_name(chain->instructions[i].type)) return false;
    return true;
}

static void prepare_chain(Node *node, Arena *arena) {
    const Pointwise *chain = node->attributes;
    node->prepared = write_formula(arena, node->input_count, chain->instructions, chain->count);
}

// A deferred input is a dropout mask, which only the flat kernel can work out itself.
static Status realize_masks(Binder *binder, Operand *inputs, int count, const Operand *output,
                            Error *error) {
    for (int i = 0; i < count; i++) {
        if (!inputs[i].deferred) continue;
        Pass pass;
        plan_pass(&pass, inputs, count, output);
        const Tensor *mask = &inputs[i].tensor;
        if (!is_flat(&pass) || mask->count != output->tensor.count ||
            mask->dims[mask->rank - 1] % LANES)
            TRY(binder_realize(binder, &inputs[i], error));
    }
    return SARD_OK;
}

static Status bind_pointwise(const BindCall *call, Error *error) {
    int count = operand_count(call->node), largest = 0;
    for (int i = 1; i < count; i++)
        if (call->inputs[i].tensor.count > call->inputs[largest].tensor.count) largest = i;
    const Tensor *shape = &call->outputs[0].tensor;
    Operand model = operand_broadcast(&call->inputs[largest], shape->rank, shape->dims);
    const Operand *output = cuda_allocate_like(call, 0, &model.tensor);
    Operand inputs[MAX_POINTWISE_INPUTS];
    memcpy(inputs, call->inputs, (size_t)count * sizeof *inputs);
    TRY(realize_masks(call->binder, inputs, count, output, error));
    bind_formula(call->binder, call->node->prepared, inputs, count, output);
    return SARD_OK;
}

const GpuOperator gpu_pointwise_operators[] = {
    {BINDS(bind_pointwise), .matches = has_formula, .types = TYPES_MIXED,
     .prepare = prepare_single},
    {BINDS(bind_pointwise), .name = "Pointwise", .accepts = accepts_chain, .types = TYPES_MIXED,
     .prepare = prepare_chain},
    {.name = NULL},
};
