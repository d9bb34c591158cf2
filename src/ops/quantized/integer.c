// MatMulInteger and ConvInteger. They borrow the shapes and the arithmetic of MatMul and Conv,
// whose reference kernels work in doubles and so are exact on bytes.
#include "ops/evaluate.h"
#include "ops/neural/arithmetic.h"
#include "ops/neural/sliding.h"
#include "ops/quantized.h"

// Along which axes a vector of zero points or scales lies. They may count from the end.
typedef struct {
    const char *float_operator;
    int input, weights, output;
} Roles;

static Roles roles_of(const Node *node) {
    if (node_is(node, "ConvInteger")) return (Roles){"Conv", 1, 0, 1};
    return (Roles){"MatMul", -2, ((const MatMul *)node->attributes)->transpose_b ? -2 : -1, -1};
}

Formula *integer_product_activation(const Node *product) {
    return node_is(product, "ConvInteger") ? &((Conv *)product->attributes)->activation
                                           : &((MatMul *)product->attributes)->activation;
}

static Status integer_type(const ShapeCall *call, Error *error) {
    const Shape *inputs = call->inputs;
    ElementType weights = inputs[INTEGER_WEIGHTS].type, output = inputs[INTEGER_OUTPUT_ZERO].type;
    REQUIRE(type_in(weights, TYPES_BYTE), error, "the weights hold %s, expected int8 or uint8",
            element_name(weights));
    REQUIRE(!output || type_in(output, TYPES_BYTE), error,
            "the output's zero point holds %s, expected int8 or uint8", element_name(output));
    REQUIRE(!output == !shape_is_present(&inputs[INTEGER_OUTPUT_SCALE]), error,
            "the output's scale and zero point must be given together");
    bool scaled = shape_is_present(&inputs[INTEGER_SCALE]);
    REQUIRE(scaled || !(output || shape_is_present(&inputs[INTEGER_BIAS]) ||
                        shape_is_present(&inputs[INTEGER_RESIDUAL]) ||
                        integer_product_activation(call->node)->function != FUNCTION_IDENTITY),
            error, "nothing can be fused into it without a scale");
    call->outputs[0].type = output ? output : scaled ? SARD_FLOAT32 : SARD_INT32;
    return activation_check(integer_product_activation(call->node), error);
}

// One element, a vector along the axis, or something that broadcasts to the target.
static Status expect_along(const Shape *shape, const char *name, const Shape *target, int axis,
                           Error *error) {
    if (!shape_is_present(shape) || !dim_differs(shape_count(shape), dim_integer(1)))
        return SARD_OK;
    if (shape->rank > 1) return expect_broadcast(shape, name, target, error);
    return EXPECT_DIMS(shape, name, error,
                       target->rank > 1 ? shape_dim(target, axis) : dim_integer(1));
}

static Status expect_channels(const Shape *shape, const char *name, const Shape *output, int axis,
                              Error *error) {
    TRY(expect_rank(shape, name, 0, 1, error));
    if (output->rank == 1 && dim_differs(shape_count(shape), dim_integer(1)))
        return EXPECT_DIMS(shape, name, error, output->dims[0]);
    return expect_along(shape, name, output, axis, error);
}

static Status add_residual_shape(const ShapeCall *call, Error *error) {
    const Shape *residual = &call->inputs[INTEGER_RESIDUAL];
    Shape *output = &call->outputs[0];
    if (!shape_is_present(residual) || node_is(call->node, "ConvInteger") || output->rank < 2 ||
        residual->rank != output->rank)
        return expect_like(residual, "the residual", output, error);
    Shape expected = *residual;
    expected.dims[output->rank - 1] = output->dims[output->rank - 1];
    TRY(expect_like(residual, "the residual", &expected, error));
    return shape_broadcast(output, residual, error);
}

static Status integer_shape(const ShapeCall *call, Error *error) {
    Roles roles = roles_of(call->node);
    const Shape *inputs = call->inputs, *output = &call->outputs[0];
    Shape absent = shape_unranked(SARD_UNDEFINED);
    ShapeCall plain = *call;
    plain.inputs = (Shape[]){inputs[INTEGER_INPUT], inputs[INTEGER_WEIGHTS], absent, absent};
    plain.input_count = 4;
    TRY(operator_newest(roles.float_operator)->shape(&plain, error));

    TRY(expect_along(&inputs[INTEGER_INPUT_ZERO], "the input's zero point", &inputs[INTEGER_INPUT],
                     roles.input, error));
    TRY(expect_along(&inputs[INTEGER_WEIGHTS_ZERO], "the weights' zero point",
                     &inputs[INTEGER_WEIGHTS], roles.weights, error));
    TRY(expect_channels(&inputs[INTEGER_SCALE], "the scale", output, roles.output, error));
    TRY(expect_channels(&inputs[INTEGER_BIAS], "the bias", output, roles.output, error));
    TRY(add_residual_shape(call, error));
    TRY(expect_single(&inputs[INTEGER_OUTPUT_SCALE], "the output's scale", error));
    return expect_single(&inputs[INTEGER_OUTPUT_ZERO], "the output's zero point", error);
}

