// cuBLASLt's matrices are column-major, so it is asked for the transposed product: the weights are
// its A and the input is its B.
#include "cuda/blas.h"

#include "cuda/launch.h"
#include "cuda/library_plan.h"

#include <string.h>

typedef struct {
    uint64_t algorithm[BLAS_ALGORITHM_WORDS];
    size_t workspace_size;
    int state;
    float waves;
    int reserved[4];
} Suggestion;

enum {
    CUDA_R_32F = 0,
    CUDA_R_64F = 1,
    CUDA_R_16F = 2,
    CUDA_R_16BF = 14,
    CUBLAS_COMPUTE_32F = 68,
    CUBLAS_COMPUTE_64F = 70,
    CUBLAS_COMPUTE_32F_FAST_TF32 = 77,
    CUBLASLT_EPILOGUE_DEFAULT = 1,
    CUBLASLT_EPILOGUE_BIAS = 4,
    CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE = 2,
    CUBLASLT_MATMUL_DESC_TRANSA = 3,
    CUBLASLT_MATMUL_DESC_TRANSB = 4,
    CUBLASLT_MATMUL_DESC_EPILOGUE = 7,
    CUBLASLT_MATMUL_DESC_BIAS_POINTER = 8,
    CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT = 5,
    CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET = 6,
    CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES = 1,
    CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK = 3,
    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES = 5, // Those of B, C and D follow.
};

#define BLAS_FUNCTIONS(FUNCTION)                                                                   \
    FUNCTION(property, cublasLtGetProperty, int, int *)                                            \
    FUNCTION(create, cublasLtCreate, void **)                                                      \
    FUNCTION(create_operation, cublasLtMatmulDescCreate, void **, int, int)                        \
    FUNCTION(set_operation, cublasLtMatmulDescSetAttribute, void *, int, const void *, size_t)     \
    FUNCTION(destroy_operation, cublasLtMatmulDescDestroy, void *)                                 \
    FUNCTION(create_layout, cublasLtMatrixLayoutCreate, void **, int, uint64_t, uint64_t, int64_t) \
    FUNCTION(set_layout, cublasLtMatrixLayoutSetAttribute, void *, int, const void *, size_t)      \
    FUNCTION(destroy_layout, cublasLtMatrixLayoutDestroy, void *)                                  \
    FUNCTION(create_preference, cublasLtMatmulPreferenceCreate, void **)                           \
    FUNCTION(set_preference, cublasLtMatmulPreferenceSetAttribute, void *, int, const void *,      \
             size_t)                                                                               \
    FUNCTION(destroy_preference, cublasLtMatmulPreferenceDestroy, void *)                          \
    FUNCTION(suggest, cublasLtMatmulAlgoGetHeuristic, void *, void *, void *, void *, void *,      \
             void *, void *, int, Suggestion *, int *)                                             \
    FUNCTION(multiply, cublasLtMatmul, void *, void *, const void *, const void *, void *,         \
             const void *, void *, const void *, const void *, void *, void *, void *,             \
             const void *, void *, size_t, Stream)

static struct {
    BLAS_FUNCTIONS(DECLARE_FUNCTION)
} blas;

#define BLAS_ROW(member, symbol, ...) {#symbol, (void *)&blas.member},
static Library library = {
    .title = "cuBLASLt",
    .file = "libcublasLt.so",
    .package = "cublas",
    .advice = INSTALL_ADVICE,
    .functions = (const LibraryFunction[]){BLAS_FUNCTIONS(BLAS_ROW){0}},
};

Status blas_version(Label *version, Error *error) {
    TRY(cuda_library_load(&library, error));
    return cuda_library_version(blas.property, version);
}

static Status check(int result, Error *error) {
    enum { CUBLAS_STATUS_ALLOC_FAILED = 3 };
    if (!result) return SARD_OK;
    return error_set(error,
                     result == CUBLAS_STATUS_ALLOC_FAILED ? SARD_NO_MEMORY : SARD_DEVICE_ERROR,
                     "cuBLASLt failed with status %d", result);
}

// ---- Describing a problem ----

enum { MATRICES = 4 };

typedef struct {
    void *operation, *layouts[MATRICES];
} Description;

static int data_type(int64_t type) {
    static const int types[ELEMENT_TYPE_COUNT] = {[SARD_FLOAT32] = CUDA_R_32F,
                                                  [SARD_FLOAT64] = CUDA_R_64F,
                                                  [SARD_FLOAT16] = CUDA_R_16F,
                                                  [SARD_BFLOAT16] = CUDA_R_16BF};
    return types[type];
}

static int describe_matrix(void **layout, const BlasProblem *problem, const BlasMatrix *matrix,
                           int64_t type, int64_t rows, int64_t columns) {
    int32_t batch = (int32_t)problem->batch;
    uint64_t dense = (uint64_t)(matrix->is_transposed ? rows : columns),
             lines = (uint64_t)(matrix->is_transposed ? columns : rows);
    int result = blas.create_layout(layout, data_type(type), dense, lines, matrix->pitch);
    if (result || batch == 1) return result;
    return blas.set_layout(*layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch, sizeof batch) |
           blas.set_layout(*layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                           &matrix->batch_stride, sizeof(int64_t));
}

