// Matrix products on cuBLASLt.
#pragma once

#include "cuda/backend.h"

enum { BLAS_ALGORITHM_WORDS = 8 };

// A matrix whose rows, or if it is transposed whose columns, are dense and `pitch` apart.
typedef struct {
    int64_t is_transposed, pitch, batch_stride;
} BlasMatrix;

typedef enum { BLAS_LINEAR = 0, BLAS_RELU = 2, BLAS_GELU_TANH = 32 } BlasActivation;

// output = activation(alpha * input @ weights + bias + residual), with the bias and the residual in
// the output's type. All members have eight bytes, so that there is no padding to compare.
typedef struct {
    int64_t type, output_type, tf32;
    int64_t batch, rows, columns, depth;
    BlasMatrix input, weights, residual, output;
    int64_t has_bias, has_residual, activation;
    double alpha;
    int64_t choice; // Among the algorithms that the library suggests, from zero.
} BlasProblem;

typedef struct {
    BlasProblem problem;
    bool is_supported;
    uint64_t algorithm[BLAS_ALGORITHM_WORDS];
    size_t workspace_size;
} BlasPlan;

Status blas_plan(const CudaBackend *backend, const BlasProblem *problem, const BlasPlan **plan,
                 Error *error);

struct LibraryCall;
Status blas_enqueue(const struct LibraryCall *call, Session *session, Stream stream, Error *error);

Status blas_version(Label *version, Error *error);
