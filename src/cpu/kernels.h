// The inner loops, which exist once for each instruction set. Each runs on one thread, allocates
// nothing, and needs neither alignment nor padding.
#pragma once

#include "cpu/quantized_kernels.h"
#include "cpu/training_kernels.h"
#include "cpu/tree_kernels.h"
#include "ops/elementwise.h"
#include "ops/fourier.h"
#include "ops/reduce.h"
#include "ops/window.h"

// ---- The matrix product (simd/gemm.c) ----

// The right-hand matrix is packed in panels of this many columns: [panel][depth][PANEL], with zeros
// beyond the last column. The layout is the same for every instruction set.
enum { PANEL = 16 };

// What turns a sum into a result: activation(alpha * sum + bias + residual).
typedef struct {
    float alpha;
    const float *bias;     // One for each column, or NULL.
    const float *residual; // Or NULL.
    int64_t residual_stride;
    Formula activation;
} Epilogue;

// A long sum is made of pieces of at most this depth, each summed from zero, which keeps its
// rounding error from growing. The shape alone fixes the pieces, so threads and caches change no
// result.
enum { DEPTH_PIECE = 768 };

// A product small enough for its panels to stay in the cache. Each left-hand row comes in segments
// of equal depth, which for a convolution are the pixels under its window.
typedef struct {
    int64_t rows, columns, segments, depth;
    const float *left; // One segment, with rows this far apart;
    int64_t left_stride;
    const float *const *row_table; // or if set, [segment][row], each plus row_offset.
    int64_t row_offset;
    const int64_t *offsets; // If set with a table of one segment: where each element is in its row.
    const float
        *padding; // What the table holds for a row of zeros. A tile of nothing else is skipped.
    const float *panels;
    int64_t panel_stride;
    float *output;
    int64_t output_stride;
    bool resume;              // The output holds the sums of an earlier part of the depth.
    const Epilogue *epilogue; // NULL stores the bare sums.
    const float *upcoming;    // The next block's panels, to be fetched meanwhile, or NULL.
} GemmBlock;

// A matrix with any strides, in floats, that may be unaligned.
typedef struct {
    const char *bytes;
    int64_t rows, columns;
    int64_t row_stride, column_stride;
} Matrix;

typedef struct {
    void (*multiply)(const GemmBlock *block);
    void (*pack)(const Matrix *source, float *panels, int64_t panel_stride);
    // Copies any four-byte elements to rows of the given stride.
    void (*copy)(const Matrix *source, void *target, int64_t target_stride);
} GemmKernels;

// ---- Weights of 16 bits (simd/halves.c) ----

// Such a panel holds a pair of rows in the room of one, with zeros after an odd depth. Two rows of
// float16 follow each other. Of bfloat16, each column has both in one word, the first in its low
// half.
typedef struct {
    // From and to one panel of floats. Only bfloat16 is rounded: a float16 must fit.
    void (*narrow)(ElementType type, const float *panel, int64_t depth, float *pairs);
    void (*widen)(ElementType type, const float *pairs, int64_t depth, float *panel);
    bool (*all_fit)(ElementType type, const void *floats, int64_t count);
    // As halves_convert, between plain rows of floats and of 16-bit floats.
    void (*convert)(ElementType from, const void *source, ElementType to, void *target,
                    int64_t count);
    // The bare sums of a block's first row, which has one segment of any depth.
    void (*multiply_row)(ElementType type, const GemmBlock *block);
} HalfKernels;

// ---- Element-wise functions (simd/map.c) ----

// The output may be an operand.
typedef void (*MapKernel)(const Formula *formula, const float *const *operands, float *output,
                          int64_t count);

typedef struct {
    MapKernel functions[FUNCTION_COUNT]; // NULL where there is no vector form.
    void (*fill)(float value, float *output, int64_t count);
} MapKernels;

// Applies a function without parameters, of one operand or two.
static inline void map_pair(const MapKernels *map, Function function, const float *a,
                            const float *b, float *output, int64_t count) {
    map->functions[function](&(Formula){function, 0, 0}, (const float *[]){a, b}, output, count);
}

