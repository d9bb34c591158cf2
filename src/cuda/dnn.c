#include "cuda/dnn.h"

#include "cuda/launch.h"
#include "cuda/library_plan.h"

enum {
    CUDNN_BACKEND_POINTWISE_DESCRIPTOR = 0,
    CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR = 1,
    CUDNN_BACKEND_ENGINE_DESCRIPTOR = 2,
    CUDNN_BACKEND_ENGINECFG_DESCRIPTOR = 3,
    CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR = 4,
    CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR = 5,
    CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR = 10,
    CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR = 12,
    CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR = 13,
    CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR = 15,
    CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR = 16,
    CUDNN_BACKEND_TENSOR_DESCRIPTOR = 17,

    CUDNN_TYPE_HANDLE = 0,
    CUDNN_TYPE_DATA_TYPE = 1,
    CUDNN_TYPE_BOOLEAN = 2,
    CUDNN_TYPE_INT64 = 3,
    CUDNN_TYPE_FLOAT = 4,
    CUDNN_TYPE_VOID_PTR = 6,
    CUDNN_TYPE_CONVOLUTION_MODE = 7,
    CUDNN_TYPE_HEUR_MODE = 8,
    CUDNN_TYPE_NUMERICAL_NOTE = 11,
    CUDNN_TYPE_POINTWISE_MODE = 14,
    CUDNN_TYPE_BACKEND_DESCRIPTOR = 15,
    CUDNN_TYPE_BEHAVIOR_NOTE = 19,

    CUDNN_ATTR_POINTWISE_MODE = 0,
    CUDNN_ATTR_POINTWISE_MATH_PREC = 1,
    CUDNN_ATTR_CONVOLUTION_COMP_TYPE = 100,
    CUDNN_ATTR_CONVOLUTION_CONV_MODE = 101,
    CUDNN_ATTR_CONVOLUTION_DILATIONS = 102,
    CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES = 103,
    CUDNN_ATTR_CONVOLUTION_POST_PADDINGS = 104,
    CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS = 105,
    CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS = 106,
    CUDNN_ATTR_ENGINEHEUR_MODE = 200,
    CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH = 201,
    CUDNN_ATTR_ENGINEHEUR_RESULTS = 202,
    CUDNN_ATTR_ENGINECFG_ENGINE = 300,
    CUDNN_ATTR_EXECUTION_PLAN_HANDLE = 400,
    CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG = 401,
    CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE = 402,
    // Each of these two is followed by those for beta, the convolution, the weights, the larger
    // image (or its gradient) and the smaller.
    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA = 700,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA = 706,
    CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR = 750,
    CUDNN_ATTR_OPERATION_POINTWISE_XDESC = 751,
    CUDNN_ATTR_OPERATION_POINTWISE_BDESC = 752,
    CUDNN_ATTR_OPERATION_POINTWISE_YDESC = 753,
    CUDNN_ATTR_OPERATIONGRAPH_HANDLE = 800,
    CUDNN_ATTR_OPERATIONGRAPH_OPS = 801,
    CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT = 900,
    CUDNN_ATTR_TENSOR_DATA_TYPE = 901,
    CUDNN_ATTR_TENSOR_DIMENSIONS = 902,
    CUDNN_ATTR_TENSOR_STRIDES = 903,
    CUDNN_ATTR_TENSOR_UNIQUE_ID = 906,
    CUDNN_ATTR_TENSOR_IS_VIRTUAL = 907,
    CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS = 1000,
    CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS = 1001,
    CUDNN_ATTR_VARIANT_PACK_WORKSPACE = 1003,
    CUDNN_ATTR_ENGINE_NUMERICAL_NOTE = 1303,
    CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE = 1305,

    CUDNN_DATA_FLOAT = 0,
    CUDNN_DATA_HALF = 2,
    CUDNN_DATA_BFLOAT16 = 9,
    CUDNN_CROSS_CORRELATION = 1,
    CUDNN_POINTWISE_ADD = 0,
    CUDNN_POINTWISE_RELU_FWD = 100,
    CUDNN_HEUR_MODE_FALLBACK = 2,
    CUDNN_HEUR_MODE_A = 3,
    CUDNN_NUMERICAL_NOTE_TENSOR_CORE = 0,
    CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS = 1,
    CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION = 2,
    CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC = 4,
    CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION = 0,
};

