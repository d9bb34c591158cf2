// Einsum, lowered to transposes, sums and matrix products so that it runs on their kernels.
#include "ops/compose.h"
#include "ops/neural/equation.h"

typedef struct {
    String equation;
} Einsum;

// A value, and the label of each of its axes.
typedef struct {
    Value *value;
    Term term;
} Operand;

static void term_append(Term *term, const Term *from, LabelSet chosen) {
    for (int i = 0; i < from->rank; i++)
        if (chosen & LABEL_BIT(from->labels[i])) term->labels[term->rank++] = from->labels[i];
}

static Term term_select(const Term *from, LabelSet chosen) {
    Term term = {0};
    term_append(&term, from, chosen);
    return term;
}

static int axis_of(const Term *term, int label) {
    for (int i = 0; i < term->rank; i++)
        if (term->labels[i] == label) return i;
    return -1;
}

static Value *size_of(Builder *builder, const Operand *operand, int label) {
    return compose_dim(builder, operand->value, axis_of(&operand->term, label));
}

// Puts the axes in the order of the term, with one of size one for each label that is not there.
static Operand arrange(Builder *builder, Operand operand, const Term *order) {
    int permutation[MAX_RANK] = {0}, rank = 0;
    int64_t missing[MAX_RANK];
    size_t missing_count = 0;
    for (int i = 0; i < order->rank; i++) {
        int axis = axis_of(&operand.term, order->labels[i]);
        if (axis < 0) missing[missing_count++] = i;
        else permutation[rank++] = axis;
    }
    Value *value = compose_transpose(builder, operand.value, permutation, rank);
    if (missing_count)
        value = emit(builder, VALUES(value, emit_integers(builder, missing, missing_count)),
                     "Unsqueeze");
    return (Operand){value, *order};
}

// Of two axes with one label, keeps the diagonal: every (n + 1)th element of the two together.
static Operand take_diagonal(Builder *builder, Operand operand, int first, int second) {
    int permutation[MAX_RANK] = {0}, rank = 0;
    Value *dims[MAX_RANK], *size = compose_dim(builder, operand.value, first);
    Term term = {0};
    for (int i = 0; i < operand.term.rank; i++) {
        if (i == first || i == second) continue;
        dims[rank] = compose_dim(builder, operand.value, i);
        term.labels[rank] = operand.term.labels[i];
        permutation[rank++] = i;
    }
    permutation[rank] = first;
    permutation[rank + 1] = second;
    dims[rank] = emit(builder, VALUES(size, size), "Mul");
    term.labels[rank] = operand.term.labels[first];
    term.rank = rank + 1;
    Value *moved = compose_transpose(builder, operand.value, permutation, rank + 2);
    Value *flat = compose_reshape(builder, moved, (Values){dims, term.rank});
    Value *step = compose_with(builder, size, "Add", 1);
    Values slice =
        VALUES(flat, EMIT_INTEGERS(builder, 0), dims[rank], EMIT_INTEGERS(builder, rank), step);
    return (Operand){emit(builder, slice, "Slice"), term};
}

static Operand take_diagonals(Builder *builder, Operand operand) {
    for (int i = 0; i < operand.term.rank; i++) {
        int first = axis_of(&operand.term, operand.term.labels[i]);
        if (first != i) return take_diagonals(builder, take_diagonal(builder, operand, first, i));
    }
    return operand;
}

static Operand sum_all_but(Builder *builder, Operand operand, LabelSet kept) {
    int64_t axes[MAX_RANK];
    size_t count = 0;
    for (int i = 0; i < operand.term.rank; i++)
        if (!(kept & LABEL_BIT(operand.term.labels[i]))) axes[count++] = i;
    if (count == 0) return operand;
    Value *sum = emit(builder, VALUES(operand.value, emit_integers(builder, axes, count)),
                      "ReduceSum keepdims=0");
    return (Operand){sum, term_select(&operand.term, kept)};
}

