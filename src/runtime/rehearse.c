#include "runtime/rehearse.h"

#include <string.h>

enum { MOST_STAGES = 4096, LARGEST_SHAPE_VALUE = 1 << 16 };

static bool needs_results(const Program *program, const Stage *stage) {
    if (!stage || !stage->backend) return true;
    for (size_t i = 0; i < stage->entries.count; i++) {
        const Entry *entry = &stage->entries.items[i];
        if (entry->keyed && entry->source.slot >= (int)program->graph->inputs.count) return true;
    }
    return false;
}

Status rehearsal_admit(Rehearsal *rehearsal, const Program *program, const Stage *stage,
                       Error *error) {
    if (rehearsal->stages_left-- > 0 && !(rehearsal->binds_only && needs_results(program, stage)))
        return SARD_OK;
    return error_set(error, SARD_CANCELLED, "the rehearsal has ended");
}

// Integers are usually indices, masks or counts, for all of which 1 is valid.
static Datum *make_up(Arena *arena, const Tensor *like, bool binds_only) {
    if (!like->type) return NULL;
    if (like->data) return datum_copy(arena, like);
    Datum *datum = datum_like(arena, like, NULL);
    if (like->type == SARD_STRING || (binds_only && like->count > LARGEST_SHAPE_VALUE))
        return datum;
    char *bytes = memset(datum->tensor.data, 0, tensor_bytes(like));
    if (like->type == SARD_BOOL || type_in(like->type, TYPES_INTEGER))
        for (size_t i = 0; i < (size_t)like->count; i++) bytes[i * element_size(like->type)] = 1;
    return datum;
}

static void ignore_step(void *user, const SardStep *step) { (void)user, (void)step; }

static Status run_once(SardEngine *engine, const Tensor *shapes, const SardOptions *options,
                       bool binds_only, Error *error) {
    const SardModelInfo *info = &engine->model.info;
    Arena *arena = arena_child(&engine->arena);
    Datum **inputs = ARENA_ARRAY(arena, Datum *, info->input_count + info->output_count);
    Datum **outputs = inputs + info->input_count;
    for (size_t i = 0; i < info->input_count; i++)
        inputs[i] = make_up(arena, &shapes[i], binds_only);
    // A GPU that is only planned for goes through an observed run, and computes nothing.
    SardRunOptions settings = {.size = sizeof settings,
                               .observer = options->cuda.architecture ? ignore_step : NULL};
    engine->rehearsal = &(Rehearsal){binds_only, MOST_STAGES};
    Status status = sard_run(engine, inputs, outputs, &settings, error);
    engine->rehearsal = NULL;
    for (size_t i = 0; i < info->output_count; i++) datum_release(outputs[i]);
    arena_free(arena);
    return status == SARD_CANCELLED ? SARD_OK : status;
}

// The largest comes first, since it settles the size of the memory that the others then use.
static Status run_points(SardEngine *engine, const Profiles *profiles, const SardOptions *options,
                         bool is_thorough, Error *error) {
    const Profile *first = profiles->items, *end = first + profiles->count;
    for (const Profile *profile = first; profile < end; profile++)
        TRY(run_once(engine, profile->inputs[PROFILE_MAX], options, true, error));
    bool on_host = !engine->programs.device;
    for (const Profile *profile = first; profile < end; profile++) {
        if (is_thorough) TRY(run_once(engine, profile->inputs[PROFILE_MIN], options, false, error));
        if (is_thorough) TRY(run_once(engine, profile->inputs[PROFILE_MAX], options, false, error));
        TRY(run_once(engine, profile->inputs[PROFILE_OPT], options, on_host, error));
    }
    return SARD_OK;
}

Status rehearse(SardEngine *engine, const Profiles *profiles, const SardOptions *options,
                bool is_thorough, Error *error) {
    if (profiles->count == 0) return SARD_OK;
    Status status = run_points(engine, profiles, options, is_thorough, error);
    if (status == SARD_NO_MEMORY) return error_prefix(error, "for the shape profile: ");
    if (status)
        log_message(&engine->log, SARD_LOG_WARNING,
                    "the engine could not be prepared for its input shapes, so its first runs "
                    "will do that: %s",
                    error->message);
    return SARD_OK;
}
