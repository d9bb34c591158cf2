// Building engines, and what they say of themselves.
#include "runtime/engine.h"

#include "base/pool.h"
#include "base/system.h"
#include "cpu/cpu.h"
#include "ops/random.h"
#include "plan/plan.h"
#include "runtime/api.h"
#include "runtime/context.h"
#include "runtime/engine_file.h"
#include "runtime/rehearse.h"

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

static Status refuse_gpu_options(const SardOptions *options, Error *error) {
    if (options->precision == PRECISION_FP16)
        return error_set(error, SARD_UNSUPPORTED,
                         "on the CPU the precision can be fp32 or bf16; fp16 needs a GPU");
    REQUIRE_ARGUMENT(!options->cuda.architecture, error,
                     "the option arch names a GPU, but the device is the CPU; set device to cuda");
    return SARD_OK;
}

static Status create_backends(SardEngine *engine, const SardOptions *options, Backend **host,
                              Backend **device, Error *error) {
    *device = NULL;
    if (options->device.kind == SARD_CPU) TRY(refuse_gpu_options(options, error));
    else TRY(create_gpu_backend(engine, options, device, error));
    if (options->kernels == KERNELS_REFERENCE) {
        *host = reference_backend_create(&engine->arena);
        return SARD_OK;
    }
    int64_t threads = options->threads ? options->threads : processor_count();
    CpuOptions settings = {(int)minimum(threads, MAX_THREADS), options->instruction_set,
                           !*device && options->precision == PRECISION_BF16};
    return cpu_backend_create(&engine->arena, &settings, host, error);
}

static Status optimize(SardEngine *engine, const SardOptions *options, bool on_host, Error *error) {
    OptimizeOptions settings = {.level = options->optimization,
                                .disabled_rules = options->disabled_rules,
                                .widen_halves = on_host && options->kernels == KERNELS_TUNED,
                                .integer_arithmetic = on_host,
                                .float_arithmetic = !on_host,
                                .narrow_products = options->precision != PRECISION_FP32,
                                .log = &engine->log};
    TRY(graph_optimize(engine->model.graph, &settings, error));
    if (!options->optimized_model_path) return SARD_OK;
    return model_write(&engine->model, options->optimized_model_path, error);
}

static Status prepare_model(Loading *loading, Error *error) {
    SardEngine *engine = loading->engine;
    const SardOptions *options = loading->options;
    options_describe_source(&engine->arena, options, &loading->source);
    loading->source.log = &engine->log;
    TRY(engine_file_read(loading, error));
    if (engine->model.info.engine_facts) return engine_file_adopt(loading, error);
    return optimize(engine, options, options->device.kind == SARD_CPU, error);
}

// A model that fixes every size has a profile of its own, which is worth rehearsing for saving.
static Status find_profiles(const Loading *loading, bool with_own, Profiles *profiles,
                            Error *error) {
    SardEngine *engine = loading->engine;
    const char *texts[PROFILE_POINTS];
    engine_file_shapes(loading, texts);
    if (!with_own && !texts[PROFILE_MIN] && !texts[PROFILE_OPT] && !texts[PROFILE_MAX])
        return SARD_OK;
    return profiles_read(&engine->arena, texts, &engine->model.info, &engine->log, profiles, error);
}

// A model may list one output twice, and then the first counts.
static void index_ports(Arena *arena, const SardPort *ports, size_t count, Map *names) {
    while (count-- > 0) *map_insert_text(arena, names, ports[count].name) = (void *)&ports[count];
}

static void make_runnable(SardEngine *engine, Backend *host, Backend *device) {
    Model *model = &engine->model;
    keep_constants(model->graph);
    for (size_t i = 0; i < model->info.input_count; i++)
        if (model->defaults[i]) datum_data(model->defaults[i]);
    index_ports(&engine->arena, model->info.inputs, model->info.input_count, &engine->inputs);
    index_ports(&engine->arena, model->info.outputs, model->info.output_count, &engine->outputs);
    engine->programs = (ProgramSet){.host = host, .device = device};
    engine->main = program_build(&engine->programs, model->graph);
}

