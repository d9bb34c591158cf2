// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.
#include "ops/expect.h"
#include "ops/infer.h"
#include "ops/quantized.h"

#include <math.h>

#define TYPES_WIDE_FLOAT (TYPE_BIT(SARD_FLOAT32) | TYPE_BIT(SARD_FLOAT16) | TYPE_BIT(SARD_BFLOAT16))
#define TYPES_QUANTIZED                                                                        \
    (TYPES_NUMBER & ~(TYPES_WIDE_FLOAT | TYPE_BIT(SARD_FLOAT64) | TYPE_BIT(SARD_FLOAT8_E8M0) | \
                      TYPE_BIT(SARD_INT64) | TYPE_BIT(SARD_UINT64) | TYPE_BIT(SARD_UINT32)))

// ---- Types and shapes ----

static Status quantize_type(const ShapeCall *call, Error *error) {
    const Quantize *quantize = call->attributes;
    ElementType zero = call->inputs[QUANTIZE_ZERO].type, asked = quantize->output_dtype;
    REQUIRE(!zero || !asked || zero == asked, error, "output_dtype is %s, but the zero point is %s",
            element_name(asked), element_name(zero));
    ElementType type = call->outputs[0].type = zero ? zero : asked ? asked : SARD_UINT8;
    REQUIRE(type_in(type, TYPES_QUANTIZED), error, "it cannot quantise to %s", element_name(type));
    REQUIRE(!quantize->precision || type_in(quantize->precision, TYPES_FLOAT), error,
            "precision is %s, expected a floating-point type", element_name(quantize->precision));
    return SARD_OK;
}

static Status dequantize_type(const ShapeCall *call, Error *error) {
    ElementType asked = ((const Quantize *)call->attributes)->output_dtype;
    ElementType type = call->outputs[0].type = asked ? asked : call->inputs[QUANTIZE_SCALE].type;
    REQUIRE(type_in(type, TYPES_WIDE_FLOAT), error,
            "its output would be %s, expected float, float16 or bfloat16", element_name(type));
    return SARD_OK;
}

static Status check_scale(const Quantize *quantize, const Shape *x, const Shape *scale,
                          Error *error) {
    REQUIRE(quantize->block_size >= 0, error, "block_size is %" PRId64 ", expected at least 0",
            quantize->block_size);
    if (!dim_differs(shape_count(scale), dim_integer(1)) &&
        (scale->rank <= 1 || quantize->block_size == 0))
        return SARD_OK;
    int64_t named_axis = x->rank == 1 ? 0 : quantize->axis;
    TRY(axis_check(named_axis, x->rank, error));
    int axis = axis_wrap(named_axis, x->rank);
    if (quantize->block_size == 0) return EXPECT_DIMS(scale, "the scale", error, x->dims[axis]);
    Shape blocks = *x;
    blocks.dims[axis] = dim_divide_up(x->dims[axis], dim_integer(quantize->block_size));
    return expect_like(scale, "the scale", &blocks, error);
}

static Status linear_shape(const ShapeCall *call, Error *error) {
    const Shape *scale = &call->inputs[QUANTIZE_SCALE], *zero = &call->inputs[QUANTIZE_ZERO];
    TRY(check_scale(call->attributes, &call->inputs[QUANTIZE_INPUT], scale, error));
    if (scale->rank <= 1 && !dim_differs(shape_count(scale), dim_integer(1)))
        REQUIRE(!shape_is_present(zero) || !dim_differs(shape_count(zero), shape_count(scale)),
                error, "the zero point has shape %s, but the scale %s", shape_text(zero).text,
                shape_text(scale).text);
    else TRY(expect_like(zero, "the zero point", scale, error));
    return shape_like_input(call, error);
}

ScaleLayout scale_layout(const Quantize *quantize, const Tensor *x, const Tensor *scale) {
    if (scale->count == 1) return (ScaleLayout){1, 1, x->count, 1, 0, 0, 0};
    int axis = x->rank == 1 ? 0 : axis_wrap(quantize->axis, x->rank);
    ScaleLayout layout = {
        count_before(x, axis), x->dims[axis], count_from(x, axis + 1), 1, 0, 1, 0};
    if (quantize->block_size == 0) return layout;
    layout.block = quantize->block_size;
    layout.outer_stride = scale->dims[axis] * layout.inner;
    layout.block_stride = layout.inner;
    layout.inner_stride = 1;
    return layout;
}