#define DNN_FUNCTIONS(FUNCTION)                                                           \
    FUNCTION(property, cudnnGetProperty, int, int *)                                      \
    FUNCTION(create, cudnnCreate, void **)                                                \
    FUNCTION(destroy, cudnnDestroy, void *)                                               \
    FUNCTION(set_stream, cudnnSetStream, void *, Stream)                                  \
    FUNCTION(create_descriptor, cudnnBackendCreateDescriptor, int, void **)               \
    FUNCTION(destroy_descriptor, cudnnBackendDestroyDescriptor, void *)                   \
    FUNCTION(set, cudnnBackendSetAttribute, void *, int, int, int64_t, const void *)      \
    FUNCTION(get, cudnnBackendGetAttribute, void *, int, int, int64_t, int64_t *, void *) \
    FUNCTION(finalize, cudnnBackendFinalize, void *)                                      \
    FUNCTION(execute, cudnnBackendExecute, void *, void *, void *)

static struct {
    DNN_FUNCTIONS(DECLARE_FUNCTION)
} dnn;

#define DNN_ROW(member, symbol, ...) {#symbol, (void *)&dnn.member},
static Library library = {
    .title = "cuDNN",
    .file = "libcudnn.so",
    .version = 9,
    .package = "cudnn",
    .advice = INSTALL_ADVICE,
    .functions = (const LibraryFunction[]){DNN_FUNCTIONS(DNN_ROW){0}},
};

Status dnn_version(Label *version, Error *error) {
    TRY(cuda_library_load(&library, error));
    return cuda_library_version(dnn.property, version);
}

static Status check(int result, Error *error) {
    return result ? error_set(error, SARD_DEVICE_ERROR, "cuDNN failed with status %d", result)
                  : SARD_OK;
}

// ---- Descriptors ----

enum { CANDIDATES = 24, MOST_DESCRIPTORS = 32 + 6 * CANDIDATES, WORKSPACE_LIMIT = 1 << 30 };

// Descriptors that are destroyed together.
typedef struct {
    void *items[MOST_DESCRIPTORS];
    int count;
} Descriptors;

typedef struct {
    int name, type;
    int64_t count; // Zero leaves the attribute out.
    const void *values;
} Setting;

#define CHOICE_OF(name, type, value)    \
    {                                   \
        name, type, 1, &(int) { value } \
    }
#define DESCRIPTOR(name, descriptor)                                                        \
    {                                                                                       \
        name, CUDNN_TYPE_BACKEND_DESCRIPTOR, (descriptor) != NULL, &(void *) { descriptor } \
    }
#define MAKE(made, kind, ...) \
    make(made, kind, (Setting[]){__VA_ARGS__}, COUNT_OF(((Setting[]){__VA_ARGS__})))

static void *create(Descriptors *made, int kind) {
    void *descriptor = NULL;
    if (dnn.create_descriptor(kind, &descriptor)) return NULL;
    return made->items[made->count++] = descriptor;
}

// NULL if cuDNN refuses it, as it then does whatever lacks this one.
static void *make(Descriptors *made, int kind, const Setting *settings, size_t count) {
    void *descriptor = create(made, kind);
    for (const Setting *setting = settings; descriptor && setting < settings + count; setting++)
        if (setting->count &&
            dnn.set(descriptor, setting->name, setting->type, setting->count, setting->values))
            return NULL;
    return descriptor && !dnn.finalize(descriptor) ? descriptor : NULL;
}

static void destroy_all(Descriptors *made) {
    while (made->count > 0) dnn.destroy_descriptor(made->items[--made->count]);
}

