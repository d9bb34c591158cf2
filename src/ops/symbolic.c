// Follows the elements of small integer and bool tensors through shape arithmetic, as dimensions.
#include "ops/evaluate.h"
#include "ops/infer.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/tensor/functions.h"

// A Dim cannot hold every uint64.
#define TYPES_FOLLOWED ((TYPES_INTEGER | TYPE_BIT(SARD_BOOL)) & ~TYPE_BIT(SARD_UINT64))

// Operators that only move elements take Dims for elements of this type.
#define TYPE_OF_DIMS SARD_COMPLEX128
_Static_assert(sizeof(Dim) <= 16, "A Dim must fit in a complex128");

typedef union {
    Dim dim;
    char element[16];
} Slot;

static bool is_followed(const Shape *shape, Tensor *tensor) {
    return shape->kind == SARD_TENSOR && type_in(shape->type, TYPES_FOLLOWED) &&
           shape_to_tensor(shape, tensor) && tensor->count <= MAX_SYMBOLIC_ELEMENTS;
}

// The elements of an input as a tensor of Dims, unknown ones included. False if it is not followed.
static bool read_input(const Shape *shape, Arena *arena, Tensor *tensor) {
    if (!is_followed(shape, tensor)) return false;
    Slot *slots = ARENA_ARRAY(arena, Slot, (size_t)tensor->count);
    for (int64_t i = 0; i < tensor->count; i++) slots[i].dim = shape_element(shape, i);
    tensor->type = TYPE_OF_DIMS;
    tensor->data = slots;
    return true;
}

static Dim dim_at(const Tensor *tensor, int64_t position) {
    return ((const Slot *)tensor->data)[tensor_offset(tensor, position)].dim;
}

// Keeps an output's elements, unless none of them is known.
static void publish(const ShapeCall *call, int index, const Tensor *tensor) {
    bool any_known = tensor->count == 0;
    for (int64_t i = 0; i < tensor->count; i++) any_known |= !dim_is_unknown(dim_at(tensor, i));
    if (!any_known) return;
    Dim *elements = ARENA_ARRAY(call->arena, Dim, (size_t)maximum(tensor->count, 1));
    for (int64_t i = 0; i < tensor->count; i++) elements[i] = dim_at(tensor, i);
    call->outputs[index].elements = elements;
}

// ---- Operators that move elements ----

// Turns a tensor of Dims into one of its true type, if each is an integer.
static bool make_concrete(Tensor *tensor, ElementType type, Arena *arena) {
    int64_t integers[MAX_SYMBOLIC_ELEMENTS];
    for (int64_t i = 0; i < tensor->count; i++) {
        if (!dim_is_integer(dim_at(tensor, i))) return false;
        integers[i] = dim_at(tensor, i).number;
    }
    tensor->type = type;
    tensor->data = arena_reserve(arena, (size_t)tensor->count, element_size(type));
    elements_convert(SARD_INT64, integers, type, tensor->data, (size_t)tensor->count);
    return true;
}

static void follow_moves(const ShapeCall *call, Arena *scratch) {
    Signature signature = operator_signature(call->node->entry);
    Tensor *inputs = ARENA_ARRAY(scratch, Tensor, (size_t)call->input_count);
    Tensor *outputs = ARENA_ARRAY(scratch, Tensor, (size_t)call->output_count);
    for (int i = 0; i < call->input_count; i++) {
        if (!shape_is_present(&call->inputs[i])) continue;
        if (!read_input(&call->inputs[i], scratch, &inputs[i])) return;
        if (!signature_marks(signature.moved, signature.input_count, i) &&
            !make_concrete(&inputs[i], call->inputs[i].type, scratch))
            return;
    }
    for (int i = 0; i < call->output_count; i++) {
        if (!is_followed(&call->outputs[i], &outputs[i])) return;
        outputs[i].type = TYPE_OF_DIMS;
        outputs[i].data = ARENA_ARRAY(scratch, Slot, (size_t)outputs[i].count);
    }
    RunCall run = {call->node,        call->attributes,   inputs, outputs,
                   call->input_count, call->output_count, scratch};
    Error unused; // A bad index is reported if the node ever runs.
    if (node_run_reference(&run, &unused)) return;
    for (int i = 0; i < call->output_count; i++) publish(call, i, &outputs[i]);
}

// ---- Element-wise operators ----

static bool is_natural(Dim dim) { return dim_at_most(dim_integer(0), dim); }
static bool is_less(Dim a, Dim b) { return dim_at_most(a, b) && dim_differs(a, b); }

static Dim truth(bool proven, bool refuted) {
    return proven || refuted ? dim_integer(proven) : dim_unknown();
}

// Where neither is negative every kind of division agrees, and a zero divisor fails the run.
static Dim quotient(Dim a, Dim b) {
    return is_natural(a) && is_natural(b) && !dim_is(b, 0) ? dim_divide(a, b) : dim_unknown();
}

// Sizes are taken to fit in an int32, as every model that casts them so assumes.
static Dim cast(Dim dim, ElementType to) {
    if (to == SARD_BOOL) return truth(dim_differs(dim, dim_integer(0)), false);
    return type_in(to, TYPES_INDEX) ? dim : dim_unknown();
}

