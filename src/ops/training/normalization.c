// NormalizationGradient.
#include "ops/expect.h"
#include "ops/neural/arithmetic.h"
#include "ops/training.h"

#include <math.h>

static Status gradient_shape(const ShapeCall *call, Error *error) {
    const Shape *x = &call->inputs[NORMALIZED_X];
    TRY(expect_rank(x, "x", 1, MAX_RANK, error));
    TRY(expect_like(&call->inputs[NORMALIZED_DY], "dy", x, error));
    TRY(expect_like(&call->inputs[NORMALIZED_ADDEND], "the addend", x, error));
    shape_copy_dims(&call->outputs[0], x);
    for (int i = 1; i < call->output_count; i++) SHAPE_SET(&call->outputs[i], shape_dim(x, -1));
    return EXPECT_DIMS(&call->inputs[NORMALIZED_SCALE], "the scale", error, shape_dim(x, -1));
}

// Returns the inverse of the deviation.
static double standardize(const NormalizationGradient *normalization, const double *x,
                          int64_t width, double *standard) {
    double mean = 0;
    for (int64_t i = 0; i < width && normalization->centred; i++) mean += x[i] / (double)width;
    for (int64_t i = 0; i < width; i++) standard[i] = x[i] - mean;
    double inverse =
        1 / sqrt(dot(standard, standard, width) / (double)width + normalization->epsilon);
    for (int64_t i = 0; i < width; i++) standard[i] *= inverse;
    return inverse;
}

static Status gradient_reference(const RunCall *call, Error *error) {
    (void)error;
    const NormalizationGradient *normalization = call->attributes;
    const Tensor *x = &call->inputs[NORMALIZED_X], *outputs = call->outputs;
    const double *scale = call->inputs[NORMALIZED_SCALE].data;
    int64_t width = x->dims[x->rank - 1];
    double *standard = doubles_zeroed(call->scratch, width), *sums[2];
    for (int i = 0; i < 2; i++)
        sums[i] = tensor_is_present(&outputs[1 + i]) ? tensor_clear(&outputs[1 + i])
                                                     : doubles_zeroed(call->scratch, width);
    for (int64_t start = 0; start < x->count; start += width) {
        const double *dy = (const double *)call->inputs[NORMALIZED_DY].data + start;
        double *dx = (double *)outputs[0].data + start, total = 0;
        double inverse =
            standardize(normalization, (const double *)x->data + start, width, standard);
        for (int64_t i = 0; i < width; i++) {
            sums[0][i] += dy[i] * standard[i];
            sums[1][i] += dy[i];
            dx[i] = scale ? dy[i] * scale[i] : dy[i];
            if (normalization->centred) total += dx[i];
        }
        double along = dot(dx, standard, width);
        for (int64_t i = 0; i < width; i++)
            dx[i] = inverse * (dx[i] - (total + along * standard[i]) / (double)width);
    }
    tensor_add(&outputs[0], &call->inputs[NORMALIZED_ADDEND], call->scratch);
    return SARD_OK;
}

static const Field gradient_fields[] = {
    {FIELD(NormalizationGradient, epsilon)}, {FIELD(NormalizationGradient, centred)}, {0}};

const Operator normalization_gradient_operators[] = {
    {"NormalizationGradient", DOMAIN_SARD, .signature = "dy:T x:T scale:T? addend:T? -> T T? T?",
     .types = TYPES_FLOAT, .flags = OPERATOR_WIDENS,
     ATTRIBUTES(NormalizationGradient, gradient_fields, .epsilon = 1e-5f, .centred = true),
     .shape = gradient_shape, .reference = gradient_reference},
    {0},
};