// ---- The same for other types, and tests of floats (simd/loops.c) ----

// Takes three operands, whatever it uses of them, and the output is none of those.
typedef void (*Loop)(const void *const *operands, void *output, int64_t count);

enum { LOOP_TYPES = SARD_FLOAT64 + 1 };

// NULL where there is none.
typedef struct {
    // By the last operand's type and then the function. No integer divisor may be zero.
    const Loop *functions[LOOP_TYPES];
    Loop casts[LOOP_TYPES][LOOP_TYPES]; // As elements_convert.
} LoopKernels;

// ---- The product of doubles (simd/doubles.c) ----

// alpha * left @ right + bias, with some depth. The left-hand rows and the output are dense.
typedef struct {
    const double *left, *right, *bias; // The bias may be NULL.
    double *output;
    int64_t rows, depth, columns;
    int64_t left_stride, right_row_stride, right_column_stride;
    double alpha;
} DoubleProduct;

typedef struct {
    void (*multiply)(const DoubleProduct *product);
} DoubleKernels;

// ---- A few vectors by a matrix that is not packed (simd/thin.c) ----

enum { MOST_THIN_VECTORS = 8 };

// The matrix is read once. No result depends on which other vectors come along.
typedef struct {
    const float *matrix;
    int64_t rows, columns, stride;
    int count;
    const float *const *vectors;
    float *const *outputs;
} ThinProduct;

typedef struct {
    void (*dot)(const ThinProduct *product); // output[i] = vector . matrix[i]
    void (*mix)(const ThinProduct *product); // output = sum of vector[i] * matrix[i]
} ThinKernels;

// ---- Along rows (simd/rows.c) ----

typedef enum {
    SOFTMAX_PROBABILITIES,
    SOFTMAX_LOGARITHMS,
    SOFTMAX_WEIGHTS, // Probabilities for a product, which are never subnormal.
} SoftmaxForm;

enum { LONGEST_SEARCH = 1 << 24 }; // Positions are counted in floats.

// The output may be the input in each.
typedef struct {
    // softmax(scale * input + bias). The bias may be NULL. Returns whether the
    // result is free of NaN.
    bool (*softmax)(const float *input, float scale, const float *bias, SoftmaxForm form,
                    float *output, int64_t count);
    // The same for each column, in place and without a scale or a bias.
    void (*softmax_columns)(SoftmaxForm form, float *scores, int64_t rows, int64_t stride,
                            int64_t columns);
    // The mean (zero unless centred), and 1 / sqrt(mean square about it + epsilon).
    void (*moments)(const float *input, int64_t count, bool centred, float epsilon, float *mean,
                    float *inverse_deviation);
    // (input - mean) * factor * scale + bias. Either vector may be NULL; a missing bias is `shift`.
    void (*normalize)(const float *input, float mean, float factor, const float *scale,
                      const float *bias, float shift, float *output, int64_t count);
    // For each column: its mean, and the sum of its squares about that.
    void (*column_moments)(const float *input, int64_t rows, int64_t stride, int64_t columns,
                           float *means, float *squares);
    // (input - means) * factors + bias
    void (*normalize_columns)(const float *input, const float *means, const float *factors,
                              const float *bias, float *output, int64_t count);
    // A sum, sum of squares, L1 norm, maximum or minimum: of one row, or of each column.
    float (*reduce_row)(Reduction reduction, const float *input, int64_t count);
    void (*reduce_columns)(Reduction reduction, const float *input, int64_t rows, int64_t stride,
                           float *output, int64_t columns);
    // Likewise, where the extreme lies.
    int64_t (*search_row)(const ArgExtreme *search, const float *input, int64_t count);
    void (*search_columns)(const ArgExtreme *search, const float *input, int64_t rows,
                           int64_t stride, int64_t *output, int64_t columns);
} RowKernels;

// ---- Windows over channels-last images (simd/sliding.c) ----

// One row of the output.
typedef struct {
    const float *input; // The first input row that the window meets, at its first pixel.
    int64_t rows;       // How many the window meets, and how far apart they are.
    int64_t row_stride, pixel_stride;
    // If the rows lie in a ring: where it ends, counted from `input`, and its size. Otherwise
    // zeros.
    int64_t ring_end, ring_size;
    WindowAxis across;
    int64_t channels, group; // Each channel of a convolution reads all those of its group.
    float *output;
    int64_t output_stride; // From pixel to pixel.
} SlidingRow;

