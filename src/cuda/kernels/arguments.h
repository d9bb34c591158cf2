// The arguments of the kernels, as both the host (in C) and the device (in C++) see them. Strides
// count elements, and the pointer of an operand that is left out is null.
#pragma once

enum {
    LANES = 8, // Neighbouring elements that one thread handles together.
    AXES = 12, // MAX_RANK
};

typedef struct {
    int64_t count; // Of positions.
    int rank;
    int64_t dims[AXES];
} Extent;

typedef struct {
    void *data;
    int64_t strides[AXES];
} Strided;

// An index that is out of range for a size, in pinned host memory.
typedef struct {
    int claimed;
    int cancelled; // Set by the host, to end all loops.
    int64_t step, index, size;
} Fault;

// As the size: an integer was divided by zero, or a subgraph was reached that could not be bound.
enum { FAULT_DIVISION = -1, FAULT_SHAPES = -2 };

// A kernel that can find a fault has this as its first argument.
typedef struct {
    Fault *fault;
    int64_t step;
} FaultSite;

// ---- flow.cuh ----

// A loop goes on while its trips are below the limit and its condition holds. Either may be null.
typedef struct {
    FaultSite site;
    void *trips, *goes_on, *limit, *condition;
} TripArguments;

typedef struct {
    void *flag;
    bool negated;
} GateArguments;

// ---- pointwise.cuh ----

enum { FORMULA_NUMBERS = 8 };

// Along the lane axis, a position stands for LANES elements, of `width` in all. The output and then
// the inputs follow, each as a Strided.
typedef struct {
    FaultSite site;
    Extent extent;
    int lane_axis;
    int64_t width, output_width;    // The output's may be rounded up, for lanes of zeros.
    float numbers[FORMULA_NUMBERS]; // For the formula, so that one kernel serves whatever they are.
} Sweep;

// ---- rows.cuh ----

// One row for each position of the extent. An operand's elements within a row are strides[rank]
// apart.
typedef struct {
    Extent rows;
    int64_t width;
    Strided input, output, scale, bias;
    void *mean, *inverse_deviation; // Dense.
    float epsilon;
} RowArguments;

// ---- groups.cuh ----

// The input is [images, channels, pixels]. The rest is dense: two floats of moments for each part
// of each channel of each image, and a factor and a shift for each channel of each image.
typedef struct {
    int64_t images, channels, pixels, groups, parts;
    Strided input;
    void *scale, *bias, *moments, *factors, *shifts;
    float epsilon;
} GroupArguments;

// ---- reduce.cuh ----

// `group` threads share an output; they are neighbours unless `interleaved`. With several parts,
// a first launch leaves a state for each part of each output, and a second combines them.
typedef struct {
    Extent kept, reduced;
    Strided input, output; // Along the kept axes.
    int64_t reduced_strides[AXES];
    void *states;
    int group, parts;
    bool interleaved;
} ReduceArguments;

enum { STATE_BYTES = 16 };

// Each line along an axis is scanned or sorted. An operand's stride within one is strides[rank].
typedef struct {
    Extent lines;
    int64_t length, wanted; // How many of the sorted elements are kept.
    Strided input, output, indices;
    void *ranking; // Room for 32-bit positions: as many as `padded` for each line.
    int64_t padded;
    int64_t span, merged; // The positions that a block takes, and that one took in the last launch.
    bool exclusive, descending;
} LineArguments;

// ---- indexing.cuh ----

// Each position of the extent has `components` indices, `component_stride` apart. They choose an
// element of `data`, which is read into `values` or updated from it.
typedef struct {
    FaultSite site;
    Extent extent;
    Strided data, indices, values;
    int components;
    int64_t component_stride, sizes[AXES], strides[AXES];
} IndexArguments;

// From an input to an output with the same axes. If `width` is not zero it is the size of the last
// axis, and there a position of the extent stands for LANES elements.
typedef struct {
    Extent extent;
    Strided input, output;
    int64_t width;
} Mapping;

typedef struct {
    Mapping mapping;
    int64_t before[AXES], sizes[AXES];
    void *filler;
} PadArguments;

// For outputs whose elements follow from their position along two axes, and from a few scalars.
typedef struct {
    FaultSite site;
    Extent extent;
    Strided output, input, other;
    void *scalar;
    int axis, other_axis;
    int64_t number, limit;
    bool flag;
} PositionArguments;

