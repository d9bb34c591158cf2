// Creating and copying options, and giving them what is not text.
#include "runtime/options.h"

#include "runtime/api.h"

#include <string.h>

const SardOptions default_options = {
    .optimization = OPTIMIZE_ALL, .seed = -1, .cuda = {.tf32 = true, .graphs = true}};

static void add_substitute(SardOptions *options, Substitutes *list, const char *name,
                           Datum *datum) {
    Arena *arena = &options->arena;
    Substitute substitute = {arena_text(arena, name, strlen(name)), datum_hold(arena, datum)};
    LIST_PUSH(arena, list, substitute);
}

static void copy_substitutes(SardOptions *options, Substitutes *list, const Substitutes *source) {
    for (size_t i = 0; i < source->count; i++)
        add_substitute(options, list, source->items[i].name, source->items[i].datum);
}

static Status create_options(const SardOptions *source, SardOptions **options, Error *error) {
    REQUIRE_ARGUMENT(options, error, "the place for the options may not be NULL");
    *options = NULL;
    *options = memory_allocate(sizeof(SardOptions));
    **options = default_options;
    (*options)->log = source->log;
    for (size_t i = 0; i < source->given.count; i++)
        TRY(options_set(*options, source->given.items[i].name, source->given.items[i].value,
                        error));
    for (size_t i = 0; i < source->custom_operators.count; i++)
        TRY(sard_options_add_operator(*options, &source->custom_operators.items[i], error));
    copy_substitutes(*options, &(*options)->initializers, &source->initializers);
    copy_substitutes(*options, &(*options)->files, &source->files);
    return SARD_OK;
}

static Status create_guarded(const SardOptions *source, SardOptions **options, Error *error) {
    RETURN_GUARDED(error, create_options(source, options, GUARDED_ERROR));
}

SardStatus sard_options_copy(const SardOptions *options, SardOptions **copy, SardError *error) {
    Status status = create_guarded(options ? options : &default_options, copy, error);
    if (status && copy) {
        sard_options_free(*copy);
        *copy = NULL;
    }
    return status;
}

SardStatus sard_options_create(SardOptions **options, SardError *error) {
    return sard_options_copy(NULL, options, error);
}

void sard_options_free(SardOptions *options) {
    if (options) arena_free(&options->arena);
    memory_free(options);
}

SardStatus sard_options_set(SardOptions *options, const char *name, const char *value,
                            SardError *error) {
    RETURN_GUARDED(error, options_set(options, name, value, GUARDED_ERROR));
}

void sard_options_set_logger(SardOptions *options, SardLogger logger, void *user) {
    if (options) options->log = (Log){logger, user};
}

static Status add_operator(SardOptions *options, const SardOperator *definition, Error *error) {
    REQUIRE_ARGUMENT(options && definition, error, "the options and the operator may not be NULL");
    SardOperator known;
    TRY(take_sized(definition, &known, sizeof known, "SardOperator", error));
    return custom_add(&options->arena, &options->custom_operators, &known, error);
}

SardStatus sard_options_add_operator(SardOptions *options, const SardOperator *definition,
                                     SardError *error) {
    RETURN_GUARDED(error, add_operator(options, definition, GUARDED_ERROR));
}

static Status add_initializer(SardOptions *options, const char *name, Datum *value, Error *error) {
    REQUIRE_ARGUMENT(options && name && value, error,
                     "the options, name and value may not be NULL");
    REQUIRE_ARGUMENT(value->kind == SARD_TENSOR && !value->device &&
                         tensor_is_dense(&value->tensor),
                     error, "the value for '%s' must be a dense tensor on the CPU", name);
    add_substitute(options, &options->initializers, name, value);
    return SARD_OK;
}

SardStatus sard_options_add_initializer(SardOptions *options, const char *name, SardValue *value,
                                        SardError *error) {
    RETURN_GUARDED(error, add_initializer(options, name, value, GUARDED_ERROR));
}

static Status add_file(SardOptions *options, const char *location, String bytes, Error *error) {
    REQUIRE_ARGUMENT(options && location && (bytes.bytes || !bytes.length), error,
                     "the options, location and bytes may not be NULL");
    if (text_starts_with(location, "./")) location += 2;
    Tensor tensor =
        tensor_dense(SARD_UINT8, 1, (int64_t[]){(int64_t)bytes.length}, (void *)bytes.bytes);
    add_substitute(options, &options->files, location,
                   datum_borrow(&options->arena, &tensor, STORAGE_CALLER, NULL));
    return SARD_OK;
}

SardStatus sard_options_add_file(SardOptions *options, const char *location, const void *bytes,
                                 size_t size, SardError *error) {
    RETURN_GUARDED(error, add_file(options, location, (String){bytes, size}, GUARDED_ERROR));
}

void options_describe_source(Arena *arena, const SardOptions *options, ModelSource *source) {
    source->external_folder = options->external_data_folder;
    source->overrides = options->overrides.items;
    source->override_count = options->overrides.count;
    source->custom_operators = custom_table(arena, &options->custom_operators);
    source->initializers = options->initializers;
    source->files = options->files;
    source->wrapper_path = options->saving.path;
    source->trusts_engine_path = options->saving.trusts_path;
}
