#include "ops/scoring.h"

#include <math.h>

const char *const transform_names[TRANSFORM_COUNT + 1] = {"NONE",         "SOFTMAX", "LOGISTIC",
                                                          "SOFTMAX_ZERO", "PROBIT",  NULL};

int64_t scoring_choose(const Scoring *scoring, const double *scores, int64_t count) {
    if (scoring->opposite) return scores[0] > scoring->boundary;
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        if (scores[i] > scores[best]) best = i;
    return best;
}

static void softmax(double *scores, int64_t count, bool keep_zeros) {
    double highest = -INFINITY, sum = 0;
    for (int64_t i = 0; i < count; i++) highest = scores[i] > highest ? scores[i] : highest;
    for (int64_t i = 0; i < count; i++) {
        scores[i] = keep_zeros && fabs(scores[i]) <= 1e-7 ? 0 : exp(scores[i] - highest);
        sum += scores[i];
    }
    for (int64_t i = 0; i < count; i++) scores[i] = sum == 0 ? 1 / (double)count : scores[i] / sum;
}

// By Winitzki's approximation of the inverse error function, as in ONNX's reference evaluator.
static double probit(double probability) {
    const double a = 0.147;
    double x = 2 * probability - 1, logarithm = log1p(-x * x);
    if (isinf(logarithm)) return copysign(INFINITY, x);
    double middle = 2 / (M_PI * a) + logarithm / 2;
    return copysign(M_SQRT2 * sqrt(sqrt(middle * middle - logarithm / a) - middle), x);
}

void scoring_transform(const Scoring *scoring, double *scores, int64_t count) {
    Transform transform = scoring->transform;
    if (count > 1 && (transform == TRANSFORM_SOFTMAX || transform == TRANSFORM_SOFTMAX_ZERO))
        softmax(scores, count, transform == TRANSFORM_SOFTMAX_ZERO);
    if (scoring->opposite) {
        bool negate = scoring->opposite == OPPOSITE_NEGATIVE || transform == TRANSFORM_LOGISTIC;
        scores[1] = scores[0];
        scores[0] = negate ? -scores[1] : 1 - scores[1];
        count = 2;
    }
    if (transform == TRANSFORM_LOGISTIC)
        for (int64_t i = 0; i < count; i++) scores[i] = 1 / (1 + exp(-scores[i]));
    if (transform == TRANSFORM_PROBIT)
        for (int64_t i = 0; i < count; i++) scores[i] = probit(scores[i]);
}

void scoring_write_label(const Scoring *scoring, int64_t chosen, void *labels, int64_t row) {
    const void *known = scoring->labels.data;
    if (scoring->labels.type == SARD_STRING)
        ((String *)labels)[row] = ((const String *)known)[chosen];
    else ((int64_t *)labels)[row] = ((const int64_t *)known)[chosen];
}
