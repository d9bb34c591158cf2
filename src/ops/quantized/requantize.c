// Requantize and LookUp, which fusion makes of element-wise arithmetic on quantised tensors.
#include "ops/expect.h"
#include "ops/neural/arithmetic.h"
#include "ops/quantized.h"

bool activation_is_common(const Formula *formula) {
    static const Function common[] = {FUNCTION_IDENTITY,     FUNCTION_RELU,       FUNCTION_CLAMP,
                                      FUNCTION_LEAKY_RELU,   FUNCTION_SIGMOID,    FUNCTION_TANH,
                                      FUNCTION_HARD_SIGMOID, FUNCTION_HARD_SWISH, FUNCTION_SWISH,
                                      FUNCTION_GELU,         FUNCTION_GELU_TANH};
    for (size_t i = 0; i < COUNT_OF(common); i++)
        if (formula->function == common[i]) return true;
    return false;
}

static Status requantize_type(const ShapeCall *call, Error *error) {
    const Requantize *requantize = call->attributes;
    Function function = requantize->function;
    bool is_binary =
        function == FUNCTION_ADD || function == FUNCTION_SUB || function == FUNCTION_MUL;
    REQUIRE(is_binary || function == FUNCTION_IDENTITY, error,
            "its function is %s, expected Identity, Add, Sub or Mul", function_names[function]);
    for (int i = REQUANTIZE_SECOND; i < REQUANTIZE_SECOND + 2; i++)
        REQUIRE(shape_is_present(&call->inputs[i]) == is_binary, error,
                "%s takes %d operands with their scales", function_names[function], 1 + is_binary);
    ElementType second = call->inputs[REQUANTIZE_SECOND].type;
    ElementType type = call->outputs[0].type = call->inputs[REQUANTIZE_OUTPUT_SCALE + 1].type;
    REQUIRE(type_in(type, TYPES_BYTE) && (!second || type_in(second, TYPES_BYTE)), error,
            "it works on int8 and uint8 only");
    return activation_check(&requantize->activation, error);
}

static Status requantize_shape(const ShapeCall *call, Error *error) {
    for (int i = 0; i < call->input_count; i++)
        if (i != REQUANTIZE_FIRST && i != REQUANTIZE_SECOND)
            TRY(expect_single(&call->inputs[i], "a scale or zero point", error));
    const Shape *second = &call->inputs[REQUANTIZE_SECOND];
    shape_copy_dims(&call->outputs[0], &call->inputs[REQUANTIZE_FIRST]);
    return shape_is_present(second) ? shape_broadcast(&call->outputs[0], second, error) : SARD_OK;
}

static double single(const Tensor *tensor) {
    return tensor_is_present(tensor) ? element_number(tensor->type, tensor->data, 0) : 0;
}

// The operand is followed by its scale and zero point.
static double *dequantized(const RunCall *call, const Tensor *operand) {
    const Tensor *output = &call->outputs[0];
    double *numbers = doubles_zeroed(call->scratch, output->count);
    Tensor stretched = *operand;
    tensor_broadcast(&stretched, output->rank, output->dims);
    for (int64_t i = 0; i < output->count; i++) {
        double byte =
            element_number(operand->type, operand->data, (size_t)tensor_offset(&stretched, i));
        numbers[i] = (float)((byte - single(&operand[2])) * single(&operand[1]));
    }
    return numbers;
}

static Status requantize_reference(const RunCall *call, Error *error) {
    (void)error;
    const Requantize *requantize = call->attributes;
    const Tensor *output = &call->outputs[0], *scale = &call->inputs[REQUANTIZE_OUTPUT_SCALE];
    Function function = requantize->function;
    double *x = dequantized(call, &call->inputs[REQUANTIZE_FIRST]);
    if (function != FUNCTION_IDENTITY) {
        const double *y = dequantized(call, &call->inputs[REQUANTIZE_SECOND]);
        for (int64_t i = 0; i < output->count; i++)
            x[i] = (float)(function == FUNCTION_MUL   ? x[i] * y[i]
                           : function == FUNCTION_ADD ? x[i] + y[i]
                                                      : x[i] - y[i]);
    }
    formula_apply(&requantize->activation, x, (size_t)output->count);
    for (int64_t i = 0; i < output->count; i++)
        x[i] = quantize_round(output->type, (float)x[i] / (float)single(scale), single(scale + 1));
    elements_convert(SARD_FLOAT64, x, output->type, output->data, (size_t)output->count);
    return SARD_OK;
}

static const Field requantize_fields[] = {
    {CHOICE("function", Requantize, function, function_names)}, ACTIVATION_FIELDS(Requantize), {0}};

static Status look_up_type(const ShapeCall *call, Error *error) {
    REQUIRE(type_in(call->inputs[1].type, TYPES_BYTE), error, "the table holds %s, expected bytes",
            element_name(call->inputs[1].type));
    return SARD_OK;
}

static Status look_up_shape(const ShapeCall *call, Error *error) {
    shape_copy_dims(&call->outputs[0], &call->inputs[0]);
    return EXPECT_DIMS(&call->inputs[1], "the table", error, dim_integer(BYTE_VALUES));
}

static Status look_up_reference(const RunCall *call, Error *error) {
    (void)error;
    const uint8_t *x = call->inputs[0].data, *table = call->inputs[1].data;
    for (int64_t i = 0; i < call->inputs[0].count; i++)
        ((uint8_t *)call->outputs[0].data)[i] = table[x[i]];
    return SARD_OK;
}

const Operator requantize_operators[] = {
    {"LookUp", DOMAIN_SARD, .signature = "x:T table:U -> U", .types = TYPES_BYTE,
     .flags = OPERATOR_KEEPS_RANK, .type = look_up_type, .shape = look_up_shape,
     .reference = look_up_reference},
    {"Requantize", DOMAIN_SARD,
     .signature = "y_scale:float y_zero_point:integer a:T a_scale:float a_zero_point:T? b:U? "
                  "b_scale:float? b_zero_point:U? -> own",
     .types = TYPES_BYTE, ATTRIBUTES(Requantize, requantize_fields, .function = FUNCTION_IDENTITY),
     .type = requantize_type, .shape = requantize_shape, .reference = requantize_reference},
    {0},
};
