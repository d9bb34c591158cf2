// Questions that rules ask about nodes, constants and shapes.
#include "opt/rule.h"

#include "ops/movement.h"
#include "ops/reduce.h"

#include <math.h>

enum { LARGE_CONSTANT_BYTES = 16 << 10 };

Node *producer_of(const Value *value, const char *name) {
    return value && node_is(value->producer, name) ? value->producer : NULL;
}

Node *sole_producer_of(const Value *value, const char *name) {
    return value && value->use_count == 1 ? producer_of(value, name) : NULL;
}

bool node_computes(const Node *node, Function function) {
    const Formula *formula = node && node->entry ? node_formula(node) : NULL;
    return formula && formula->function == function;
}

Node *function_of(const Value *value, Function function) {
    return value && node_computes(value->producer, function) ? value->producer : NULL;
}

Node *sole_function_of(const Value *value, Function function) {
    return value && value->use_count == 1 ? function_of(value, function) : NULL;
}

Value *other_operand(const Node *node, const Value *operand) {
    return node->inputs[node->inputs[0] == operand];
}

bool constant_is_large(const Value *value) {
    return value && value->constant &&
           tensor_bytes(&value->constant->tensor) > LARGE_CONSTANT_BYTES;
}

bool constant_is_shared(const Value *value) {
    return constant_is_large(value) &&
           (value->use_count > 1 || !datum_is_unshared(value->constant));
}

static bool holds_numbers(const Value *value) {
    return value && value->constant && element_infos[value->shape.type].wide;
}

bool constant_scalar(const Value *value, double *number) {
    if (!holds_numbers(value) || value->constant->tensor.count != 1) return false;
    *number = element_number(value->shape.type, datum_data(value->constant), 0);
    return true;
}

bool constant_integer(const Value *value, int64_t *number) {
    if (!holds_numbers(value) || value->constant->tensor.count != 1) return false;
    *number = element_integer(value->shape.type, datum_data(value->constant), 0);
    return type_in(value->shape.type, TYPES_INDEX);
}

bool constant_is_all(const Value *value, double number) {
    if (!holds_numbers(value) || constant_is_large(value)) return false;
    const void *data = datum_data(value->constant);
    for (int64_t i = 0; i < value->constant->tensor.count; i++)
        if (element_number(value->shape.type, data, (size_t)i) != number) return false;
    return true;
}

static bool is_commutative(Function function) {
    return function == FUNCTION_ADD || function == FUNCTION_MUL || function == FUNCTION_MIN ||
           function == FUNCTION_MAX;
}

bool scalar_operand(const Node *node, Value **operand, double *number) {
    const Formula *formula = node ? node_formula(node) : NULL;
    if (!formula || function_arity(formula->function) != 2) return false;
    for (int side = 1; side >= !is_commutative(formula->function); side--) {
        Value *scalar = node->inputs[side], *other = node->inputs[!side];
        if (scalar->shape.rank > maximum(other->shape.rank, 0)) continue;
        if (!constant_scalar(scalar, number)) continue;
        *operand = other;
        return true;
    }
    return false;
}

bool scalar_multiple(const Value *value, Value **operand, double *factor) {
    bool divides = function_of(value, FUNCTION_DIV);
    if (!divides && !function_of(value, FUNCTION_MUL)) return false;
    Value *other;
    double number;
    if (!value_is_fusable(value) || !scalar_operand(value->producer, &other, &number)) return false;
    if (divides) number = 1 / number;
    if (!isnormal((float)number)) return false;
    *operand = other;
    *factor = number;
    return true;
}

bool value_is_fusable(const Value *value) {
    return value && value->shape.kind == SARD_TENSOR &&
           (value->shape.type == SARD_FLOAT32 || type_is_half(value->shape.type));
}

bool nearly_equal(double constant, double exact, ElementType type) {
    // Room for a product of two rounded constants, or for a float written with six digits.
    double tolerance = type == SARD_BFLOAT16 ? 8e-3 : type == SARD_FLOAT16 ? 1e-3 : 3e-6;
    return fabs(constant - exact) <= tolerance * fabs(exact);
}

Dim dim_from_end(const Shape *shape, int back) {
    if (shape->rank == RANK_UNKNOWN) return dim_unknown();
    return back <= shape->rank ? shape->dims[shape->rank - back] : dim_integer(1);
}

bool shape_varies_only_at(const Shape *shape, int back, Dim size) {
    for (int i = 1; i <= shape->rank; i++) {
        Dim dim = dim_from_end(shape, i);
        if (!dim_is(dim, 1) && (i != back || !dim_equal(dim, size))) return false;
    }
    return shape->rank != RANK_UNKNOWN;
}

bool shape_is_repeated_in(const Shape *shape, const Shape *other) {
    for (int back = 1; back <= other->rank; back++)
        if (dim_is(dim_from_end(shape, back), 1) && !dim_is(dim_from_end(other, back), 1))
            return true;
    return false;
}

int64_t node_integer(const Node *node, const char *name) {
    for (const Field *field = node->entry->fields; field && field->name; field++) {
        if (!text_equal(field->name, name)) continue;
        const void *member = (const char *)node->attributes + field->offset;
        if (field->kind == ATTRIBUTE_FLAG) return *(const bool *)member;
        if (field->kind == ATTRIBUTE_INTEGER) return *(const int64_t *)member;
    }
    return INTEGER_ABSENT;
}

bool node_permutation(const Node *node, int *permutation) {
    if (!node_is(node, "Transpose")) return false;
    int rank = node->outputs[0]->shape.rank;
    if (rank == RANK_UNKNOWN || rank != node->inputs[0]->shape.rank) return false;
    transpose_permutation(node->attributes, rank, permutation);
    return true;
}

bool node_swaps_last_axes(const Node *node) {
    int permutation[MAX_RANK];
    if (!node_permutation(node, permutation)) return false;
    int rank = node->outputs[0]->shape.rank;
    for (int i = 0; i < rank - 2; i++)
        if (permutation[i] != i) return false;
    return rank >= 2 && permutation[rank - 1] == rank - 2;
}

bool node_reshapes(const Node *node) {
    return node_is(node, "Reshape") || node_is(node, "Flatten") || node_is(node, "Squeeze") ||
           node_is(node, "Unsqueeze");
}

Shape reshape_as_written(const Node *reshape) {
    Shape shape = reshape->outputs[0]->shape;
    for (int i = 0; i < shape.rank; i++) {
        Dim item = shape_element(&reshape->inputs[1]->shape, i);
        if (!dim_is_integer(item) && dim_at_most(dim_integer(0), item)) shape.dims[i] = item;
    }
    return shape;
}

Value *reduced_data(const Node *node, uint32_t *axes) {
    const Reduce *reduce = node_reduce(node);
    return reduce && reduce->keepdims && node_reduce_axes(node, axes) && *axes ? node->inputs[0]
                                                                               : NULL;
}

bool reshape_target(const Shape *from, const Shape *to, int64_t *target) {
    int copied = 0, inferred = 0;
    for (int i = 0; i < to->rank; i++) {
        Dim dim = to->dims[i];
        if (dim_is_integer(dim) && dim.number > 0) target[i] = dim.number;
        else target[i] = i < from->rank && dim_equal(dim, from->dims[i]) ? 0 : -1;
        copied += target[i] == 0;
        inferred += target[i] == -1;
    }
    // A copied dimension may be zero, and nothing can be inferred beside a zero.
    return to->rank != RANK_UNKNOWN && inferred <= (copied ? 0 : 1);
}