// ---- window.cuh ----

enum { SPATIAL_AXES = AXES - 2 };

typedef struct {
    int input, output, kernel, stride, dilation, pad_before, pad_after;
} Slide;

// All operands have ONNX's order of axes.
typedef struct {
    int64_t images, channels, pixels; // Of the output.
    Slide axes[SPATIAL_AXES];
    Strided input, output, weights, indices;
    void *input_zero, *weights_zero;
    int64_t group_inputs, group_outputs, weights_zero_stride;
    float power;
    double lowest; // The maximum of no element.
    bool count_include_pad;
} WindowArguments;

// Along one axis, each output position is a weighted sum of `taps` input positions. One whose first
// index is negative takes the filler.
typedef struct {
    Mapping mapping;
    int axis, taps;
    void *indices, *weights;
    float filler;
} ResampleArguments;

// ---- sampling.cuh ----

// `places` is a grid, or regions with the number of each one's image. Each pair is vertical first.
typedef struct {
    FaultSite site;
    int64_t tasks, image_count, channels;
    int input_size[2], output_size[2];
    Strided input, places, output;
    void *images;
    float scale;
    int samples;
    bool flag; // Aligned corners, or half pixels.
} SampleArguments;

// ---- recurrent.cuh ----

enum { SEQUENCES = 4 }; // That one warp takes.

// All are dense. The states and what is projected are floats.
typedef struct {
    FaultSite site;
    void *projected, *recurrence, *bias, *peepholes, *lengths, *hidden, *next_hidden, *cell,
        *history;
    int step, steps, batch, size;
    bool is_reversed;
} RecurrentArguments;

// ---- Products ----

// The two parameters of each of an ending's functions.
typedef struct {
    float inner[2], activation[2];
} FunctionNumbers;

// output = activation(inner(alpha * sum + bias[column]) + residual), where both matrices have dense
// rows.
typedef struct {
    void *output, *bias, *residual;
    int64_t output_stride, residual_stride;
    float alpha;
    FunctionNumbers functions;
} Epilogue;

typedef struct {
    WindowArguments window;
    Epilogue epilogue;
} DepthwiseArguments;

// Reads a channels-last image as a matrix, with a row for each output pixel and a column for each
// channel under each place of the kernel. Each pair is vertical, then horizontal.
typedef struct {
    int input[2], output[2], kernel[2], stride[2], dilation[2], pad[2];
    int channels;
} Patches;

// input [rows, depth] times the transpose of weights [columns, depth], each with dense rows.
typedef struct {
    void *input, *weights;
    int64_t input_stride, weight_stride;
    int rows, columns, depth;
    Epilogue epilogue;
    Patches patches;
} ProductArguments;

// The same, with all but the bias behind maps. The depth has `channels` for each place of a kernel.
enum { MAP_INPUT, MAP_WEIGHTS, MAP_OUTPUT, MAP_RESIDUAL, TENSOR_MAP_BYTES = 128 };

typedef struct {
    void *maps, *bias;
    int rows, columns;
    FunctionNumbers functions;
    bool is_image, has_residual;
    Patches patches;
} StreamArguments;

// a [batch..., rows, depth] times b [batch..., depth, columns], with any strides. The zero points
// are strided like their operands, and the output is dense.
typedef struct {
    Extent batch;
    int64_t rows, columns, depth;
    Strided a, b, a_zero, b_zero;
    void *output;
} PlainProductArguments;

// ---- attention.cuh ----

// An operand's strides are those of the batch's axes, of its rows and within a row.
typedef struct {
    Extent batch;
    int queries, keys, depth, value_depth;
    Strided query, key, value, bias, offsets, lengths, output;
    int64_t window;
    float scale, softcap;
    bool causal, zero_nan_weights, zero_masked_rows;
} AttentionArguments;

// ---- quantized.cuh ----

// Dense tensors, with their scales laid out as ScaleLayout says.
typedef struct {
    int64_t count, length, inner, block, outer_stride, block_stride, inner_stride;
    void *input, *output, *scale, *zero;
    void *lowest, *highest; // For choosing the scale and the zero point.
    float minimum, maximum;
} QuantizeArguments;

// Weights as MatMulNBits packs them.
typedef struct {
    void *input, *weights, *scales, *zeros;
    int64_t input_stride, blocks;
    int rows, columns, depth, block_shift;
    Epilogue epilogue;
} PackedArguments;