// A summed axis of size one broadcasts with the other operand's, which MatMul would not do.
static void stretch_summed(Builder *builder, Operand *operand, const Operand *other,
                           LabelSet summed) {
    Value *dims[MAX_RANK];
    bool needed = false;
    for (int i = 0; i < operand->term.rank; i++) {
        int label = operand->term.labels[i];
        Dim own = shape_dim(&operand->value->shape, i);
        bool may_stretch =
            summed & LABEL_BIT(label) && !dim_differs(own, dim_integer(1)) &&
            !dim_equal(own, shape_dim(&other->value->shape, axis_of(&other->term, label)));
        dims[i] = may_stretch ? size_of(builder, other, label) : EMIT_INTEGERS(builder, 1);
        needed |= may_stretch;
    }
    if (!needed) return;
    Value *shape = emit(builder, (Values){dims, operand->term.rank}, "Concat axis=0");
    operand->value = emit(builder, VALUES(operand->value, shape), "Expand");
}

// Arranges an operand as a batch of matrices, whose rows and columns each merge any number of axes.
static Value *as_matrices(Builder *builder, Operand operand, const Term *batch, const Term *rows,
                          const Term *columns) {
    Term order = *batch;
    term_append(&order, rows, ALL_LABELS);
    term_append(&order, columns, ALL_LABELS);
    operand = arrange(builder, operand, &order);
    if (rows->rank == 1 && columns->rank == 1) return operand.value;
    Value *dims[MAX_RANK + 2];
    for (int i = 0; i < batch->rank; i++) dims[i] = compose_dim(builder, operand.value, i);
    for (int side = 0; side < 2; side++) {
        const Term *merged = side ? columns : rows;
        Value *size = EMIT_INTEGERS(builder, 1);
        for (int i = 0; i < merged->rank; i++)
            size =
                emit(builder, VALUES(size, size_of(builder, &operand, merged->labels[i])), "Mul");
        dims[batch->rank + side] = size;
    }
    return compose_reshape(builder, operand.value, (Values){dims, batch->rank + 2});
}

// Multiplies two operands into the first, and sums over the labels that are not kept.
static Status contract(Builder *builder, Operand *left, Operand right, LabelSet kept,
                       Error *error) {
    LabelSet of_left = term_labels(&left->term), of_right = term_labels(&right.term);
    TRY(rank_check(__builtin_popcountll((of_left | of_right) & kept), error));
    Term batch = term_select(&left->term, of_right & kept),
         summed = term_select(&left->term, ~kept);
    Term rows = term_select(&left->term, ~of_right), columns = term_select(&right.term, ~of_left);
    Term order = summed.rank ? batch : left->term;
    if (summed.rank) term_append(&order, &rows, ALL_LABELS);
    term_append(&order, &columns, ALL_LABELS);
    if (summed.rank == 0) {
        Value *first = arrange(builder, *left, &order).value;
        *left = (Operand){
            emit(builder, VALUES(first, arrange(builder, right, &order).value), "Mul"), order};
        return builder->status;
    }
    stretch_summed(builder, left, &right, ~kept);
    stretch_summed(builder, &right, left, ~kept);
    Value *first = as_matrices(builder, *left, &batch, &rows, &summed);
    Value *second = as_matrices(builder, right, &batch, &summed, &columns);
    Value *product = emit(builder, VALUES(first, second), "MatMul");
    if (rows.rank != 1 || columns.rank != 1) {
        Value *dims[MAX_RANK] = {emit_integers(builder, NULL, 0)};
        for (int i = 0; i < order.rank; i++)
            dims[i] = i < batch.rank ? compose_dim(builder, product, i)
                                     : size_of(builder, i < batch.rank + rows.rank ? left : &right,
                                               order.labels[i]);
        product = compose_reshape(builder, product, (Values){dims, (int)maximum(order.rank, 1)});
    }
    *left = (Operand){product, order};
    return builder->status;
}

static LabelSet labels_from(const Operand *operands, int first, int count) {
    LabelSet labels = 0;
    for (int i = first; i < count; i++) labels |= term_labels(&operands[i].term);
    return labels;
}

