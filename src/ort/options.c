// OrtSessionOptions, and how they become the library's options.
#include <stdio.h>
#include <string.h>

#include "internal.h"

static const OrtSessionOptions defaults = {.logger.severity = -1, .uses_memory_pattern = true};

OrtStatus *CreateSessionOptions(OrtSessionOptions **options) {
    return CloneSessionOptions(&defaults, options);
}

static OrtStatus *copy_options(const OrtSessionOptions *source, OrtSessionOptions *copy) {
    *copy = *source;
    copy->settings = copy->provider = copy->entries = (OrtKeyValuePairs){0};
    copy->profile_prefix = NULL;
    copy->additions = NULL;
    for (const Addition *addition = source->additions; addition; addition = addition->next)
        TRY(additions_append(&copy->additions, addition));
    TRY(pairs_merge(&copy->settings, &source->settings));
    TRY(pairs_merge(&copy->provider, &source->provider));
    TRY(pairs_merge(&copy->entries, &source->entries));
    if (!source->profile_prefix) return NULL;
    return (copy->profile_prefix = strdup(source->profile_prefix)) ? NULL : out_of_memory();
}

OrtStatus *CloneSessionOptions(const OrtSessionOptions *source, OrtSessionOptions **copy) {
    REQUIRE_GIVEN(source);
    ALLOCATE(*copy, 1);
    OrtStatus *status = copy_options(source, *copy);
    if (status) {
        ReleaseSessionOptions(*copy);
        *copy = NULL;
    }
    return status;
}

void ReleaseSessionOptions(OrtSessionOptions *options) {
    if (!options) return;
    pairs_clear(&options->settings);
    pairs_clear(&options->provider);
    pairs_clear(&options->entries);
    additions_free(options->additions);
    free(options->profile_prefix);
    free(options);
}

// ---- Those that are options of the library ----

OrtStatus *SetOptimizedModelFilePath(OrtSessionOptions *options, const OrtChar *path) {
    REQUIRE_GIVEN(path);
    char *text = path_from_native(path);
    OrtStatus *status =
        text ? pairs_set(&options->settings, "optimized_model_path", text) : out_of_memory();
    free(text);
    return status;
}

OrtStatus *SetSessionGraphOptimizationLevel(OrtSessionOptions *options,
                                            GraphOptimizationLevel level) {
    REQUIRE(level <= ORT_ENABLE_LAYOUT || level == ORT_ENABLE_ALL,
            "the optimization level is %d, expected 0 to 3, or 99", (int)level);
    return pairs_set(&options->settings, "optimization",
                     level == ORT_DISABLE_ALL    ? "none"
                     : level == ORT_ENABLE_BASIC ? "basic"
                                                 : "all");
}

OrtStatus *SetIntraOpNumThreads(OrtSessionOptions *options, int threads) {
    return pairs_set_number(&options->settings, "threads", threads > 0 ? threads : 0);
}

OrtStatus *DisablePerSessionThreads(OrtSessionOptions *options) {
    options->uses_global_threads = true;
    return NULL;
}

OrtStatus *AddFreeDimensionOverrideByName(OrtSessionOptions *options, const char *name,
                                          int64_t size) {
    char *key;
    REQUIRE_GIVEN(name);
    if (asprintf(&key, "dim.%s", name) < 0) return out_of_memory();
    OrtStatus *status = pairs_set_number(&options->settings, key, size);
    free(key);
    return status;
}

// ---- Config entries ----

OrtStatus *AddSessionConfigEntry(OrtSessionOptions *options, const char *key, const char *value) {
    REQUIRE(key && *key, "the config key is empty");
    return pairs_set(&options->entries, key, value);
}

OrtStatus *HasSessionConfigEntry(const OrtSessionOptions *options, const char *key, int *has) {
    *has = GetKeyValue(&options->entries, key) != NULL;
    return NULL;
}

OrtStatus *GetSessionConfigEntry(const OrtSessionOptions *options, const char *key, char *buffer,
                                 size_t *size) {
    REQUIRE_GIVEN(key);
    const char *value = GetKeyValue(&options->entries, key);
    REQUIRE(value, "the session config entry '%s' is not set", key);
    return fill_text(value, buffer, size);
}

