// Convolutions on cuDNN, through its graph interface.
#pragma once

#include "cuda/backend.h"

enum { DNN_SPATIAL = 3, DNN_RANK = DNN_SPATIAL + 2, DNN_CHOICES = 3 };

// output = relu(convolution + residual + bias), all of one type and dense with their channels last.
// All members have eight bytes, so that there is no padding to compare.
typedef struct {
    int64_t type, tf32, is_transposed, rank;
    int64_t input[DNN_RANK], weights[DNN_RANK], output[DNN_RANK];
    int64_t pads[DNN_SPATIAL], strides[DNN_SPATIAL], dilations[DNN_SPATIAL];
    int64_t has_bias, has_residual, has_relu;
    int64_t choice; // Among the acceptable engines that the library suggests, from zero.
} DnnProblem;

typedef struct {
    DnnProblem problem;
    bool is_supported;
    void *descriptor;
    int64_t workspace_size;
} DnnPlan;

Status dnn_plan(const CudaBackend *backend, const DnnProblem *problem, const DnnPlan **plan,
                Error *error);

struct LibraryCall;
Status dnn_enqueue(const struct LibraryCall *call, Session *session, Stream stream, Error *error);
Status dnn_open(Session *session, Error *error);
void dnn_close(Session *session);

Status dnn_version(Label *version, Error *error);
