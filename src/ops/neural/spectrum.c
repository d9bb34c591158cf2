// DFT and STFT.
#include "ops/compose.h"
#include "ops/fourier.h"
#include "ops/neural/arithmetic.h"

#include <math.h>

typedef struct {
    bool inverse, onesided;
    int64_t axis; // Where no input gives it.
} Transform;

// The last axis holds a real part, and perhaps an imaginary one.
static Status expect_parts(const Shape *signal, const char *name, bool must_be_real, Error *error) {
    Dim parts = shape_dim(signal, -1);
    REQUIRE(!dim_is_integer(parts) || parts.number == 1 || parts.number == 2, error,
            "%s has shape %s, expected a last dimension of 1 for real or 2 for complex numbers",
            name, shape_text(signal).text);
    REQUIRE(!must_be_real || !dim_is(parts, 2), error,
            "%s is complex, but only a real signal has a one-sided spectrum", name);
    return SARD_OK;
}

static Dim bin_count(Dim length, bool onesided) {
    return onesided ? dim_add(dim_divide(length, dim_integer(2)), dim_integer(1)) : length;
}

static Complex complex_at(const Tensor *signal, int64_t index) {
    const double *numbers = signal->data;
    if (signal->dims[signal->rank - 1] == 1) return (Complex){numbers[index], 0};
    return (Complex){numbers[2 * index], numbers[2 * index + 1]};
}

// ---- DFT ----

static Status dft_shape(const ShapeCall *call, Error *error) {
    const Transform *transform = call->attributes;
    const Shape *input = &call->inputs[0];
    Shape *output = &call->outputs[0];
    bool to_real = transform->inverse && transform->onesided;
    bool from_real = !transform->inverse && transform->onesided;
    TRY(expect_rank(input, "the input", 2, MAX_RANK, error));
    TRY(expect_parts(input, "the input", from_real, error));
    Dim given_axis = dim_integer(transform->axis);
    TRY(read_single(&call->inputs[DFT_AXIS], "axis", INT64_MIN, &given_axis, error));
    if (!dim_is_integer(given_axis)) {
        shape_set_unknown_dims(output, input->rank);
        return SARD_OK;
    }
    TRY(axis_check(given_axis.number, input->rank, error));
    int axis = axis_wrap(given_axis.number, input->rank);
    REQUIRE(axis != input->rank - 1, error,
            "axis is %" PRId64 ", expected any but the last, which holds the parts of each number",
            given_axis.number);
    Dim length = input->dims[axis];
    if (to_real) length = dim_multiply(dim_add(length, dim_integer(-1)), dim_integer(2));
    TRY(read_single(&call->inputs[DFT_LENGTH], "dft_length", 1, &length, error));
    REQUIRE(!dim_at_most(length, dim_integer(0)), error,
            "the input has shape %s, which is too short along axis %d for a transform",
            shape_text(input).text, axis);
    shape_copy_dims(output, input);
    output->dims[axis] = bin_count(length, from_real);
    output->dims[input->rank - 1] = dim_integer(to_real ? 1 : 2);
    return SARD_OK;
}

Spectrum dft_resolve(const Node *node, const Tensor *inputs, const Tensor *output) {
    const Transform *transform = node->attributes;
    const Tensor *input = &inputs[DFT_INPUT];
    int last = input->rank - 1;
    int axis = axis_wrap(first_integer(&inputs[DFT_AXIS], transform->axis), input->rank);
    const Tensor *whole = output->dims[last] == 1 ? output : input;
    return (Spectrum){.outer = count_before(output, axis),
                      .inner = count_between(output, axis + 1, last),
                      .given = input->dims[axis],
                      .kept = output->dims[axis],
                      .length = first_integer(&inputs[DFT_LENGTH], whole->dims[axis]),
                      .input_parts = input->dims[last],
                      .output_parts = output->dims[last],
                      .inverse = transform->inverse};
}

static Status dft_reference(const RunCall *call, Error *error) {
    (void)error;
    const Tensor *input = &call->inputs[DFT_INPUT], *output = &call->outputs[0];
    Spectrum spectrum = dft_resolve(call->node, call->inputs, output);
    int64_t given = spectrum.given, kept = spectrum.kept, inner = spectrum.inner;
    int64_t length = spectrum.length;
    double sign = spectrum.inverse ? -1 : 1, scale = spectrum.inverse ? 1 / (double)length : 1;
    const Fourier *fourier = fourier_create(call->scratch, length);
    Complex *line = ARENA_ARRAY(call->scratch, Complex, (size_t)fourier_room(length));
    for (int64_t i = 0; i < spectrum.outer * inner; i++) {
        for (int64_t k = 0; k < length; k++) {
            int64_t source = dft_source(&spectrum, k);
            line[k] = source < given
                          ? complex_at(input, (i / inner * given + source) * inner + i % inner)
                          : (Complex){0, 0};
            line[k].imaginary *= source == k ? sign : -sign;
        }
        fourier_transform(fourier, line);
        for (int64_t k = 0; k < kept; k++) {
            int64_t at = (i / inner * kept + k) * inner + i % inner;
            Complex number = {line[k].real * scale, line[k].imaginary * scale * sign};
            if (spectrum.output_parts == 1) ((double *)output->data)[at] = number.real;
            else ((Complex *)output->data)[at] = number;
        }
    }
    return SARD_OK;
}

