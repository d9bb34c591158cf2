// The attributes of the operators that sum up, search or sort along axes.
#pragma once

#include "ops/operator.h"

typedef enum {
    REDUCE_SUM,
    REDUCE_MEAN,
    REDUCE_PROD,
    REDUCE_MAX, // NaN wins, here and in MIN.
    REDUCE_MIN,
    REDUCE_L1,
    REDUCE_L2,
    REDUCE_SUM_SQUARE,
    REDUCE_LOG_SUM,
    REDUCE_LOG_SUM_EXP,
} Reduction;

// ReduceSum(data, axes?), ReduceMean and the rest.
typedef struct {
    Reduction reduction; // Follows from the operator's name.
    bool keepdims;
    bool noop_with_empty_axes;
} Reduce;

// The attributes of any of the Reduce operators, or NULL for another node or none.
const Reduce *node_reduce(const Node *node);

// A bit for each axis that a resolved node reduces.
uint32_t reduce_axes(const Reduce *reduce, const Tensor *inputs);

// The same for a node in a graph. False if the axes or the data's rank are not known yet.
bool node_reduce_axes(const Node *node, uint32_t *axes);

// ArgMax(data) and ArgMin(data). Both take NaN for the extreme.
typedef struct {
    bool largest; // Follows from the operator's name.
    int64_t axis;
    bool keepdims;
    bool select_last_index;
} ArgExtreme;

// TopK(x, k) -> values, indices. They are always sorted, with the lower index first among equals
// and NaN above every number.
typedef struct {
    int64_t axis;
    bool largest;
} TopK;

// CumSum(x, axis) and CumProd(x, axis).
typedef struct {
    bool exclusive;
    bool reverse;
} Cumulative;

// The logarithm of the sum of the exponentials, for reference kernels.
double log_sum_exp(const double *row, int64_t count);