// The result where some operand is not an integer.
static Dim apply_to_symbols(Function function, const Dim *operands, ElementType type) {
    Dim a = operands[0], b = operands[1], zero = dim_integer(0);
    switch (function) {
    case FUNCTION_IDENTITY:
    case FUNCTION_CAST: return cast(a, type);
    case FUNCTION_ABS: return is_natural(a) ? a : dim_unknown();
    case FUNCTION_NEG: return dim_subtract(zero, a);
    case FUNCTION_RELU: return dim_maximum(a, zero);
    case FUNCTION_ADD: return dim_add(a, b);
    case FUNCTION_SUB: return dim_subtract(a, b);
    case FUNCTION_MUL: return dim_multiply(a, b);
    case FUNCTION_DIV: return quotient(a, b);
    case FUNCTION_MOD:
    case FUNCTION_FMOD: return dim_subtract(a, dim_multiply(quotient(a, b), b));
    case FUNCTION_MIN: return dim_minimum(a, b);
    case FUNCTION_MAX: return dim_maximum(a, b);
    case FUNCTION_EQUAL: return truth(dim_equal(a, b), dim_differs(a, b));
    case FUNCTION_LESS: return truth(is_less(a, b), dim_at_most(b, a));
    case FUNCTION_LESS_OR_EQUAL: return truth(dim_at_most(a, b), is_less(b, a));
    case FUNCTION_GREATER: return truth(is_less(b, a), dim_at_most(a, b));
    case FUNCTION_GREATER_OR_EQUAL: return truth(dim_at_most(b, a), is_less(a, b));
    case FUNCTION_AND: return truth(false, dim_is(a, 0) || dim_is(b, 0));
    case FUNCTION_OR: return truth(dim_is(a, 1) || dim_is(b, 1), false);
    case FUNCTION_WHERE:
        if (dim_is_integer(a)) return operands[a.number ? 1 : 2];
        return dim_equal(b, operands[2]) ? b : dim_unknown();
    default: return dim_unknown();
    }
}

// Integers take the kernel's own arithmetic, so that they wrap and round as in a run.
static Dim apply(const ShapeCall *call, const Formula *formula, const Dim *dims) {
    ElementType type = call->outputs[0].type;
    int64_t elements[3], result;
    Operand operands[3];
    for (int i = 0; i < call->input_count; i++) {
        if (!dim_is_integer(dims[i])) {
            Dim dim = apply_to_symbols(formula->function, dims, type);
            return dim_is_invalid(dim) ? dim_unknown() : dim;
        }
        operands[i] = (Operand){call->inputs[i].type, &elements[i]};
        elements_convert(SARD_INT64, &dims[i].number, operands[i].type, &elements[i], 1);
    }
    Error unused;
    if (function_apply(formula, operands, (Operand){type, &result}, 1, &unused))
        return dim_unknown();
    return dim_integer(element_integer(type, &result, 0));
}

static bool follow_formula(const ShapeCall *call, const Formula *formula, const Tensor *output,
                           Arena *scratch) {
    Tensor inputs[3];
    for (int i = 0; i < call->input_count; i++) {
        if (!read_input(&call->inputs[i], scratch, &inputs[i])) return false;
        tensor_broadcast(&inputs[i], output->rank, output->dims);
    }
    for (int64_t position = 0; position < output->count; position++) {
        Dim operands[3] = {0};
        for (int i = 0; i < call->input_count; i++) operands[i] = dim_at(&inputs[i], position);
        ((Slot *)output->data)[position].dim = apply(call, formula, operands);
    }
    return true;
}

// ---- The rest ----

static bool follow_dims(const ShapeCall *call, Slot *slots) {
    const Shape *input = &call->inputs[0];
    if (node_is(call->node, "Size")) {
        slots[0].dim = shape_count(input);
        return !dim_is_invalid(slots[0].dim);
    }
    int first, end;
    shape_of_range(call->attributes, input->rank, &first, &end);
    for (int i = first; i < end; i++) slots[i - first].dim = input->dims[i];
    return true;
}

static bool follow_fill(const ShapeCall *call, const Tensor *output) {
    const Tensor *value = &((const ConstantOfShape *)call->attributes)->value->tensor;
    for (int64_t i = 0; i < output->count; i++)
        ((Slot *)output->data)[i].dim = dim_integer(element_integer(value->type, value->data, 0));
    return true;
}

static bool follow_product(const ShapeCall *call, const Tensor *output, Arena *scratch) {
    Tensor input;
    if (output->count != 1 || !read_input(&call->inputs[0], scratch, &input)) return false;
    Dim product = dim_integer(1);
    for (int64_t i = 0; i < input.count; i++) product = dim_multiply(product, dim_at(&input, i));
    ((Slot *)output->data)->dim = product;
    const ElementInfo *info = &element_infos[call->outputs[0].type];
    return !dim_is_invalid(product) && (double)product.number >= info->lowest &&
           (double)product.number <= info->highest;
}

static bool follow_one_output(const ShapeCall *call, const Tensor *output, Arena *scratch) {
    const Node *node = call->node;
    const Formula *formula = node_formula(node);
    if (formula) return follow_formula(call, formula, output, scratch);
    if (node_is(node, "Shape") || node_is(node, "Size")) return follow_dims(call, output->data);
    if (node_is(node, "ConstantOfShape")) return follow_fill(call, output);
    return node_is(node, "ReduceProd") && follow_product(call, output, scratch);
}

void symbolic_propagate(const ShapeCall *call) {
    Tensor output;
    if (call->output_count == 0 || !is_followed(&call->outputs[0], &output)) return;
    Arena *scratch = arena_child(call->arena);
    Slot slots[MAX_SYMBOLIC_ELEMENTS];
    output.data = slots;
    if (call->node->entry->flags & OPERATOR_MOVES) follow_moves(call, scratch);
    else if (follow_one_output(call, &output, scratch)) publish(call, 0, &output);
    arena_free(scratch);
}