OrtStatus *GetSessionOptionsConfigEntries(const OrtSessionOptions *options,
                                          OrtKeyValuePairs **copy) {
    ALLOCATE(*copy, 1);
    OrtStatus *status = pairs_merge(*copy, &options->entries);
    if (status) ReleaseKeyValuePairs(*copy);
    return status;
}

// ---- Logging and profiling ----

OrtStatus *SetSessionLogId(OrtSessionOptions *options, const char *id) {
    REQUIRE_GIVEN(id);
    snprintf(options->logger.id, sizeof options->logger.id, "%s", id);
    return NULL;
}

OrtStatus *SetSessionLogSeverityLevel(OrtSessionOptions *options, int severity) {
    options->logger.severity = severity;
    return NULL;
}

OrtStatus *SetUserLoggingFunction(OrtSessionOptions *options, OrtLoggingFunction function,
                                  void *user) {
    options->logger.function = function;
    options->logger.user = user;
    return NULL;
}

OrtStatus *EnableProfiling(OrtSessionOptions *options, const OrtChar *prefix) {
    REQUIRE_GIVEN(prefix);
    free(options->profile_prefix);
    return (options->profile_prefix = path_from_native(prefix)) ? NULL : out_of_memory();
}

OrtStatus *DisableProfiling(OrtSessionOptions *options) {
    free(options->profile_prefix);
    options->profile_prefix = NULL;
    return NULL;
}

// ---- Those that have no effect, but can be read back ----

OrtStatus *EnableMemPattern(OrtSessionOptions *options) {
    options->uses_memory_pattern = true;
    return NULL;
}

OrtStatus *DisableMemPattern(OrtSessionOptions *options) {
    options->uses_memory_pattern = false;
    return NULL;
}

OrtStatus *GetMemPatternEnabled(const OrtSessionOptions *options, int *enabled) {
    *enabled = options->uses_memory_pattern;
    return NULL;
}

OrtStatus *SetSessionExecutionMode(OrtSessionOptions *options, ExecutionMode mode) {
    options->execution_mode = mode;
    return NULL;
}

OrtStatus *GetSessionExecutionMode(const OrtSessionOptions *options, ExecutionMode *mode) {
    *mode = options->execution_mode;
    return NULL;
}

// ---- Translation ----

// Programs pass keys meant for any runtime and version, so an unknown one is only a warning, unless
// it is addressed to Sard.
static OrtStatus *apply(const OrtKeyValuePairs *pairs, Logger *logger, SardOptions *options) {
    static const char prefix[] = "sard.";
    for (size_t i = 0; i < pairs->count; i++) {
        const char *key = pairs->keys[i];
        bool is_own = strncmp(key, prefix, strlen(prefix)) == 0;
        if (is_own) key += strlen(prefix);
        SardError error;
        SardStatus status = sard_options_set(options, key, pairs->values[i], &error);
        if (status == SARD_UNSUPPORTED && !is_own)
            logger_write(logger, SARD_LOG_WARNING, error.message);
        else if (status) return failure_from(&error);
    }
    return NULL;
}

OrtStatus *options_translate(const OrtEnv *environment, const OrtSessionOptions *options,
                             Logger *logger, SardOptions **result) {
    REQUIRE(environment, "the environment is NULL");
    if (!options) options = &defaults;
    *logger = environment_logger(environment, options->logger);
    TRY_SARD(sard_options_create(result, &error));
    sard_options_set_logger(*result, logger_write, logger);
    TRY(apply(&options->settings, logger, *result));
    if (options->uses_global_threads) {
        char threads[16];
        snprintf(threads, sizeof threads, "%d", environment_threads(environment));
        TRY_SARD(sard_options_set(*result, "threads", threads, &error));
    }
    TRY(additions_translate(options->additions, *result));
    TRY(apply(&options->provider, logger, *result));
    return apply(&options->entries, logger, *result);
}