// ---- Kernels. They work a piece at a time, since weights are too large to widen whole. ----

enum { PIECE = 256 };

typedef struct {
    double values[PIECE], scales[PIECE], zeros[PIECE];
    int64_t count;
} Piece;

// Fills the piece with the elements from `first` on, each with its scale and zero point.
static void load_piece(const RunCall *call, const ScaleLayout *layout, int64_t first,
                       Piece *piece) {
    const Tensor *x = &call->inputs[QUANTIZE_INPUT], *scale = &call->inputs[QUANTIZE_SCALE];
    const Tensor *zero = &call->inputs[QUANTIZE_ZERO];
    piece->count = minimum(PIECE, x->count - first);
    elements_convert(x->type, (const char *)x->data + (size_t)first * element_size(x->type),
                     SARD_FLOAT64, piece->values, (size_t)piece->count);
    for (int64_t i = 0; i < piece->count;) {
        int64_t row = (first + i) / layout->inner, column = (first + i) % layout->inner;
        size_t at = (size_t)(row / layout->length * layout->outer_stride +
                             row % layout->length / layout->block * layout->block_stride +
                             column * layout->inner_stride);
        int64_t end =
            minimum(piece->count, i + (layout->inner_stride ? 1 : layout->inner - column));
        double factor = element_number(scale->type, scale->data, at);
        double offset = tensor_is_present(zero) ? element_number(zero->type, zero->data, at) : 0;
        for (; i < end; i++) {
            piece->scales[i] = factor;
            piece->zeros[i] = offset;
        }
    }
}

static Status map_pieces(const RunCall *call, void (*map)(const RunCall *call, Piece *piece)) {
    const Tensor *output = &call->outputs[0];
    ScaleLayout layout = scale_layout(call->attributes, output, &call->inputs[QUANTIZE_SCALE]);
    Piece piece;
    for (int64_t first = 0; first < output->count; first += PIECE) {
        load_piece(call, &layout, first, &piece);
        map(call, &piece);
        elements_convert(SARD_FLOAT64, piece.values, output->type,
                         (char *)output->data + (size_t)first * element_size(output->type),
                         (size_t)piece.count);
    }
    return SARD_OK;
}

static double round_to(ElementType type, double number) {
    if (type == SARD_FLOAT64) return number;
    if (type == SARD_FLOAT32) return (float)number;
    return small_float_decode(type, small_float_encode(type, number, false));
}

double quantize_round(ElementType type, double quotient, double zero) {
    return fmin(fmax(nearbyint(quotient) + zero, element_infos[type].lowest),
                element_infos[type].highest);
}

static void quantize_piece(const RunCall *call, Piece *piece) {
    const Quantize *quantize = call->attributes;
    ElementType type = call->outputs[0].type, precision = quantize->precision;
    if (!precision) precision = call->inputs[QUANTIZE_SCALE].type;
    if (!type_in(precision, TYPES_WIDE_FLOAT)) precision = SARD_FLOAT64;
    bool saturates = quantize->saturate || element_infos[type].bits < 8;
    for (int64_t i = 0; i < piece->count; i++) {
        double quotient = round_to(precision, round_to(precision, piece->values[i]) /
                                                  round_to(precision, piece->scales[i]));
        double zero = piece->zeros[i];
        if (type_in(type, TYPES_INTEGER)) piece->values[i] = quantize_round(type, quotient, zero);
        else
            piece->values[i] = small_float_decode(
                type, small_float_encode(type, zero == 0 ? quotient : quotient + zero, saturates));
    }
}

static void dequantize_piece(const RunCall *call, Piece *piece) {
    (void)call;
    for (int64_t i = 0; i < piece->count; i++)
        piece->values[i] = (float)(piece->values[i] - piece->zeros[i]) * (float)piece->scales[i];
}