static int describe(const BlasProblem *problem, const void *bias, Description *description) {
    bool is_double = problem->type == SARD_FLOAT64;
    int compute = is_double       ? CUBLAS_COMPUTE_64F
                  : problem->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                  : CUBLAS_COMPUTE_32F;
    int result = blas.create_operation(&description->operation, compute,
                                       is_double ? CUDA_R_64F : CUDA_R_32F);
    if (result) return result;
    int32_t epilogue =
        (int32_t)problem->activation | (problem->has_bias ? CUBLASLT_EPILOGUE_BIAS : 0);
    const int32_t settings[][2] = {
        {CUBLASLT_MATMUL_DESC_TRANSA, (int32_t)problem->weights.is_transposed},
        {CUBLASLT_MATMUL_DESC_TRANSB, (int32_t)problem->input.is_transposed},
        {CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue ? epilogue : CUBLASLT_EPILOGUE_DEFAULT}};
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        result |= blas.set_operation(description->operation, settings[i][0], &settings[i][1],
                                     sizeof(int32_t));
    if (problem->has_bias)
        result |= blas.set_operation(description->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                     (const void *)&bias, sizeof bias);
    void **layouts = description->layouts;
    const BlasMatrix *residual = problem->has_residual ? &problem->residual : &problem->output;
    return result |
           describe_matrix(&layouts[0], problem, &problem->weights, problem->type, problem->depth,
                           problem->columns) |
           describe_matrix(&layouts[1], problem, &problem->input, problem->type, problem->rows,
                           problem->depth) |
           describe_matrix(&layouts[2], problem, residual, problem->output_type, problem->rows,
                           problem->columns) |
           describe_matrix(&layouts[3], problem, &problem->output, problem->output_type,
                           problem->rows, problem->columns);
}

static void forget(const Description *description) {
    if (description->operation) blas.destroy_operation(description->operation);
    for (int i = 0; i < MATRICES; i++)
        if (description->layouts[i]) blas.destroy_layout(description->layouts[i]);
}

Status blas_enqueue(const LibraryCall *call, Session *session, Stream stream, Error *error) {
    const BlasPlan *plan = call->plan;
    void *const *pointers = call->pointers;
    const BlasProblem *problem = &plan->problem;
    double doubles[] = {problem->alpha, (double)problem->has_residual};
    float floats[] = {(float)doubles[0], (float)doubles[1]};
    bool is_double = problem->type == SARD_FLOAT64;
    Description description = {0};
    void **layouts = description.layouts;
    int result = describe(problem, pointers[CALL_BIAS], &description);
    if (!result)
        result = blas.multiply(session->backend->gpu->blas_handle, description.operation,
                               is_double ? (void *)&doubles[0] : &floats[0], pointers[CALL_WEIGHTS],
                               layouts[0], pointers[CALL_INPUT], layouts[1],
                               is_double ? (void *)&doubles[1] : &floats[1],
                               pointers[problem->has_residual ? CALL_RESIDUAL : CALL_OUTPUT],
                               layouts[2], pointers[CALL_OUTPUT], layouts[3], plan->algorithm,
                               pointers[CALL_WORKSPACE], plan->workspace_size, stream);
    forget(&description);
    return check(result, error);
}

// ---- Choosing an algorithm ----

enum { WORKSPACE_LIMIT = 32 << 20 };

static int suggest(const Gpu *gpu, const BlasProblem *problem, Suggestion *suggestions,
                   int wanted) {
    Description description = {0};
    void *preference = NULL, **layouts = description.layouts;
    uint64_t workspace = WORKSPACE_LIMIT;
    uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, alignment = 16;
    int count = 0;
    // Only the bias's alignment is looked at.
    int result = describe(problem, (const void *)(uintptr_t)alignment, &description) |
                 blas.create_preference(&preference); // NOLINT(performance-no-int-to-ptr)
    if (!result) {
        result |= blas.set_preference(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                      &workspace, sizeof workspace);
        result |= blas.set_preference(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                      &reductions, sizeof reductions);
        for (int i = 0; i < MATRICES; i++)
            result |=
                blas.set_preference(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i,
                                    &alignment, sizeof alignment);
    }
    if (!result)
        result = blas.suggest(gpu->blas_handle, description.operation, layouts[0], layouts[1],
                              layouts[2], layouts[3], preference, wanted, suggestions, &count);
    if (preference) blas.destroy_preference(preference);
    forget(&description);
    return result ? 0 : count;
}

static Status make_plan(const CudaBackend *backend, void *made, Error *error) {
    BlasPlan *plan = made;
    Gpu *gpu = backend->gpu;
    plan->is_supported = true;
    if (!gpu->context) return SARD_OK;
    TRY(cuda_library_load(&library, error));
    if (!gpu->blas_handle) TRY(check(blas.create(&gpu->blas_handle), error));
    Suggestion suggestions[LIBRARY_WAYS] = {0}, *chosen = &suggestions[plan->problem.choice];
    int wanted = 1 + (int)plan->problem.choice;
    plan->is_supported = suggest(gpu, &plan->problem, suggestions, wanted) == wanted;
    memcpy(plan->algorithm, chosen->algorithm, sizeof plan->algorithm);
    plan->workspace_size = chosen->workspace_size;
    return SARD_OK;
}

Status blas_plan(const CudaBackend *backend, const BlasProblem *problem, const BlasPlan **plan,
                 Error *error) {
    if (backend->gpu->context) backend->tuning->relies_on[LIBRARY_BLAS] = true;
    return library_plan(backend, problem, sizeof *problem, sizeof **plan, make_plan,
                        (const void **)plan, error);
}
