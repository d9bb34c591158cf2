// Running totals along an axis: CumSum, CumProd and LogCumSumExp.
#include "ops/expect.h"
#include "ops/reduce.h"
#include "ops/tensor/lists.h"

#include <math.h>

static const Field cumulative_fields[] = {
    {FIELD(Cumulative, exclusive)}, {FIELD(Cumulative, reverse)}, {0}};

static Status cumulative_shape(const ShapeCall *call, Error *error) {
    shape_copy_dims(&call->outputs[0], &call->inputs[0]);
    TRY(expect_single(&call->inputs[1], "axis", error));
    Dim axis = shape_element(&call->inputs[1], 0);
    return dim_is_integer(axis) ? axis_check(axis.number, call->inputs[0].rank, error) : SARD_OK;
}

// An element of any wide type. Integers wrap around alike with or without a sign.
typedef union {
    double real;
    uint64_t integer;
} Wide;

static Wide add_reals(Wide a, Wide b) { return (Wide){.real = a.real + b.real}; }
static Wide add_integers(Wide a, Wide b) { return (Wide){.integer = a.integer + b.integer}; }
static Wide multiply_reals(Wide a, Wide b) { return (Wide){.real = a.real * b.real}; }
static Wide multiply_integers(Wide a, Wide b) { return (Wide){.integer = a.integer * b.integer}; }

static Wide add_logarithms(Wide a, Wide b) {
    if (a.real == b.real) return (Wide){.real = a.real + M_LN2}; // Infinities have no difference.
    return (Wide){.real = fmax(a.real, b.real) + log1p(exp(-fabs(a.real - b.real)))};
}

static void accumulate(const RunCall *call, int64_t axis, Cumulative cumulative, Wide neutral,
                       Wide (*combine)(Wide, Wide)) {
    const Wide *input = call->inputs[0].data;
    Wide *output = call->outputs[0].data;
    Lines lines = lines_along(&call->inputs[0], axis);
    for (int64_t line = 0; line < lines.count; line++) {
        Wide total = neutral;
        int64_t start = line_start(&lines, line);
        for (int64_t i = 0; i < lines.length; i++) {
            int64_t at = start + (cumulative.reverse ? lines.length - 1 - i : i) * lines.stride;
            Wide next = combine(total, input[at]);
            output[at] = cumulative.exclusive ? total : next;
            total = next;
        }
    }
}

static Status cumulative_reference(const RunCall *call, Error *error) {
    (void)error;
    const Cumulative *cumulative = call->attributes;
    int64_t axis = *(const int64_t *)call->inputs[1].data;
    bool multiplies = node_is(call->node, "CumProd");
    if (call->inputs[0].type == SARD_FLOAT64)
        accumulate(call, axis, *cumulative, (Wide){.real = multiplies},
                   multiplies ? multiply_reals : add_reals);
    else
        accumulate(call, axis, *cumulative, (Wide){.integer = multiplies},
                   multiplies ? multiply_integers : add_integers);
    return SARD_OK;
}

typedef struct {
    int64_t axis;
} LogCumSumExp;

static const Field logarithmic_fields[] = {{FIELD(LogCumSumExp, axis)}, {0}};

static Status logarithmic_shape(const ShapeCall *call, Error *error) {
    const LogCumSumExp *logarithmic = call->attributes;
    shape_copy_dims(&call->outputs[0], &call->inputs[0]);
    return axis_check(logarithmic->axis, call->inputs[0].rank, error);
}

static Status logarithmic_reference(const RunCall *call, Error *error) {
    (void)error;
    const LogCumSumExp *logarithmic = call->attributes;
    accumulate(call, logarithmic->axis, (Cumulative){0}, (Wide){.real = -INFINITY}, add_logarithms);
    return SARD_OK;
}

#define CUMULATIVE                                                           \
    .signature = "x:T axis:index! -> T", .types = TYPES_NUMBER,              \
    .flags = OPERATOR_WIDENS | OPERATOR_SYMBOLIC | OPERATOR_KEEPS_RANK,      \
    ATTRIBUTES(Cumulative, cumulative_fields, 0), .shape = cumulative_shape, \
    .reference = cumulative_reference

const Operator cumulative_operators[] = {
    {"CumSum", CUMULATIVE},
    {"CumProd", CUMULATIVE},
    {"LogCumSumExp", .signature = "X:T -> T", .types = TYPES_FLOAT, .flags = OPERATOR_WIDENS,
     ATTRIBUTES(LogCumSumExp, logarithmic_fields, 0), .shape = logarithmic_shape,
     .reference = logarithmic_reference},
    {0},
};
