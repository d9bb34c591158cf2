// Building engines, and what they say of themselves.
#include "runtime/engine.h"

#include "base/pool.h"
#include "base/system.h"
#include "cpu/cpu.h"
#include "plan/plan.h"
#include "runtime/api.h"
#include "runtime/context.h"
#include "runtime/engine_file.h"

static Status compile_graph(Backend *backend, Graph *graph, Error *error) {
    TRY(backend->compile(backend, graph, error));
    for (Node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->subgraph_count; i++)
            TRY(compile_graph(backend, node->subgraphs[i], error));
    return SARD_OK;
}

static void keep_inputs(const Node *node) {
    for (int i = 0; i < node->input_count; i++) {
        Value *value = node->inputs[i];
        if (value && value->constant) value->shape.data = datum_data(value->constant);
    }
}

// Copies each constant that was not packed out of the model's bytes, which are about to go.
static void keep_constants(const Graph *graph) {
    for (const Node *node = graph->first; node; node = node->next) {
        keep_inputs(node);
        for (int i = 0; i < node->subgraph_count; i++) keep_constants(node->subgraphs[i]);
    }
    keep_inputs(&graph->sink);
}

static Status create_gpu_backend(SardEngine *engine, const SardOptions *options, Backend **backend,
                                 Error *error) {
    static const ElementType types[] = {[PRECISION_FP32] = SARD_FLOAT32,
                                        [PRECISION_FP16] = SARD_FLOAT16,
                                        [PRECISION_BF16] = SARD_BFLOAT16};
    if (options->kernels == KERNELS_REFERENCE)
        return error_set(error, SARD_UNSUPPORTED, "the reference kernels run on the CPU alone");
    CudaOptions settings = options->cuda;
    settings.index = options->device.index;
    settings.precision = types[options->precision];
    settings.log = &engine->log;
    return cuda_backend_create(&engine->arena, &settings, backend, error);
}

static Status create_backends(SardEngine *engine, const SardOptions *options, Backend **host,
                              Backend **device, Error *error) {
    *device = NULL;
    if (options->device.kind != SARD_CPU) TRY(create_gpu_backend(engine, options, device, error));
    else if (options->precision != PRECISION_FP32)
        return error_set(error, SARD_UNSUPPORTED,
                         "on the CPU the precision can only be fp32; the others need a GPU");
    if (options->kernels == KERNELS_REFERENCE) {
        *host = reference_backend_create(&engine->arena);
        return SARD_OK;
    }
    int64_t threads = options->threads ? options->threads : processor_count();
    CpuOptions settings = {(int)minimum(threads, MAX_THREADS), options->instruction_set};
    return cpu_backend_create(&engine->arena, &settings, host, error);
}

static Status optimize(SardEngine *engine, const SardOptions *options, bool on_host, Error *error) {
    OptimizeOptions settings = {.level = options->optimization,
                                .disabled_rules = options->disabled_rules,
                                .widen_halves = on_host && options->kernels == KERNELS_TUNED,
                                .integer_arithmetic = on_host,
                                .log = &engine->log};
    TRY(graph_optimize(engine->model.graph, &settings, error));
    if (!options->optimized_model_path) return SARD_OK;
    return model_write(&engine->model, options->optimized_model_path, error);
}

static Status prepare_model(Loading *loading, Error *error) {
    SardEngine *engine = loading->engine;
    const SardOptions *options = loading->options;
    ModelSource *source = &loading->source;
    source->external_folder = options->external_data_folder;
    source->overrides = options->overrides.items;
    source->override_count = options->overrides.count;
    source->custom_operators = custom_table(&engine->arena, &options->custom_operators);
    source->log = &engine->log;
    source->wrapper_path = options->saving.path;
    source->trusts_engine_path = options->saving.trusts_path;
    TRY(engine_file_read(loading, error));
    if (engine->model.info.engine_facts) return engine_file_adopt(loading, error);
    return optimize(engine, options, options->device.kind == SARD_CPU, error);
}

static Status build(SardEngine *engine, ModelSource source, const SardOptions *options,
                    Error *error) {
    Loading loading = {engine, options, source, .hardware = options->saving.architecture};
    if (options->saving.is_sole_aim && options->device.kind != SARD_CPU) {
        TRY(prepare_model(&loading, error));
        return engine_file_save(&loading, error);
    }
    Backend *host, *device;
    TRY(create_backends(engine, options, &host, &device, error));
    loading.hardware = (device ? device : host)->hardware;
    loading.source.threads = host->threads;
    TRY(prepare_model(&loading, error));

    // What is saved has the host's packed weights, but nothing of a GPU's.
    Model *model = &engine->model;
    if (device) TRY(engine_file_save(&loading, error));
    if (device) TRY(compile_graph(device, model->graph, error));
    TRY(compile_graph(host, model->graph, error));
    if (!device) TRY(engine_file_save(&loading, error));

    keep_constants(model->graph);
    for (size_t i = 0; i < model->info.input_count; i++)
        if (model->defaults[i]) datum_data(model->defaults[i]);
    engine->programs = (ProgramSet){.host = host, .device = device};
    engine->main = program_build(&engine->programs, model->graph);
    return SARD_OK;
}

static Status create(const ModelSource *source, const SardOptions *options, SardEngine **engine,
                     Error *error) {
    REQUIRE_ARGUMENT(engine, error, "the place for the engine may not be NULL");
    *engine = NULL;
    REQUIRE_ARGUMENT(source->path || source->bytes, error, "no model was given");
    *engine = memory_allocate(sizeof(SardEngine));
    **engine = (SardEngine){.references = 1, .log = options->log};
    pool_retain();
    return build(*engine, *source, options, error);
}

static Status create_guarded(const ModelSource *source, const SardOptions *options,
                             SardEngine **engine, Error *error) {
    RETURN_GUARDED(error, create(source, options, engine, GUARDED_ERROR));
}

static Status load(const ModelSource *source, const SardOptions *options, SardEngine **engine,
                   Error *error) {
    Status status = create_guarded(source, options ? options : &default_options, engine, error);
    if (status && engine) {
        sard_engine_free(*engine);
        *engine = NULL;
    }
    return status;
}

SardStatus sard_engine_load(const char *path, const SardOptions *options, SardEngine **engine,
                            SardError *error) {
    return load(&(ModelSource){.path = path}, options, engine, error);
}

SardStatus sard_engine_load_bytes(const void *bytes, size_t size, const SardOptions *options,
                                  SardEngine **engine, SardError *error) {
    return load(&(ModelSource){.bytes = size ? bytes : "", .size = size}, options, engine, error);
}

SardEngine *sard_engine_retain(SardEngine *engine) {
    if (engine) atomic_fetch_add_explicit(&engine->references, 1, memory_order_relaxed);
    return engine;
}

void sard_engine_free(SardEngine *engine) {
    if (!engine || atomic_fetch_sub_explicit(&engine->references, 1, memory_order_acq_rel) != 1)
        return;
    contexts_free(engine);
    arena_free(&engine->arena);
    memory_free(engine);
    pool_release();
}

const SardModelInfo *sard_engine_info(const SardEngine *engine) { return &engine->model.info; }

SardDevice sard_engine_device(const SardEngine *engine) {
    const Backend *device = engine->programs.device;
    return device ? device->device->identity : (SardDevice){SARD_CPU, 0};
}

void sard_engine_counters(const SardEngine *engine, SardCounterReport report, void *user) {
    if (engine->programs.device) cuda_report_counters(engine->programs.device, report, user);
}