static Status quantize_reference(const RunCall *call, Error *error) {
    (void)error;
    return map_pieces(call, quantize_piece);
}

static Status dequantize_reference(const RunCall *call, Error *error) {
    (void)error;
    return map_pieces(call, dequantize_piece);
}

// ---- DynamicQuantizeLinear ----

void dynamic_quantization(float lowest, float highest, float *scale, uint8_t *zero) {
    *scale = highest == lowest ? 1 : (highest - lowest) / UINT8_MAX;
    *zero = (uint8_t)quantize_round(SARD_UINT8, -lowest / *scale, 0);
}

static Status dynamic_shape(const ShapeCall *call, Error *error) {
    (void)error;
    shape_copy_dims(&call->outputs[0], &call->inputs[0]);
    call->outputs[1].rank = call->outputs[2].rank = 0;
    return SARD_OK;
}

static Status dynamic_reference(const RunCall *call, Error *error) {
    (void)error;
    const float *x = call->inputs[0].data;
    uint8_t *y = call->outputs[0].data, *zero = call->outputs[2].data;
    float lowest = 0, highest = 0, *scale = call->outputs[1].data;
    for (int64_t i = 0; i < call->inputs[0].count; i++) {
        lowest = fminf(lowest, x[i]);
        highest = fmaxf(highest, x[i]);
    }
    dynamic_quantization(lowest, highest, scale, zero);
    for (int64_t i = 0; i < call->inputs[0].count; i++)
        y[i] = (uint8_t)quantize_round(SARD_UINT8, x[i] / *scale, *zero);
    return SARD_OK;
}

static const Field quantize_fields[] = {
    {FIELD(Quantize, axis)},      {FIELD(Quantize, block_size)}, {FIELD(Quantize, output_dtype)},
    {FIELD(Quantize, precision)}, {FIELD(Quantize, saturate)},   {0}};
static const Field dequantize_fields[] = {
    {FIELD(Quantize, axis)}, {FIELD(Quantize, block_size)}, {FIELD(Quantize, output_dtype)}, {0}};

// Microsoft's twins came first for some types, and mean the same.
static Status lower_to_standard(const LowerCall *call, Error *error) {
    (void)error;
    return lower_to(call, (Values){call->inputs, call->input_count}, call->entry->name,
                    call->attributes);
}

const Operator linear_quantization_operators[] = {
    {"QuantizeLinear", .opsets = {10, OPSET_LATEST},
     .signature = "x:number y_scale:number y_zero_point:T? -> own", .types = TYPES_QUANTIZED,
     .flags = OPERATOR_KEEPS_RANK,
     ATTRIBUTES(Quantize, quantize_fields, .axis = 1, .saturate = true), .type = quantize_type,
     .shape = linear_shape, .reference = quantize_reference},
    {"DequantizeLinear", .opsets = {10, OPSET_LATEST},
     .signature = "x:T x_scale:real x_zero_point:T? -> own", .types = TYPES_QUANTIZED,
     .flags = OPERATOR_KEEPS_RANK, ATTRIBUTES(Quantize, dequantize_fields, .axis = 1),
     .type = dequantize_type, .shape = linear_shape, .reference = dequantize_reference},
    {"DynamicQuantizeLinear", .opsets = {11, OPSET_LATEST},
     .signature = "x:float -> uint8 float uint8", .shape = dynamic_shape,
     .reference = dynamic_reference},
    {"QuantizeLinear", DOMAIN_MICROSOFT, .signature = "x:real y_scale:real y_zero_point:T? -> own",
     .types = TYPES_QUANTIZED, ATTRIBUTES(Quantize, quantize_fields, .axis = 1, .saturate = true),
     .lower = lower_to_standard},
    {"DequantizeLinear", DOMAIN_MICROSOFT, .signature = "x:T x_scale:real x_zero_point:T? -> own",
     .types = TYPES_QUANTIZED, ATTRIBUTES(Quantize, dequantize_fields, .axis = 1),
     .lower = lower_to_standard},
    {0},
};
