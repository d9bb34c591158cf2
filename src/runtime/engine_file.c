#include "runtime/engine_file.h"

#include "base/file.h"
#include "base/map.h"
#include "cpu/cpu.h"
#include "runtime/api.h"

#include <inttypes.h>
#include <string.h>

#define BARE_EXTENSION ".sard"

// Those before FACT_OPTIMIZATION matter to whoever loads the engine. The shapes follow it, and
// then the libraries.
enum { FACT_VERSION, FACT_DEVICE, FACT_PRECISION, FACT_HARDWARE, FACT_OPTIMIZATION, FACT_SHAPES };

typedef struct {
    SardProperty items[FACT_SHAPES + PROFILE_POINTS + 1];
    size_t count;
} Facts;

static Facts facts_of(const Loading *loading, const char *const *shapes) {
    static const char *const precisions[] = {"fp32", "fp16", "bf16"};
    static const char *const levels[] = {"none", "basic", "all"};
    const SardOptions *options = loading->options;
    Facts facts = {
        {
            [FACT_VERSION] = {"version", SARD_VERSION},
            [FACT_DEVICE] = {"device", options->device.kind == SARD_CPU ? "cpu" : "cuda"},
            [FACT_PRECISION] = {"precision", precisions[options->precision]},
            [FACT_HARDWARE] = {"hardware", loading->hardware ? loading->hardware : ""},
            [FACT_OPTIMIZATION] = {"optimization", levels[options->optimization]},
        },
        FACT_SHAPES};
    for (int i = 0; i < PROFILE_POINTS; i++)
        if (shapes[i]) facts.items[facts.count++] = (SardProperty){profile_names[i], shapes[i]};
    if (loading->libraries && *loading->libraries)
        facts.items[facts.count++] = (SardProperty){"libraries", loading->libraries};
    return facts;
}

static const char *saved_fact(const SardModelInfo *info, const char *key) {
    for (size_t i = 0; i < info->engine_fact_count; i++)
        if (text_equal(info->engine_facts[i].key, key)) return info->engine_facts[i].value;
    return "";
}

static bool gives_shapes(const SardOptions *options) {
    return options->shapes[PROFILE_MIN] || options->shapes[PROFILE_OPT] ||
           options->shapes[PROFILE_MAX];
}

void engine_file_shapes(const Loading *loading, const char **texts) {
    for (int i = 0; i < PROFILE_POINTS; i++) {
        const char *saved = saved_fact(&loading->engine->model.info, profile_names[i]);
        texts[i] = gives_shapes(loading->options) || !*saved ? loading->options->shapes[i] : saved;
    }
}

static bool is_from_saved(const Loading *loading) {
    return loading->engine->model.info.engine_facts && !loading->is_cached;
}

bool engine_file_is_rewrapped(const Loading *loading) {
    const SardOptions *options = loading->options;
    return is_from_saved(loading) && options->saving.is_sole_aim && !options->names_device &&
           !options->instruction_set && options->precision == PRECISION_FP32 &&
           !gives_shapes(options);
}

static Status compare_fact(const Loading *loading, SardProperty fact, Error *error) {
    const char *saved = saved_fact(&loading->engine->model.info, fact.key);
    if (!*saved || !*fact.value || text_equal(saved, fact.value)) return SARD_OK;
    if (loading->options->saving.is_strict)
        return error_set(error, SARD_UNSUPPORTED,
                         "the engine was saved for the %s %s, and this is %s; compile the "
                         "model again here, or leave the option strict_engine off",
                         fact.key, saved, fact.value);
    log_message(&loading->engine->log, SARD_LOG_WARNING,
                "the engine was saved for the %s %s, and this is %s; it will run, but its "
                "answers may differ in rounding",
                fact.key, saved, fact.value);
    return SARD_OK;
}

