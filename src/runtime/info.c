// Questions about a model that need no run.
#include "runtime/api.h"
#include "runtime/engine.h"

typedef struct {
    SardModelInfo info; // First, so that its address is the whole's.
    Arena arena;
    Budget *budget;
} Inspection;

static Status inspect(const char *path, const SardOptions *options, SardModelInfo **info,
                      Error *error) {
    REQUIRE_ARGUMENT(info, error, "the place for the description may not be NULL");
    *info = NULL;
    REQUIRE_ARGUMENT(path, error, "no model was given");
    Inspection *inspection = memory_allocate_zeroed(sizeof(Inspection));
    *info = &inspection->info;
    if (options->memory_limit) inspection->budget = budget_create(options->memory_limit);
    guard_charge(inspection->budget);
    ModelSource source = {.path = path, .log = &options->log};
    options_describe_source(&inspection->arena, options, &source);
    return model_describe(&inspection->arena, &source, *info, error);
}

static Status inspect_guarded(const char *path, const SardOptions *options, SardModelInfo **info,
                              Error *error) {
    RETURN_GUARDED(error, inspect(path, options, info, GUARDED_ERROR));
}

SardStatus sard_model_inspect(const char *path, const SardOptions *options, SardModelInfo **info,
                              SardError *error) {
    Status status = inspect_guarded(path, options ? options : &default_options, info, error);
    if (status && info) {
        sard_model_info_free(*info);
        *info = NULL;
    }
    return status;
}

void sard_model_info_free(SardModelInfo *info) {
    Inspection *inspection = (Inspection *)info;
    if (!inspection) return;
    arena_free(&inspection->arena);
    budget_release(inspection->budget);
    memory_free(inspection);
}

static Status find_port(const Map *names, const SardPort *ports, size_t count, const char *role,
                        const char *name, size_t *index, Error *error) {
    const SardPort *port = name ? map_get_text(names, name) : NULL;
    if (port) {
        *index = (size_t)(port - ports);
        return SARD_OK;
    }
    if (!error) return SARD_INVALID_ARGUMENT;
    error_format(error, SARD_INVALID_ARGUMENT, "the model has no %s named '%s'; it has %s", role,
                 name ? name : "", count ? "" : "none");
    for (size_t i = 0; i < count; i++) error_append(error, "%s'%s'", i ? ", " : "", ports[i].name);
    return error->code;
}

SardStatus sard_engine_find_input(const SardEngine *engine, const char *name, size_t *index,
                                  SardError *error) {
    const SardModelInfo *info = &engine->model.info;
    return find_port(&engine->inputs, info->inputs, info->input_count, "input", name, index, error);
}

SardStatus sard_engine_find_output(const SardEngine *engine, const char *name, size_t *index,
                                   SardError *error) {
    const SardModelInfo *info = &engine->model.info;
    return find_port(&engine->outputs, info->outputs, info->output_count, "output", name, index,
                     error);
}

const char *sard_version(void) { return SARD_VERSION; }