// Real tensors are numbered as a call's pointers are. Any higher number is a value between steps.
static void *make_tensor(Descriptors *made, const DnnProblem *problem, const int64_t *dims,
                         int64_t number) {
    int rank = (int)problem->rank;
    int64_t strides[DNN_RANK] = {[1] = 1}, stride = dims[1], alignment = 16;
    for (int i = rank - 1; i >= 2; stride *= dims[i--]) strides[i] = stride;
    strides[0] = stride;
    bool is_virtual = number >= CALL_POINTERS;
    int type = is_virtual || problem->type == SARD_FLOAT32 ? CUDNN_DATA_FLOAT
               : problem->type == SARD_FLOAT16             ? CUDNN_DATA_HALF
                                                           : CUDNN_DATA_BFLOAT16;
    return MAKE(made, CUDNN_BACKEND_TENSOR_DESCRIPTOR,
                CHOICE_OF(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type),
                {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, rank, dims},
                {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, rank, strides},
                {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &(int64_t){number + 1}},
                {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment},
                {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual, &is_virtual});
}

static void *make_convolution(Descriptors *made, const DnnProblem *problem, void *output) {
    int64_t spatial = problem->rank - 2;
    void *convolution =
        MAKE(made, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
             CHOICE_OF(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT),
             CHOICE_OF(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
                       CUDNN_CROSS_CORRELATION),
             {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &spatial},
             {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, spatial, problem->pads},
             {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, spatial, problem->pads},
             {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, spatial, problem->dilations},
             {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, spatial, problem->strides});
    void *input = make_tensor(made, problem, problem->input, CALL_INPUT);
    void *weights = make_tensor(made, problem, problem->weights, CALL_WEIGHTS);
    bool back = problem->is_transposed;
    int first = back ? CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA
                     : CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA;
    return MAKE(
        made,
        back ? CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR
             : CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
        DESCRIPTOR(first + 2, convolution), DESCRIPTOR(first + 3, weights),
        DESCRIPTOR(first + 4, back ? output : input), DESCRIPTOR(first + 5, back ? input : output),
        {first, CUDNN_TYPE_FLOAT, 1, &(float){1}}, {first + 1, CUDNN_TYPE_FLOAT, 1, &(float){0}});
}

// Adds the other tensor, or without one applies ReLU.
static void *make_pointwise(Descriptors *made, void *input, void *other, void *output) {
    void *function =
        MAKE(made, CUDNN_BACKEND_POINTWISE_DESCRIPTOR,
             CHOICE_OF(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE,
                       other ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD),
             CHOICE_OF(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT));
    return MAKE(made, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
                DESCRIPTOR(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function),
                DESCRIPTOR(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, input),
                DESCRIPTOR(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, other),
                DESCRIPTOR(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, output));
}

static void *make_graph(Descriptors *made, const DnnProblem *problem, void *handle) {
    void *others[3], *operations[4], *value = NULL;
    int count = 0;
    int64_t bias_dims[DNN_RANK] = {1, problem->output[1], 1, 1, 1};
    if (problem->has_residual)
        others[count++] = make_tensor(made, problem, problem->output, CALL_RESIDUAL);
    if (problem->has_bias) others[count++] = make_tensor(made, problem, bias_dims, CALL_BIAS);
    for (int i = 0; i < count; i++)
        if (!others[i]) return NULL;
    if (problem->has_relu) others[count++] = NULL;
    for (int i = 0; i <= count; i++) {
        void *result = make_tensor(made, problem, problem->output,
                                   i == count ? CALL_OUTPUT : CALL_POINTERS + i);
        operations[i] = i ? make_pointwise(made, value, others[i - 1], result)
                          : make_convolution(made, problem, result);
        if (!operations[i]) return NULL;
        value = result;
    }
    return MAKE(
        made, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
        {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count + 1, operations},
        {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle});
}

// ---- Choosing an engine ----

static unsigned notes_of(void *engine, int name, int type) {
    int notes[16];
    int64_t count = 0;
    unsigned set = 0;
    if (dnn.get(engine, name, type, COUNT_OF(notes), &count, notes)) return ~0u;
    for (int64_t i = 0; i < minimum(count, COUNT_OF(notes)); i++) set |= 1u << notes[i] % 32;
    return set;
}