typedef struct {
    // The weights are panels whose depth runs through a group's channels and then the taps. They
    // start at the first row met. Groups of 4, 8 or 16 need three adjacent taps and a stride of 1
    // or 2.
    void (*depthwise)(const SlidingRow *row, const float *panels, int64_t panel_stride,
                      const Epilogue *epilogue);
    void (*max_pool)(const SlidingRow *row);
    // Divides by counted_rows times the taps that count.
    void (*average_pool)(const SlidingRow *row, int64_t counted_rows, bool count_padding);
} SlidingKernels;

// The taps of one output's window that fall on positions low to high - 1 of the input.
typedef struct {
    int64_t first, end;
} TapRange;

static inline TapRange taps_within(const WindowAxis *axis, int64_t output, int64_t low,
                                   int64_t high) {
    int64_t start = output * axis->stride - axis->pad_before, step = axis->dilation;
    int64_t before = maximum(low - start, 0), room = maximum(high - start, 0);
    if (step > 1) before = divide_up(before, step), room = divide_up(room, step);
    int64_t end = minimum(room, axis->kernel);
    return (TapRange){minimum(before, end), end};
}

// ---- Winograd's convolution for 3x3 filters (simd/winograd.c) ----

// A tile of `size` by `size` outputs (2 or 4) takes size + 2 inputs each way, and as many products
// for each pair of channels. Each function does one tile, whose transform lies `stride` apart from
// one of those positions to the next.
enum { MAX_WINOGRAD_SPAN = 6 };

// The points at which tiles of four are evaluated. Stored weights depend on them.
#define WINOGRAD_A 0.625f
#define WINOGRAD_B 1.5f

// Where a tile's outputs go.
typedef struct {
    float *output;
    int64_t rows, columns; // Those inside the image.
    int64_t down, across;  // How many pixels apart they are.
    int64_t pixel_stride;
    Epilogue epilogue; // Its residual starts at the same pixel, and has the same rows.
} WinogradTarget;

typedef struct {
    // From [channel][tap][PANEL] to [position][channel][PANEL].
    void (*filters)(int size, const float *taps, int64_t channels, float *transformed,
                    int64_t stride);
    void (*input)(int size, const float *const *pixels, int64_t channels, float *transformed,
                  int64_t stride);
    void (*output)(int size, const float *products, int64_t stride, int64_t channels,
                   const WinogradTarget *target);
} WinogradKernels;

// ---- Weighted sums of scattered rows (simd/blend.c) ----

// Each output row is the sum of `taps` weighted rows of the input, and zero if there are none.
typedef struct {
    const float *input;
    const int64_t *offsets; // [row][tap], as are the weights.
    const float *weights;
    int64_t rows, taps, width;
    float *output;
    int64_t output_stride;
} Blend;

typedef struct {
    void (*rows)(const Blend *blend);
} BlendKernels;

// ---- Fourier transforms ----

enum { FOURIER_LINES = 16 };

// One position of so many lines.
typedef struct {
    float real[FOURIER_LINES], imaginary[FOURIER_LINES];
} FourierLanes;

typedef struct {
    // As fourier_transform, for each line.
    void (*transform)(const Fourier *fourier, FourierLanes *numbers);
} FourierKernels;

// ---- All of them ----

typedef struct {
    const char *name;
    const GemmKernels *gemm;
    const HalfKernels *halves;
    const MapKernels *map;
    const LoopKernels *loops;
    const DoubleKernels *doubles;
    const ThinKernels *thin;
    const RowKernels *rows;
    const SlidingKernels *sliding;
    const WinogradKernels *winograd;
    const BlendKernels *blend;
    const FourierKernels *fourier;
    const TreeKernels *trees;
    const TrainingKernels *training;
    const QuantizeKernels *quantize;
    const ByteKernels *bytes;
    const BlockKernels *blocks;
} Kernels;