// What is saved has the packed weights.
static Status build_for_host(const Loading *loading, Backend *host, Error *error) {
    SardEngine *engine = loading->engine;
    Profiles profiles = {0};
    TRY(find_profiles(loading, false, &profiles, error));
    TRY(compile_graph(host, engine->model.graph, error));
    engine->model.cache = (CacheEntries){0};
    TRY(engine_file_save(loading, error));
    make_runnable(engine, host, NULL);
    return rehearse(engine, &profiles, loading->options, false, error);
}

static void free_arena(void *engine) { arena_free(&((SardEngine *)engine)->arena); }

// What is saved has plain weights and the GPU's kernels. Making those uses up the graph, so it is
// read once more.
static Status save_for_device(const Loading *built, Backend *device, Error *error) {
    SardEngine *plain = ARENA_NEW(&built->engine->arena, SardEngine);
    arena_defer(&built->engine->arena, free_arena, plain);
    Label libraries = cuda_libraries_used(device);
    Loading loading = {plain, built->options, built->source, .hardware = built->hardware,
                       .libraries = libraries.text};
    TRY(prepare_model(&loading, error));
    plain->log = built->engine->log; // No sooner, or each warning would come twice.
    plain->model.cache = cuda_take_cache(device);
    TRY(engine_file_save(&loading, error));
    free_arena(plain);
    return SARD_OK;
}

static Status build_for_device(const Loading *loading, Backend *host, Backend *device,
                               Error *error) {
    SardEngine *engine = loading->engine;
    const SardOptions *options = loading->options;
    bool saves = engine_file_is_due(loading);
    Profiles profiles = {0};
    TRY(find_profiles(loading, saves, &profiles, error));
    if (saves && profiles.count == 0 && options->saving.is_wanted)
        log_message(&engine->log, SARD_LOG_WARNING,
                    "the engine will hold no GPU kernels, since the model's input shapes are "
                    "open; give them with --shape or the option shapes_opt");
    if (options->saving.recompiles) engine->model.cache = (CacheEntries){0};
    cuda_adopt_cache(device, &engine->arena, &engine->model.cache, saves);
    TRY(compile_graph(device, engine->model.graph, error));
    TRY(compile_graph(host, engine->model.graph, error));
    make_runnable(engine, host, device);
    TRY(rehearse(engine, &profiles, options, saves, error));
    return saves ? save_for_device(loading, device, error) : SARD_OK;
}

// With no GPU and no `arch`, there is nothing to compile kernels for.
static bool is_for_unknown_gpu(const SardOptions *options) {
    return options->saving.is_sole_aim && options->device.kind != SARD_CPU &&
           !options->cuda.architecture && !cuda_probe(NULL, NULL);
}

static Status build(SardEngine *engine, ModelSource source, const SardOptions *options,
                    Error *error) {
    Loading loading = {.engine = engine, .options = options, .source = source};
    Backend *host = NULL, *device = NULL;
    if (!is_for_unknown_gpu(options)) {
        TRY(create_backends(engine, options, &host, &device, error));
        loading.hardware = (device ? device : host)->hardware;
        loading.source.threads = host->threads;
    }
    TRY(prepare_model(&loading, error));
    if (options->seed >= 0) graph_seed(engine->model.graph, (uint64_t)options->seed);
    if (!host || engine_file_is_rewrapped(&loading)) return engine_file_save(&loading, error);
    return device ? build_for_device(&loading, host, device, error)
                  : build_for_host(&loading, host, error);
}

static Status create(const ModelSource *source, const SardOptions *options, SardEngine **engine,
                     Error *error) {
    REQUIRE_ARGUMENT(engine, error, "the place for the engine may not be NULL");
    *engine = NULL;
    REQUIRE_ARGUMENT(source->path || source->bytes, error, "no model was given");
    *engine = memory_allocate(sizeof(SardEngine));
    **engine = (SardEngine){.references = 1, .log = options->log};
    pool_retain();
    if (options->memory_limit) (*engine)->budget = budget_create(options->memory_limit);
    guard_charge((*engine)->budget);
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
    budget_release(engine->budget);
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