// An engine that compiles its kernel takes about a second to do so, for each convolution.
static bool is_acceptable(Descriptors *made, const DnnProblem *problem, void *configuration) {
    void *engine = create(made, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    int64_t count;
    if (!engine || dnn.get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
                           CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, (void *)&engine))
        return false;
    unsigned unwanted = 1u << CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS |
                        1u << CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION |
                        1u << CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
    if (problem->type == SARD_FLOAT32 && !problem->tf32)
        unwanted |= 1u << CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    return !(notes_of(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE) &
             unwanted) &&
           !(notes_of(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE) &
             1u << CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
}

// Takes the first engine that works, from the problem's choice on.
static void choose_engine(Descriptors *made, DnnPlan *plan, void *handle, void *graph, int mode) {
    void *heuristics = MAKE(made, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                            DESCRIPTOR(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph),
                            CHOICE_OF(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode));
    void *configurations[CANDIDATES];
    int64_t count = 0, one, passed_over = 0;
    for (int i = 0; i < CANDIDATES; i++)
        configurations[i] = create(made, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    if (!heuristics ||
        dnn.get(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                CANDIDATES, &count, (void *)configurations))
        return;
    for (int64_t i = 0; i < minimum(count, CANDIDATES) && !plan->is_supported; i++) {
        if (!is_acceptable(made, &plan->problem, configurations[i]) ||
            passed_over++ < plan->problem.choice)
            continue;
        plan->descriptor =
            MAKE(made, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
                 {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle},
                 DESCRIPTOR(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configurations[i]));
        plan->is_supported = plan->descriptor &&
                             !dnn.get(plan->descriptor, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                      CUDNN_TYPE_INT64, 1, &one, &plan->workspace_size) &&
                             plan->workspace_size <= WORKSPACE_LIMIT;
    }
    if (plan->is_supported) made->count--; // The plan, which is the newest, is kept.
}

static Status make_plan(const CudaBackend *backend, void *made_plan, Error *error) {
    DnnPlan *plan = made_plan;
    Gpu *gpu = backend->gpu;
    plan->is_supported = !gpu->context;
    if (!gpu->context) return SARD_OK;
    TRY(cuda_library_load(&library, error));
    if (!gpu->dnn_handle) TRY(check(dnn.create(&gpu->dnn_handle), error));
    const DnnProblem *problem = &plan->problem;
    Descriptors made = {0};
    void *graph = make_graph(&made, problem, gpu->dnn_handle);
    if (graph) choose_engine(&made, plan, gpu->dnn_handle, graph, CUDNN_HEUR_MODE_A);
    // The engines of last resort are slow, so fusing is given up first.
    bool is_fused = problem->has_bias || problem->has_residual || problem->has_relu;
    if (graph && !plan->is_supported && !is_fused && problem->choice == 0)
        choose_engine(&made, plan, gpu->dnn_handle, graph, CUDNN_HEUR_MODE_FALLBACK);
    destroy_all(&made);
    return SARD_OK;
}

Status dnn_plan(const CudaBackend *backend, const DnnProblem *problem, const DnnPlan **plan,
                Error *error) {
    if (backend->gpu->context) backend->tuning->relies_on[LIBRARY_DNN] = true;
    return library_plan(backend, problem, sizeof *problem, sizeof **plan, make_plan,
                        (const void **)plan, error);
}

// ---- Running ----

Status dnn_open(Session *session, Error *error) {
    return session->dnn_handle ? SARD_OK : check(dnn.create(&session->dnn_handle), error);
}

Status dnn_enqueue(const LibraryCall *call, Session *session, Stream stream, Error *error) {
    TRY(check(dnn.set_stream(session->dnn_handle, stream), error));
    int64_t numbers[CALL_POINTERS], count = 0;
    void *pointers[CALL_POINTERS];
    for (int i = 0; i < CALL_WORKSPACE; i++) {
        numbers[count] = i + 1;
        pointers[count] = call->pointers[i];
        count += call->pointers[i] != NULL;
    }
    Descriptors made = {0};
    void *pack = MAKE(&made, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
                      {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, pointers},
                      {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, numbers},
                      {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1,
                       &call->pointers[CALL_WORKSPACE]});
    int result = dnn.execute(session->dnn_handle, ((const DnnPlan *)call->plan)->descriptor, pack);
    destroy_all(&made);
    return check(result, error);
}

void dnn_close(Session *session) {
    if (session->dnn_handle) dnn.destroy(session->dnn_handle);
}