// Folds the operands into the first. One that shares a label goes next, to put off outer products.
static Status contract_all(Builder *builder, Operand *operands, int count, LabelSet wanted,
                           Error *error) {
    for (int next = 1; next < count; next++) {
        int chosen = next;
        for (int i = count - 1; i >= next; i--)
            if (term_labels(&operands[i].term) & term_labels(&operands[0].term)) chosen = i;
        Operand right = operands[chosen];
        operands[chosen] = operands[next];
        LabelSet kept = wanted | labels_from(operands, next + 1, count);
        operands[0] = sum_all_but(builder, operands[0], kept | term_labels(&right.term));
        right = sum_all_but(builder, right, kept | term_labels(&operands[0].term));
        TRY(contract(builder, &operands[0], right, kept, error));
    }
    operands[0] = sum_all_but(builder, operands[0], wanted);
    return builder->status;
}

// Gives an operand of unknown rank all the axes that its ellipsis may stand for, by adding ones.
// *covered grows to the number that it really stands for.
static Value *fill_ellipsis(Builder *builder, Value *value, const Term *term, int width,
                            Value **covered) {
    Value *rank = emit(builder, VALUES(emit(builder, VALUES(value), "Shape")), "Shape");
    Value *own = compose_with(builder, rank, "Sub", term->rank - width);
    *covered = emit(builder, VALUES(*covered, own), "Max");
    Value *lacking = emit(builder, VALUES(EMIT_INTEGERS(builder, width), own), "Sub");
    Value *ones = emit(builder, VALUES(EMIT_INTEGERS(builder, 1), lacking), "Expand");
    Value *before = emit(builder, VALUES(value), "Shape end=%d", term->ellipsis);
    Value *after = emit(builder, VALUES(value), "Shape start=%d", term->ellipsis);
    return compose_reshape(builder, value, VALUES(before, ones, after));
}

static Value *trim_ellipsis(Builder *builder, Value *value, int position, int width,
                            Value *covered) {
    Value *start = emit(builder, VALUES(EMIT_INTEGERS(builder, position + width), covered), "Sub");
    Value *dims = emit(builder, VALUES(value), "Shape");
    Value *after = emit(builder, VALUES(dims, start, EMIT_INTEGERS(builder, MAX_RANK)), "Slice");
    return compose_reshape(builder, value,
                           VALUES(compose_slice(builder, dims, 0, 0, position), after));
}

static Status einsum_lower(const LowerCall *call, Error *error) {
    const Einsum *einsum = call->attributes;
    Builder *builder = call->builder;
    Equation equation;
    if (equation_parse(einsum->equation, call->inputs, call->input_count, &equation, error))
        return error_prefix(error, "equation '%.80s': ", einsum->equation.bytes);
    Operand operands[MAX_OPERANDS];
    Value *covered = EMIT_INTEGERS(builder, 0);
    ElementType type = call->inputs[0]->shape.type;
    // A sum that is not the last step must not round, or overflow, in a narrow type.
    bool is_stepwise = call->input_count > 2 && type_in(type, TYPES_FLOAT);
    for (int i = 0; i < call->input_count; i++) {
        const Term *term = &equation.inputs[i];
        Value *value =
            compose_cast(builder, call->inputs[i], is_stepwise ? working_type(type) : type);
        if (equation.open_width && term->ellipsis != NO_ELLIPSIS)
            value = fill_ellipsis(builder, value, term, equation.open_width, &covered);
        operands[i] =
            take_diagonals(builder, (Operand){compose_ranked(builder, value, term->rank), *term});
    }
    TRY(contract_all(builder, operands, call->input_count, term_labels(&equation.output), error));
    Value *result = arrange(builder, operands[0], &equation.output).value;
    if (equation.open_width && equation.output.ellipsis != NO_ELLIPSIS)
        result =
            trim_ellipsis(builder, result, equation.output.ellipsis, equation.open_width, covered);
    call->outputs[0] = compose_cast(builder, result, type);
    return builder->status;
}

static const Field einsum_fields[] = {{FIELD(Einsum, equation), .required = true}, {0}};

const Operator einsum_operators[] = {
    {.name = "Einsum",
     .opsets = {12, OPSET_LATEST},
     .signature = "Inputs:T* -> T",
     .types = TYPES_NUMBER,
     ATTRIBUTES(Einsum, einsum_fields, .equation = {"", 0}),
     .lower = einsum_lower},
    {0},
};
