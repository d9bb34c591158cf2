// Creates the back end, and takes the nodes that it has kernels for.
#include "cuda/cache.h"
#include "cuda/operators.h"
#include "cuda/ops/operands.h"
#include "opt/optimize.h"

#include <string.h>

static const GpuOperator *const tables[] = {
    gpu_pointwise_operators,   gpu_movement_operators,  gpu_indexing_operators,
    gpu_reducing_operators,    gpu_row_operators,       gpu_matmul_operators,
    gpu_convolution_operators, gpu_attention_operators, gpu_image_operators,
    gpu_quantized_operators,   gpu_control_operators,   gpu_recurrent_operators,
    gpu_sampling_operators,    gpu_training_operators,  gpu_training_attention_operators};

bool node_input_decides(const Node *node, int index) {
    if (!node->entry || index >= node->input_count - node->capture_count) return false;
    Signature signature = operator_signature(node->entry);
    return signature_marks(signature.deciding, signature.input_count, index);
}

static bool fit_device(Value *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (values[i] &&
            (values[i]->shape.kind != SARD_TENSOR || !cuda_type_name(values[i]->shape.type)))
            return false;
    return true;
}

static const GpuOperator *find_operator(const Node *node) {
    if (!fit_device(node->inputs, node->input_count) ||
        !fit_device(node->outputs, node->output_count))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const GpuOperator *row = tables[i]; row->kernel.bind; row++)
            if (row->name ? node_is(node, row->name) : row->matches(node))
                return !row->accepts || row->accepts(node) ? row : NULL;
    return NULL;
}

// The optimiser leaves these for back ends that read weights through them.
static void fold_weights(Graph *graph) {
    static const char *const names[] = {"Cast", "Concat", "DequantizeLinear", "Transpose"};
    for (Node *node = graph->first; node; node = node->next) {
        bool wanted = false;
        for (size_t i = 0; i < COUNT_OF(names); i++) wanted |= node_is(node, names[i]);
        for (int i = 0; i < node->input_count; i++)
            wanted &= !node->inputs[i] || node->inputs[i]->constant;
        if (wanted && !(node->outputs[0] && weights_are_joined(node->outputs[0])))
            node_fold(graph, node);
    }
}

static Status compile_graph(CudaBackend *backend, Graph *graph, Error *error) {
    fold_weights(graph);
    for (Node *node = graph->first; node; node = node->next) {
        if (node->subgraph_count && !backend->uploaded)
            backend->uploaded = ARENA_NEW(graph->arena, Map);
        for (int i = 0; i < node->subgraph_count; i++)
            TRY(compile_graph(backend, node->subgraphs[i], error));
        const GpuOperator *row = node->backend ? NULL : find_operator(node);
        if (!row) continue;
        node->backend = &backend->base;
        node->kernel = &row->kernel;
        if (row->prepare) row->prepare(node, graph->arena);
    }
    residuals_fuse(graph);
    precision_absorb_casts(graph);
    if (backend->options.precision != SARD_FLOAT32)
        precision_narrow(graph, backend->options.precision);
    for (Node *node = graph->first; node; node = node->next) {
        const GpuOperator *row = gpu_operator(node);
        if (row && row->pack) TRY(row->pack(backend, graph, node, error));
    }
    return weights_upload_rest(backend, graph, error);
}

// Subgraphs are compiled with their node, since what becomes of them decides where that runs.
static Status compile(Backend *base, Graph *graph, Error *error) {
    CudaBackend *backend = (CudaBackend *)base;
    if (graph->is_subgraph) return SARD_OK;
    backend->room_arena = arena_child(graph->arena);
    Status status = compile_graph(backend, graph, error);
    arena_free(backend->room_arena);
    return status;
}

static void free_tuning(void *tuning) { arena_free(&((Tuning *)tuning)->arena); }

Status cuda_backend_create(Arena *arena, const CudaOptions *options, Backend **created,
                           Error *error) {
    Gpu *gpu;
    if (options->architecture) TRY(gpu_imagine(options->architecture, &gpu, error));
    else TRY(gpu_open(options->index, &gpu, error));
    CudaBackend *backend = ARENA_NEW(arena, CudaBackend);
    *backend = (CudaBackend){.base = {.device = &gpu->device,
                                      .threads = 1,
                                      .asynchronous = options->asynchronous,
                                      .captures = options->graphs,
                                      .hardware = arena_format(arena, "sm_%d", gpu->architecture),
                                      .compile = compile,
                                      .bind_copy = cuda_bind_copy,
                                      .open = session_open,
                                      .close = session_close,
                                      .prepare = session_prepare,
                                      .execute = session_execute,
                                      .upload = session_upload,
                                      .wait = session_wait},
                             .gpu = gpu,
                             .options = *options,
                             .tuning = ARENA_NEW(arena, Tuning),
                             .counters = ARENA_ARRAY(arena, _Atomic uint64_t, COUNTER_COUNT)};
    mutex_initialize(&backend->tuning->lock);
    arena_defer(arena, free_tuning, backend->tuning);
    const char *folder = options->cache_folder;
    backend->options.cache_folder =
        folder ? arena_text(arena, folder, strlen(folder)) : cache_default_folder(arena);
    *created = &backend->base;
    return SARD_OK;
}

Status cuda_device(int index, const Device **device, Error *error) {
    Gpu *gpu;
    TRY(gpu_open(index, &gpu, error));
    *device = &gpu->device;
    return SARD_OK;
}

void cuda_report_counters(const Backend *backend, SardCounterReport report, void *user) {
    static const char *const names[COUNTER_COUNT] = {"direct_launches", "graph_captures",
                                                     "graph_replays", "kernels_compiled"};
    for (int i = 0; i < COUNTER_COUNT; i++)
        report(user, names[i], atomic_load(&cuda_backend(backend)->counters[i]));
}
