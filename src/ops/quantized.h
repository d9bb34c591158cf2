// The quantised operators that back ends meet. The QLinear forms and the vendors' 8-bit operators
// are lowered to DequantizeLinear, a float operator and QuantizeLinear.
#pragma once

#include "ops/convolution.h"
#include "ops/matmul.h"

#define TYPES_BYTE (TYPE_BIT(SARD_INT8) | TYPE_BIT(SARD_UINT8))

// QuantizeLinear(x, scale, zero?) = saturate(round(x / scale) + zero), the lowest integer for NaN
// DequantizeLinear(x, scale, zero?) = (x - zero) * scale
// DynamicQuantizeLinear(x) -> uint8, scale, zero; it has no attributes.
enum { QUANTIZE_INPUT, QUANTIZE_SCALE, QUANTIZE_ZERO };

typedef struct {
    int64_t axis, block_size;
    ElementType output_dtype; // May be undefined: take the type from the node's output.
    ElementType precision;    // Of the division. Undefined means the scale's type.
    bool saturate;            // For 8-bit floats.
} Quantize;

// Which scale and zero point serve an element. With x seen as [outer, length, inner], those of
// x[o, i, j] are at o * outer_stride + i / block * block_stride + j * inner_stride.
typedef struct {
    int64_t outer, length, inner, block;
    int64_t outer_stride, block_stride, inner_stride; // All zero for one scale.
} ScaleLayout;

// The shapes have been checked.
ScaleLayout scale_layout(const Quantize *quantize, const Tensor *x, const Tensor *scale);

// An integer type's value for x / scale.
double quantize_round(ElementType type, double quotient, double zero);

// DynamicQuantizeLinear's choice for values from `lowest` to `highest`, which include zero.
void dynamic_quantization(float lowest, float highest, float *scale, uint8_t *zero);

// MatMulInteger (with a MatMul struct) and ConvInteger (with a Conv struct) give the exact int32
// product of x - x_zero and weights - weights_zero.
//
// The other inputs, and the activation, are fused, and only ever for the CPU. With a scale the
// result is the float activation(product * scale + bias + residual), where scale and bias have one
// element or one for each output channel, and the residual has the product's shape; a matrix
// product's need only have its rank and its columns, and broadcast with it. With an output scale
// and zero point, of one element each, that result is quantised in turn.
enum {
    INTEGER_INPUT,
    INTEGER_WEIGHTS,
    INTEGER_INPUT_ZERO,
    INTEGER_WEIGHTS_ZERO,
    INTEGER_SCALE,
    INTEGER_BIAS,
    INTEGER_RESIDUAL,
    INTEGER_OUTPUT_SCALE,
    INTEGER_OUTPUT_ZERO,
    INTEGER_INPUT_COUNT
};

Formula *integer_product_activation(const Node *product);

// Whether it is among the activations that are worth fusing into quantised operators.
bool activation_is_common(const Formula *formula);

// Requantize(y_scale, y_zero, a, a_scale, a_zero?, b?, b_scale?, b_zero?) =
//     quantised activation(function(dequantised a, dequantised b))
// on bytes with one scale each. It is in Sard's domain, and fusion makes it only for the CPU.
enum {
    REQUANTIZE_OUTPUT_SCALE = 0,
    REQUANTIZE_FIRST = 2,
    REQUANTIZE_SECOND = 5,
    REQUANTIZE_INPUT_COUNT = 8
};

typedef struct {
    Function function; // Add, Sub or Mul; or Identity, which takes no b.
    Formula activation;
} Requantize;

// LookUp(x, table) replaces each byte of x, read as unsigned, by that entry of 256 bytes. Fusion
// makes it of any function of one quantised tensor.
enum { BYTE_VALUES = 256 };

// MatMulNBits(a, b, scales, zeros?, groups?, bias?) = a @ transpose(weights) + bias
//
// b is uint8 [columns, blocks, block_size * bits / 8], low bits first, and weight = (q - zero) *
// scale with one scale and zero point for each column and block. uint8 zeros are packed like b,
// each column's padded to a byte; float zeros are not; without any, zero is 2^(bits - 1). `groups`
// gives the block of each of the `depth` rows. A b without elements stands for zeros.
enum { NBITS_A, NBITS_B, NBITS_SCALES, NBITS_ZEROS, NBITS_GROUPS, NBITS_BIAS };

typedef struct {
    int64_t depth, columns;   // K and N.
    int64_t bits, block_size; // 2, 4 or 8; a power of two from 16.
    int64_t accuracy_level;   // 4 allows `a` to be rounded to 8 bits.
    int64_t weight_prepacked; // Always zero.
} MatMulNBits;

// Element `index` of a row of 2-, 4- or 8-bit fields.
static inline int packed_field(const uint8_t *row, int64_t index, int64_t bits) {
    return (row[index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1);
}

// The zero point of one block of one column. `zeros` may be absent.
double nbits_zero(const MatMulNBits *product, const Tensor *zeros, int64_t column, int64_t block);

// GatherBlockQuantized(data, indices, scales, zeros?) = Gather(dequantised data, indices). uint8
// data and zeros hold 8 / bits fields a byte along their last axis, and their default zero is
// 2^(bits - 1); that of other types is 0. A block size of zero means the whole axis.
typedef struct {
    int64_t gather_axis, quantize_axis, block_size, bits;
} GatherBlockQuantized;
