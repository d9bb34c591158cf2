// CrossEntropy and CrossEntropyGradient.
#include "ops/expect.h"
#include "ops/neural/arithmetic.h"
#include "ops/reduce.h"
#include "ops/training.h"

#include <math.h>

static Status entropy_shape(const ShapeCall *call, Error *error) {
    const Shape *logits = &call->inputs[0];
    TRY(expect_rank(logits, "logits", 2, 2, error));
    for (int i = 0; i < 2; i++) SHAPE_SET(&call->outputs[i], logits->dims[0]);
    return EXPECT_DIMS(&call->inputs[1], "labels", error, logits->dims[0]);
}

static Status gradient_shape(const ShapeCall *call, Error *error) {
    const Shape *inputs = call->inputs, *logits = &inputs[ENTROPY_LOGITS];
    TRY(expect_rank(logits, "logits", 2, 2, error));
    shape_copy_dims(&call->outputs[0], logits);
    TRY(EXPECT_DIMS(&inputs[ENTROPY_DLOSSES], "dlosses", error, logits->dims[0]));
    TRY(EXPECT_DIMS(&inputs[ENTROPY_LABELS], "labels", error, logits->dims[0]));
    return EXPECT_DIMS(&inputs[ENTROPY_LOG_SUM], "log_sum", error, logits->dims[0]);
}

Status label_check(int64_t label, int64_t classes, Error *error) {
    REQUIRE(label >= 0 && label < classes, error,
            "index %" PRId64 " is out of range for an axis of size %" PRId64, label, classes);
    return SARD_OK;
}

static Status entropy_reference(const RunCall *call, Error *error) {
    const CrossEntropy *entropy = call->attributes;
    const Tensor *logits = &call->inputs[0];
    const int64_t *labels = call->inputs[1].data;
    int64_t classes = logits->dims[1];
    double *losses = tensor_clear(&call->outputs[0]), *log_sums = tensor_clear(&call->outputs[1]);
    for (int64_t i = 0; i < logits->dims[0]; i++) {
        if (labels[i] == entropy->ignore_index) continue;
        TRY(label_check(labels[i], classes, error));
        const double *row = (const double *)logits->data + i * classes;
        log_sums[i] = log_sum_exp(row, classes);
        losses[i] = log_sums[i] - row[labels[i]];
    }
    return SARD_OK;
}

static Status gradient_reference(const RunCall *call, Error *error) {
    const CrossEntropy *entropy = call->attributes;
    const Tensor *inputs = call->inputs;
    const double *dlosses = inputs[ENTROPY_DLOSSES].data, *logits = inputs[ENTROPY_LOGITS].data,
                 *log_sums = inputs[ENTROPY_LOG_SUM].data;
    const int64_t *labels = inputs[ENTROPY_LABELS].data;
    int64_t classes = inputs[ENTROPY_LOGITS].dims[1];
    double *dlogits = tensor_clear(&call->outputs[0]);
    for (int64_t i = 0; i < inputs[ENTROPY_LABELS].count; i++) {
        if (labels[i] == entropy->ignore_index) continue;
        TRY(label_check(labels[i], classes, error));
        for (int64_t j = 0; j < classes; j++)
            dlogits[i * classes + j] =
                dlosses[i] * (exp(logits[i * classes + j] - log_sums[i]) - (j == labels[i]));
    }
    return SARD_OK;
}

static const Field entropy_fields[] = {{FIELD(CrossEntropy, ignore_index)}, {0}};

const Operator cross_entropy_operators[] = {
    {"CrossEntropy", DOMAIN_SARD, .signature = "logits:T labels:int64 -> float float",
     .types = TYPES_FLOAT, .flags = OPERATOR_WIDENS,
     ATTRIBUTES(CrossEntropy, entropy_fields, .ignore_index = -100), .shape = entropy_shape,
     .reference = entropy_reference},
    {"CrossEntropyGradient", DOMAIN_SARD,
     .signature = "dlosses:float logits:T labels:int64 log_sum:float -> T", .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS, ATTRIBUTES(CrossEntropy, entropy_fields, .ignore_index = -100),
     .shape = gradient_shape, .reference = gradient_reference},
    {0},
};
