// The inner loops of quantised models. See kernels.h.
#pragma once

#include "ops/elementwise.h"

// ---- Converting (simd/quantize.c) ----

// How a tensor's bytes stand for floats.
typedef struct {
    float scale;
    int32_t zero;
    bool is_signed;
} Quantization;

// Whether dividing by the scale keeps order and range, so that it can be folded into other factors.
static inline bool scale_is_tame(float scale) { return scale > 1e-15f && scale < 1e15f; }

typedef struct {
    void (*quantize)(const float *input, Quantization quantization, uint8_t *output, int64_t count);
    void (*dequantize)(const uint8_t *input, Quantization quantization, float *output,
                       int64_t count);
    // quantise(activation(a + b)), where the activation clamps and the output's scale is tame. The
    // three quantisations are those of a, b and the output.
    void (*add)(const uint8_t *a, const uint8_t *b, const Quantization *quantizations,
                const Formula *activation, uint8_t *output, int64_t count);
    void (*look_up)(const uint8_t *input, const uint8_t *table, uint8_t *output, int64_t count);
    // Widens the range to hold the input, whose NaNs it passes over.
    void (*widen_range)(const float *input, int64_t count, float *lowest, float *highest);
    // Flips each byte's top bit, which adds 128 to a signed one. It may work in place.
    void (*flip)(const uint8_t *input, uint8_t *output, int64_t count);
} QuantizeKernels;

// ---- Exact products of bytes (simd/quantized_gemm.c) ----

// Products take four bytes of the depth at a time, and a strip of columns at a time.
enum { QUAD = 4, BYTE_PANEL = 16, BYTE_STRIP = 64 };

// Sixteen columns of weights. Whatever their type, they are kept as signed bytes, less a shift.
typedef struct {
    int32_t sums[BYTE_PANEL];
    int32_t shift;
    int32_t is_narrow; // All lie within 64 of zero, so two products with bytes fit a short.
    int32_t run_count; // See simd/runs.h.
    // [depth / QUAD][BYTE_PANEL][QUAD], and then a byte for each quad that describes its run.
    _Alignas(CACHE_LINE) int8_t weights[];
} BytePanel;

// Weights to be packed. Their depth runs through the taps, and within each through the channels,
// which are padded to a QUAD.
typedef struct {
    const uint8_t *bytes;
    bool is_signed;
    int64_t columns, taps, channels;
    int64_t column_stride, tap_stride, channel_stride;
} ByteMatrix;

// A strip of results from the unsigned bytes under a window. A row's bytes come in segments.
typedef struct {
    int64_t rows, columns, segments, depth;
    const uint8_t *const *row_starts;
    const int64_t *segment_offsets;
    int32_t input_zero;

    const char *weights;   // Panels; or for a depthwise product, plain bytes [segment][channel].
    int64_t weight_stride; // Between those panels or segments.
    bool signed_weights;
    const char *upcoming; // The next strip's panels, to be fetched meanwhile.
    void *scratch;

    // For each column.
    _Alignas(CACHE_LINE) int32_t weight_zeros[BYTE_STRIP];
    float scales[BYTE_STRIP], biases[BYTE_STRIP];

    // int32 is the bare sum. The others are activation(sum * scale + bias + residual).
    ElementType type;
    const float *residual; // With the output's stride, or NULL.
    Formula activation;
    Quantization quantization;
    char *output;
    int64_t output_stride;
} ByteStrip;

typedef struct {
    void (*pack)(const ByteMatrix *source, BytePanel *panel); // At most BYTE_PANEL columns.
    void (*multiply)(const ByteStrip *strip);                 // Its depth is a multiple of QUAD.
    // Column i takes byte i of each segment. Those can be read up to a multiple of BYTE_PANEL.
    void (*depthwise)(const ByteStrip *strip);
    void (*maximum)(const ByteStrip *strip);
    size_t scratch_for_a_quad; // What a product needs, for each quad of all its segments.
} ByteKernels;

// ---- Weights of a few bits with a scale for each block (simd/quantized_blocks.c) ----

// The weights keep their bits, in the float panels of kernels.h: [word][PANEL]. Scales and zero
// points are [block][PANEL].
typedef struct {
    int64_t bits, block_size, blocks;
    const uint32_t *words;
    const float *scales;
    ElementType scale_type; // They may be a panel of 16-bit floats.
    const void *zeros;      // NULL for the default.
    bool float_zeros;
} BlockPanel;

// Activations are summed, and if need be quantised, in groups that lie within one block.
enum { MAX_GROUP = 32 };
typedef struct {
    float scale;
    float negated_sum;
} ActivationGroup;

// Rows of activations that are padded to whole blocks: floats, or signed bytes in the order in
// which the weights' bits unfold.
typedef struct {
    char *values;
    ActivationGroup *groups;
    int64_t rows, depth; // Padded.
    int64_t bits, group_size;
    bool are_bytes;
} GroupedRows;

// One panel's columns of a product.
typedef struct {
    BlockPanel panel;
    const float *bias; // Or NULL.
    float *output;
    int64_t output_stride, columns;
} BlockColumns;

typedef struct {
    void (*group)(const float *input, int64_t count, const GroupedRows *rows, int64_t row);
    // Takes one or two. A single row does two at once, since a core reads memory faster from two
    // places that lie far apart.
    void (*multiply)(const GroupedRows *rows, const BlockColumns *parts, int count);
    // Some of its blocks, to a panel of floats.
    void (*decode)(const BlockPanel *panel, int64_t first, int64_t end, float *floats);
} BlockKernels;