// Doubles with the target's shape, from what expect_along has accepted, or zeros.
static double *spread(const Tensor *given, const Tensor *target, int axis, Arena *scratch) {
    Tensor dense = tensor_dense(SARD_FLOAT64, target->rank, target->dims,
                                doubles_zeroed(scratch, target->count));
    if (!tensor_is_present(given) || target->count == 0) return dense.data;
    double *numbers = doubles_zeroed(scratch, given->count);
    elements_convert(given->type, given->data, SARD_FLOAT64, numbers, (size_t)given->count);
    Tensor source =
        tensor_dense(SARD_FLOAT64, given->count == 1 ? 0 : given->rank, given->dims, numbers);
    if (source.rank == 1)
        for (int i = axis_wrap(axis, target->rank) + 1; i < target->rank; i++)
            source.dims[source.rank++] = 1;
    tensor_broadcast(&source, target->rank, target->dims);
    tensor_copy(&source, &dense);
    return dense.data;
}

static Tensor centred(const Tensor *bytes, const Tensor *zero, int axis, Arena *scratch) {
    double *numbers = spread(zero, bytes, axis, scratch);
    const int64_t *wide = tensor_widen(bytes, scratch).data;
    for (int64_t i = 0; i < bytes->count; i++) numbers[i] = (double)wide[i] - numbers[i];
    return tensor_dense(SARD_FLOAT64, bytes->rank, bytes->dims, numbers);
}

static void apply_fused(const RunCall *call, int axis, const Tensor *product) {
    const Tensor *inputs = call->inputs;
    const double *scales = spread(&inputs[INTEGER_SCALE], product, axis, call->scratch);
    const double *biases = spread(&inputs[INTEGER_BIAS], product, axis, call->scratch);
    const double *residuals = spread(&inputs[INTEGER_RESIDUAL], product, axis, call->scratch);
    double *numbers = product->data;
    for (int64_t i = 0; i < product->count; i++)
        numbers[i] = numbers[i] * scales[i] + biases[i] + residuals[i];
    formula_apply(integer_product_activation(call->node), numbers, (size_t)product->count);

    const Tensor *zero = &inputs[INTEGER_OUTPUT_ZERO];
    if (!tensor_is_present(zero)) return;
    float scale = *(const float *)inputs[INTEGER_OUTPUT_SCALE].data;
    double offset = element_number(zero->type, zero->data, 0);
    for (int64_t i = 0; i < product->count; i++)
        numbers[i] = quantize_round(zero->type, (float)numbers[i] / scale, offset);
}

static Status integer_reference(const RunCall *call, Error *error) {
    Roles roles = roles_of(call->node);
    const Tensor *inputs = call->inputs, *output = &call->outputs[0];
    Tensor operands[4] = {
        centred(&inputs[INTEGER_INPUT], &inputs[INTEGER_INPUT_ZERO], roles.input, call->scratch),
        centred(&inputs[INTEGER_WEIGHTS], &inputs[INTEGER_WEIGHTS_ZERO], roles.weights,
                call->scratch)};
    Tensor product = tensor_dense(SARD_FLOAT64, output->rank, output->dims,
                                  doubles_zeroed(call->scratch, output->count));

    // A residual of zeros stretches the product as the real one does.
    if (tensor_is_present(&inputs[INTEGER_RESIDUAL]))
        operands[MATMUL_RESIDUAL] = tensor_dense(SARD_FLOAT64, output->rank, output->dims,
                                                 doubles_zeroed(call->scratch, output->count));

    Node plain = {.entry = operator_newest(roles.float_operator)};
    plain.attributes = arena_copy(call->scratch, call->attributes, 1, plain.entry->attributes_size);
    *integer_product_activation(
        &(Node){.entry = call->node->entry, .attributes = plain.attributes}) = (Formula){0};
    TRY(node_run_reference(
        &(RunCall){&plain, plain.attributes, operands, &product, 4, 1, call->scratch}, error));

    if (tensor_is_present(&inputs[INTEGER_SCALE])) apply_fused(call, roles.output, &product);
    elements_convert(SARD_FLOAT64, product.data, output->type, output->data, (size_t)output->count);
    return SARD_OK;
}

static Status conv_prepare(Arena *arena, void *attributes, Error *error) {
    return operator_newest("Conv")->prepare(arena, attributes, error);
}

static const Field matmul_fields[] = {
    {FIELD(MatMul, transpose_b), .fused = true}, ACTIVATION_FIELDS(MatMul), {0}};
static const Field conv_fields[] = {
    WINDOW_FIELDS(Conv), {FIELD(Conv, group)}, ACTIVATION_FIELDS(Conv), {0}};

#define FUSED_INPUTS \
    " scale:float? bias:float? residual:float? y_scale:float? y_zero_point:integer? -> own"

const Operator integer_product_operators[] = {
    {"MatMulInteger", .opsets = {10, OPSET_LATEST},
     .signature = "A:T B:U a_zero_point:T? b_zero_point:U?" FUSED_INPUTS, .types = TYPES_BYTE,
     .fused_inputs = INTEGER_INPUT_COUNT - INTEGER_SCALE,
     ATTRIBUTES(MatMul, matmul_fields, .alpha = 1), .type = integer_type, .shape = integer_shape,
     .reference = integer_reference},
    {"ConvInteger", .opsets = {10, OPSET_LATEST},
     .signature = "x:T w:U x_zero_point:T? w_zero_point:U?" FUSED_INPUTS, .types = TYPES_BYTE,
     .fused_inputs = INTEGER_INPUT_COUNT - INTEGER_SCALE, .flags = OPERATOR_KEEPS_RANK,
     ATTRIBUTES(Conv, conv_fields, .group = 1), .prepare = conv_prepare, .type = integer_type,
     .shape = integer_shape, .reference = integer_reference},
    {0},
};
