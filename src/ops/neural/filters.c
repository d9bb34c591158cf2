// The window functions and the mel filter bank, which generate weights for signal processing.
#include "ops/expect.h"
#include "ops/neural/arithmetic.h"

#include <math.h>

// A window is alpha - beta * cos(angle) + gamma * cos(2 * angle).
typedef struct {
    ElementType output_datatype;
    bool periodic;
    float alpha, beta, gamma;
} Filter;

static Status filter_type(const ShapeCall *call, Error *error) {
    ElementType type = call->outputs[0].type = ((const Filter *)call->attributes)->output_datatype;
    REQUIRE(type_in(type, TYPES_NUMBER), error, "output_datatype is %d, expected a numeric type",
            (int)type);
    return SARD_OK;
}

static void store_cast(const double *numbers, const Tensor *output) {
    elements_convert(SARD_FLOAT64, numbers, output->type, output->data, (size_t)output->count);
}

static Status cosine_shape(const ShapeCall *call, Error *error) {
    Dim size;
    TRY(read_single(&call->inputs[0], "size", 0, &size, error));
    SHAPE_SET(&call->outputs[0], size);
    return SARD_OK;
}

static Status cosine_reference(const RunCall *call, Error *error) {
    (void)error;
    const Filter *filter = call->attributes;
    int64_t size = call->outputs[0].count, period = filter->periodic ? size : size - 1;
    double *weights = doubles_zeroed(call->scratch, size);
    for (int64_t i = 0; i < size; i++) {
        // A symmetric window of one sample is its peak.
        double angle = period ? 2 * M_PI * (double)i / (double)period : M_PI;
        weights[i] = filter->alpha - filter->beta * cos(angle) + filter->gamma * cos(2 * angle);
    }
    store_cast(weights, &call->outputs[0]);
    return SARD_OK;
}

enum { MEL_BANDS, MEL_LENGTH, MEL_RATE, MEL_LOWER, MEL_UPPER };

static Status mel_shape(const ShapeCall *call, Error *error) {
    Dim bands, length, rate;
    TRY(read_single(&call->inputs[MEL_BANDS], "num_mel_bins", 0, &bands, error));
    TRY(read_single(&call->inputs[MEL_LENGTH], "dft_length", 1, &length, error));
    TRY(read_single(&call->inputs[MEL_RATE], "sample_rate", 1, &rate, error));
    TRY(expect_single(&call->inputs[MEL_LOWER], "lower_edge_hertz", error));
    SHAPE_SET(&call->outputs[0], dim_add(dim_divide(length, dim_integer(2)), dim_integer(1)),
              bands);
    return expect_single(&call->inputs[MEL_UPPER], "upper_edge_hertz", error);
}

static Status mel_reference(const RunCall *call, Error *error) {
    const Tensor *inputs = call->inputs, *output = &call->outputs[0];
    double lower = element_number(inputs[MEL_LOWER].type, inputs[MEL_LOWER].data, 0);
    double upper = element_number(inputs[MEL_UPPER].type, inputs[MEL_UPPER].data, 0);
    double rate = (double)first_integer(&inputs[MEL_RATE], 1);
    double per_bin = rate / ((double)first_integer(&inputs[MEL_LENGTH], 1) + 1);
    int64_t bins = output->dims[0], bands = output->dims[1];
    REQUIRE(
        lower >= 0 && lower <= upper && upper <= (double)bins * per_bin, error,
        "the edges are %s and %s hertz, expected them in order between 0 and half the sample rate",
        number_text(lower, 6).text, number_text(upper, 6).text);

    // The bins at which the triangles start, peak and end are evenly spaced on the mel scale.
    int64_t *corners = ARENA_ARRAY(call->scratch, int64_t, (size_t)bands + 2);
    double growth = (700 + upper) / (700 + lower);
    for (int64_t i = 0; i < bands + 2; i++) {
        double hertz = (700 + lower) * pow(growth, (double)i / (double)(bands + 2)) - 700;
        corners[i] = clamp((int64_t)(hertz / per_bin), 0, bins - 1);
    }
    double *weights = doubles_zeroed(call->scratch, output->count);
    for (int64_t band = 0; band < bands; band++) {
        int64_t start = corners[band], peak = corners[band + 1], end = corners[band + 2];
        for (int64_t bin = start; bin < peak; bin++)
            weights[bin * bands + band] = (double)(bin - start) / (double)(peak - start);
        weights[peak * bands + band] = 1;
        for (int64_t bin = peak + 1; bin < end; bin++)
            weights[bin * bands + band] = (double)(end - bin) / (double)(end - peak);
    }
    store_cast(weights, output);
    return SARD_OK;
}

static const Field mel_fields[] = {{FIELD(Filter, output_datatype)}, {0}};
static const Field cosine_fields[] = {
    {FIELD(Filter, output_datatype)}, {FIELD(Filter, periodic)}, {0}};
static const Field hamming_fields[] = {{FIELD(Filter, output_datatype)},
                                       {FIELD(Filter, periodic)},
                                       {FIELD(Filter, alpha)},
                                       {FIELD(Filter, beta)},
                                       {0}};

static Status first_hamming_lower(const LowerCall *call, Error *error) {
    (void)error;
    return lower_to(call, VALUES(call->inputs[0]), "HammingWindow", call->attributes);
}

#define COSINES(fields, ...)           \
    .signature = "size:index! -> own", \
    ATTRIBUTES(Filter, fields, .output_datatype = SARD_FLOAT32, .periodic = true, __VA_ARGS__)
#define COSINE_KERNEL                                                       \
    .flags = OPERATOR_SYMBOLIC, .type = filter_type, .shape = cosine_shape, \
    .reference = cosine_reference

const Operator filter_operators[] = {
    {.name = "HannWindow",
     .opsets = {17, OPSET_LATEST},
     COSINES(cosine_fields, .alpha = 0.5f, .beta = 0.5f),
     COSINE_KERNEL},
    {.name = "BlackmanWindow",
     .opsets = {17, OPSET_LATEST},
     COSINES(cosine_fields, .alpha = 0.42f, .beta = 0.5f, .gamma = 0.08f),
     COSINE_KERNEL},
    {.name = "HammingWindow",
     .opsets = {17, 28},
     COSINES(cosine_fields, .alpha = 25.0f / 46, .beta = 21.0f / 46),
     .lower = first_hamming_lower},
    {.name = "HammingWindow",
     .opsets = {29, OPSET_LATEST},
     COSINES(hamming_fields, .alpha = 0.54f, .beta = 0.46f),
     COSINE_KERNEL},
    {.name = "MelWeightMatrix",
     .opsets = {17, OPSET_LATEST},
     .signature = "num_mel_bins:index! dft_length:index! sample_rate:index! "
                  "lower_edge_hertz:real upper_edge_hertz:real -> own",
     .flags = OPERATOR_SYMBOLIC,
     ATTRIBUTES(Filter, mel_fields, .output_datatype = SARD_FLOAT32),
     .type = filter_type,
     .shape = mel_shape,
     .reference = mel_reference},
    {0},
};