static Status first_dft_lower(const LowerCall *call, Error *error) {
    (void)error;
    Transform transform = *(const Transform *)call->attributes;
    Value *axis = emit_integers(call->builder, &transform.axis, 1);
    return lower_to(call, VALUES(call->inputs[0], call->inputs[1], axis), "DFT", &transform);
}

// ---- STFT ----

static Status stft_shape(const ShapeCall *call, Error *error) {
    bool onesided = ((const Transform *)call->attributes)->onesided;
    const Shape *signal = &call->inputs[STFT_SIGNAL], *window = &call->inputs[STFT_WINDOW];
    // PyTorch's exporter leaves out the last axis of a real signal.
    TRY(expect_rank(signal, "the signal", 2, 3, error));
    if (signal->rank == 3) TRY(expect_parts(signal, "the signal", onesided, error));
    TRY(expect_rank(window, "the window", 1, 1, error));
    Dim step, length = shape_is_present(window) ? window->dims[0] : signal->dims[1];
    TRY(read_single(&call->inputs[STFT_STEP], "frame_step", 1, &step, error));
    TRY(read_single(&call->inputs[STFT_LENGTH], "frame_length", 1, &length, error));
    TRY(EXPECT_DIMS(window, "the window", error, length));
    REQUIRE(!dim_is(length, 0), error, "the frames are empty, expected a length of at least 1");
    Dim spare = dim_subtract(signal->dims[1], length);
    REQUIRE(!dim_at_most(spare, dim_integer(-1)), error,
            "the signal has shape %s, expected at least one frame of %s samples",
            shape_text(signal).text, dim_text(length).text);
    SHAPE_SET(&call->outputs[0], signal->dims[0], dim_add(dim_divide(spare, step), dim_integer(1)),
              bin_count(length, onesided), dim_integer(2));
    return SARD_OK;
}

int64_t stft_frame_length(const Tensor *inputs) {
    if (tensor_is_present(&inputs[STFT_WINDOW])) return inputs[STFT_WINDOW].count;
    return first_integer(&inputs[STFT_LENGTH], inputs[STFT_SIGNAL].dims[1]);
}

// The first and middle bins are real. Where one is negative, PyTorch gives it the phase pi, but its
// export of atan2 gives -pi unless the imaginary part is above zero. Such models (Kokoro is one)
// sound right on ONNX Runtime through its rounding error, which it has at every length but a power
// of two. So at those lengths these bins get an imaginary part of that size.
void stft_settle_phases(Complex *bins, int64_t length) {
    if ((length & (length - 1)) == 0) return;
    for (int64_t k = 0; k < length; k += length % 2 ? length : length / 2)
        bins[k].imaginary = bins[k].real < 0 ? fmin(-bins[k].real * 0x1p-22, 0x1p-24) : 0;
}

static Status stft_reference(const RunCall *call, Error *error) {
    (void)error;
    Tensor signal = call->inputs[STFT_SIGNAL];
    const Tensor *window = &call->inputs[STFT_WINDOW], *output = &call->outputs[0];
    if (signal.rank == 2) signal.dims[signal.rank++] = 1;
    int64_t step = first_integer(&call->inputs[STFT_STEP], 1);
    int64_t length = stft_frame_length(call->inputs), frames = output->dims[1];
    const Fourier *fourier = fourier_create(call->scratch, length);
    Complex *line = ARENA_ARRAY(call->scratch, Complex, (size_t)fourier_room(length));
    for (int64_t i = 0; i < count_before(output, 2); i++) {
        for (int64_t k = 0; k < length; k++) {
            double weight = tensor_is_present(window) ? ((const double *)window->data)[k] : 1;
            Complex sample =
                complex_at(&signal, i / frames * signal.dims[1] + i % frames * step + k);
            line[k] = (Complex){sample.real * weight, sample.imaginary * weight};
        }
        fourier_transform(fourier, line);
        if (signal.dims[2] == 1 && call->node->outputs[0]->shape.type != SARD_FLOAT64)
            stft_settle_phases(line, length);
        for (int64_t k = 0; k < output->dims[2]; k++)
            ((Complex *)output->data)[i * output->dims[2] + k] = line[k];
    }
    return SARD_OK;
}

static const Field first_dft_fields[] = {
    {FIELD(Transform, inverse)}, {FIELD(Transform, onesided)}, {FIELD(Transform, axis)}, {0}};
static const Field dft_fields[] = {{FIELD(Transform, inverse)}, {FIELD(Transform, onesided)}, {0}};
static const Field stft_fields[] = {{FIELD(Transform, onesided)}, {0}};

const Operator spectrum_operators[] = {
    {.name = "DFT",
     .opsets = {17, 19},
     .signature = "input:T dft_length:index? -> T",
     .types = TYPES_FLOAT,
     ATTRIBUTES(Transform, first_dft_fields, .axis = 1),
     .lower = first_dft_lower},
    {.name = "DFT",
     .opsets = {20, OPSET_LATEST},
     .signature = "input:T dft_length:index!? axis:int64!? -> T",
     .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS | OPERATOR_SYMBOLIC | OPERATOR_KEEPS_RANK,
     ATTRIBUTES(Transform, dft_fields, .axis = -2),
     .shape = dft_shape,
     .reference = dft_reference},
    {.name = "STFT",
     .opsets = {17, OPSET_LATEST},
     .signature = "signal:T frame_step:index! window:T? frame_length:index!? -> T",
     .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS | OPERATOR_SYMBOLIC,
     ATTRIBUTES(Transform, stft_fields, .onesided = true),
     .shape = stft_shape,
     .reference = stft_reference},
    {0},
};