Status engine_file_adopt(const Loading *loading, Error *error) {
    const SardOptions *options = loading->options;
    const Model *model = &loading->engine->model;
    REQUIRE_ARGUMENT(!options->optimized_model_path, error,
                     "optimized_model_path needs the original model, and this is a saved engine");
    if (engine_file_is_rewrapped(loading)) return SARD_OK;
    Facts facts = facts_of(loading, options->shapes);
    for (size_t i = 0; i < FACT_OPTIMIZATION; i++)
        TRY(compare_fact(loading, facts.items[i], error));
    if (options->device.kind != SARD_CPU && !options->cuda.architecture) {
        Label here = cuda_libraries_here(saved_fact(&model->info, "libraries"));
        TRY(compare_fact(loading, (SardProperty){"libraries", here.text}, error));
    }
    if (options->device.kind != SARD_CPU || options->kernels != KERNELS_TUNED)
        return cpu_unpack(model->graph, error);
    if (text_equal(saved_fact(&model->info, "device"), "cpu")) return SARD_OK;
    // One that was saved for a GPU may still compute in 16 bits.
    TRY(cpu_unpack(model->graph, error));
    return graph_optimize(model->graph, &(OptimizeOptions){.widen_halves = true}, error);
}

// The file that the options ask for, or NULL if they name none and the model has no path.
static const char *output_path(Arena *arena, const Loading *loading) {
    const char *given = loading->options->saving.path, *model = loading->source.path;
    if (given && *path_name(given) && !folder_exists(given)) return given;
    if (!model) return given ? path_join(arena, given, "model_ctx.onnx") : NULL;
    const char *beside = arena_format(arena, "%s_ctx.onnx", path_without_extension(arena, model));
    return given ? path_join(arena, given, path_name(beside)) : beside;
}

static Status write_engine(const Loading *loading, const char *path, EngineForm form,
                           Error *error) {
    const SardEngine *engine = loading->engine;
    const SardModelInfo *info = &engine->model.info;
    const char *shapes[PROFILE_POINTS];
    engine_file_shapes(loading, shapes);
    Facts facts = facts_of(loading, shapes);
    if (info->engine_facts) facts.items[FACT_OPTIMIZATION].value = saved_fact(info, "optimization");
    bool as_it_is = engine_file_is_rewrapped(loading);
    EngineTarget target = {.path = path,
                           .form = form,
                           .prefix = loading->options->saving.node_prefix,
                           .facts = as_it_is ? info->engine_facts : facts.items,
                           .fact_count = as_it_is ? info->engine_fact_count : facts.count,
                           .threads = loading->source.threads};
    TRY(folder_create(path_folder(&loading->engine->arena, path), error));
    return model_write_engine(&engine->model, &target, error);
}

static bool is_source(const Loading *loading, const char *path) {
    Arena *arena = &loading->engine->arena;
    const char *existing = path ? path_resolve(arena, path) : NULL;
    const char *original = loading->source.path ? path_resolve(arena, loading->source.path) : NULL;
    return existing && original && text_equal(existing, original);
}

// One set of options may serve the run that saves an engine and the runs that load it.
static bool output_is_due(const Loading *loading) {
    const Saving *saving = &loading->options->saving;
    if (!saving->is_wanted || saving->is_sole_aim || !is_from_saved(loading))
        return saving->is_wanted;
    const char *path = output_path(&loading->engine->arena, loading);
    if (!path || path != saving->path) return false;
    return loading->source.path ? !is_source(loading, path) : !file_exists(path);
}

static Status write_output(const Loading *loading, Error *error) {
    Arena *arena = &loading->engine->arena;
    const Saving *saving = &loading->options->saving;
    const char *path = output_path(arena, loading);
    REQUIRE_ARGUMENT(path, error,
                     "a model given as bytes needs the option ep.context_file_path, to say where "
                     "its engine goes");
    REQUIRE_ARGUMENT(!is_source(loading, path), error,
                     "the engine would overwrite the model '%s'; give it another name",
                     loading->source.path);
    bool is_bare = text_equal(path + strlen(path_without_extension(arena, path)), BARE_EXTENSION);
    return write_engine(loading, path,
                        is_bare          ? ENGINE_BARE
                        : saving->embeds ? ENGINE_EMBEDDED
                                         : ENGINE_BESIDE,
                        error);
}

