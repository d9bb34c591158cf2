// A library of custom operators, as one is written for ONNX Runtime. Its example.Scale multiplies a
// vector of floats by the attribute `factor`.
#include <stdlib.h>

#include "ort/abi.h"

#define TRY(call)                    \
    do {                             \
        OrtStatus *status_ = (call); \
        if (status_) return status_; \
    } while (0)

static const OrtApi *api;

static const char *get_name(const OrtCustomOp *op) { return (void)op, "Scale"; }
static size_t one(const OrtCustomOp *op) { return (void)op, 1; }

static ONNXTensorElementDataType floats(const OrtCustomOp *op, size_t index) {
    return (void)op, (void)index, (ONNXTensorElementDataType)1;
}

static OrtStatus *create(const OrtCustomOp *op, const OrtApi *given, const OrtKernelInfo *info,
                         void **kernel) {
    float factor, *copy;
    (void)op;
    TRY(given->KernelInfoGetAttribute_float(info, "factor", &factor));
    if (!(*kernel = copy = malloc(sizeof factor))) return api->CreateStatus(ORT_FAIL, "no memory");
    *copy = factor;
    return NULL;
}

static OrtStatus *compute(void *factor, OrtKernelContext *context) {
    const OrtValue *input;
    OrtValue *output;
    const float *source;
    float *target;
    size_t size;
    TRY(api->KernelContext_GetInput(context, 0, &input));
    TRY(api->GetTensorSizeInBytes(input, &size));
    if (!size) return api->CreateStatus(ORT_FAIL, "there is nothing to scale");
    int64_t count = (int64_t)(size / sizeof *source);
    TRY(api->KernelContext_GetOutput(context, 0, &count, 1, &output));
    TRY(api->GetTensorData(input, (const void **)&source));
    TRY(api->GetTensorMutableData(output, (void **)&target));
    for (int64_t i = 0; i < count; i++) target[i] = source[i] * *(float *)factor;
    return NULL;
}

static const OrtCustomOp scale = {.version = ORT_API_VERSION,
                                  .GetName = get_name,
                                  .GetInputType = floats,
                                  .GetInputTypeCount = one,
                                  .GetOutputType = floats,
                                  .GetOutputTypeCount = one,
                                  .KernelDestroy = free,
                                  .CreateKernelV2 = create,
                                  .KernelComputeV2 = compute};

OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base) {
    static OrtCustomOpDomain *domain;
    api = base->GetApi(ORT_API_VERSION);
    if (!domain) {
        TRY(api->CreateCustomOpDomain("example", &domain));
        TRY(api->CustomOpDomain_Add(domain, &scale));
    }
    return api->AddCustomOpDomain(options, domain);
}