// ---- The cache ----

// A hash of all else that shapes a saved graph.
static uint64_t hash_settings(Arena *arena, const Loading *loading) {
    const SardOptions *options = loading->options;
    Text text = {.arena = arena};
    Facts facts = facts_of(loading, options->shapes);
    for (size_t i = 0; i < facts.count; i++)
        text_format(&text, "%s=%s\n", facts.items[i].key, facts.items[i].value);
    text_format(&text, "%d %s\n", options->kernels,
                options->disabled_rules ? options->disabled_rules : "");
    for (size_t i = 0; i < options->overrides.count; i++)
        text_format(&text, "%s=%" PRId64 "\n", options->overrides.items[i].name,
                    options->overrides.items[i].size);
    return hash_bytes(0, text.bytes, text.length);
}

// Where the cache keeps this model's engine, or NULL if the cache has no part to play.
static const char *find_cache_path(const Loading *loading) {
    Arena *arena = &loading->engine->arena;
    const SardOptions *options = loading->options;
    const Saving *saving = &options->saving;
    uint64_t content;
    // The key covers neither the caller's code nor the caller's weights.
    if (!saving->caches || options->optimized_model_path || options->custom_operators.count ||
        options->initializers.count || options->files.count ||
        !model_fingerprint(arena, &loading->source, &content))
        return NULL;
    const char *folder = saving->cache_folder ? saving->cache_folder : ".";
    const char *output = saving->is_wanted ? output_path(arena, loading) : NULL;
    if (output) folder = path_join(arena, path_folder(arena, output), folder);
    return path_join(arena, folder,
                     arena_format(arena, "%s_%016" PRIx64 "%016" PRIx64 BARE_EXTENSION,
                                  saving->cache_prefix ? path_name(saving->cache_prefix) : "engine",
                                  content, hash_settings(arena, loading)));
}

static bool read_cached(const Loading *loading, const char *path) {
    SardEngine *engine = loading->engine;
    if (!file_exists(path)) return false;
    Arena *arena = arena_child(&engine->arena);
    ModelSource source = {.path = path, .threads = loading->source.threads};
    Error error;
    Status status = model_read(arena, &source, &engine->model, &error);
    if (!status && engine->model.info.engine_facts) {
        log_message(&engine->log, SARD_LOG_INFO, "using the cached engine '%s'", path);
        return true;
    }
    log_message(&engine->log, SARD_LOG_WARNING, "rebuilding a cached engine: %s",
                status ? error.message : "the file holds something else");
    arena_free(arena);
    return false;
}

Status engine_file_read(Loading *loading, Error *error) {
    const char *path = find_cache_path(loading);
    loading->is_cached = path && read_cached(loading, path);
    if (loading->is_cached) return SARD_OK;
    loading->cache_path = path;
    return model_read(&loading->engine->arena, &loading->source, &loading->engine->model, error);
}

static void fill_cache(const Loading *loading) {
    // The model may have been replaced between taking its key and reading it.
    const char *path = find_cache_path(loading);
    Error error;
    if (path && text_equal(path, loading->cache_path) &&
        write_engine(loading, path, ENGINE_BARE, &error))
        log_message(&loading->engine->log, SARD_LOG_WARNING, "the engine was not cached: %s",
                    error.message);
}

bool engine_file_is_due(const Loading *loading) {
    return loading->cache_path || output_is_due(loading);
}

Status engine_file_save(const Loading *loading, Error *error) {
    if (loading->cache_path) fill_cache(loading);
    return output_is_due(loading) ? write_output(loading, error) : SARD_OK;
}

SardStatus sard_model_compile(const char *path, const SardOptions *options, const char *output,
                              SardError *error) {
    SardOptions settings = options ? *options : default_options;
    settings.saving.is_wanted = settings.saving.is_sole_aim = true;
    if (output) settings.saving.path = output;
    SardEngine *engine;
    Status status = sard_engine_load(path, &settings, &engine, error);
    sard_engine_free(engine);
    return status;
}
