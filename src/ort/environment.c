// OrtEnv, of which a process has one, and logging.
#include <stdio.h>
#include <string.h>

#include "internal.h"

struct OrtThreadingOptions {
    int threads;
};

struct OrtEnv {
    size_t references;
    Logger logger;
    int threads;
};

static OrtEnv shared;
static Mutex lock = MUTEX_INITIALIZER;

void logger_write(void *user, SardLogLevel level, const char *message) {
    static const char *const labels[] = {"detail", "info", "warning", "error", "fatal"};
    const Logger *logger = user;
    if ((int)level < logger->severity) return;
    if (logger->function)
        logger->function(logger->user, (OrtLoggingLevel)level, "onnxruntime", logger->id, "sard",
                         message);
    else fprintf(stderr, "sard: %s: %s\n", labels[level], message);
}

Logger environment_logger(const OrtEnv *environment, Logger own) {
    mutex_lock(&lock);
    Logger general = environment->logger;
    mutex_unlock(&lock);
    if (own.severity < 0) own.severity = general.severity;
    if (!*own.id) memcpy(own.id, general.id, sizeof own.id);
    if (!own.function) {
        own.function = general.function;
        own.user = general.user;
    }
    return own;
}

int environment_threads(const OrtEnv *environment) { return environment->threads; }

// While the environment lives, later calls share it and their settings are not used.
OrtStatus *CreateEnvWithCustomLoggerAndGlobalThreadPools(OrtLoggingFunction function, void *user,
                                                         OrtLoggingLevel severity, const char *id,
                                                         const OrtThreadingOptions *threading,
                                                         OrtEnv **environment) {
    mutex_lock(&lock);
    if (shared.references++ == 0) {
        shared.logger = (Logger){function, user, (int)severity, ""};
        snprintf(shared.logger.id, sizeof shared.logger.id, "%s", id ? id : "");
        shared.threads = threading ? threading->threads : 0;
    }
    mutex_unlock(&lock);
    *environment = &shared;
    return NULL;
}

OrtStatus *CreateEnvWithCustomLogger(OrtLoggingFunction function, void *user,
                                     OrtLoggingLevel severity, const char *id,
                                     OrtEnv **environment) {
    return CreateEnvWithCustomLoggerAndGlobalThreadPools(function, user, severity, id, NULL,
                                                         environment);
}

OrtStatus *CreateEnvWithGlobalThreadPools(OrtLoggingLevel severity, const char *id,
                                          const OrtThreadingOptions *threading,
                                          OrtEnv **environment) {
    return CreateEnvWithCustomLoggerAndGlobalThreadPools(NULL, NULL, severity, id, threading,
                                                         environment);
}

OrtStatus *CreateEnv(OrtLoggingLevel severity, const char *id, OrtEnv **environment) {
    return CreateEnvWithCustomLogger(NULL, NULL, severity, id, environment);
}

// Its config entries concern plug-in providers alone.
OrtStatus *CreateEnvWithOptions(const OrtEnvCreationOptions *options, OrtEnv **environment) {
    REQUIRE_GIVEN(options);
    return CreateEnvWithCustomLoggerAndGlobalThreadPools(
        options->custom_logging_function, options->custom_logging_param,
        (OrtLoggingLevel)options->logging_severity_level, options->log_id,
        options->threading_options, environment);
}

void ReleaseEnv(OrtEnv *environment) {
    mutex_lock(&lock);
    if (environment && environment->references) environment->references--;
    mutex_unlock(&lock);
}

OrtStatus *UpdateEnvWithCustomLogLevel(OrtEnv *environment, OrtLoggingLevel severity) {
    mutex_lock(&lock);
    environment->logger.severity = (int)severity;
    mutex_unlock(&lock);
    return NULL;
}

OrtStatus *CreateThreadingOptions(OrtThreadingOptions **options) {
    ALLOCATE(*options, 1);
    return NULL;
}

OrtStatus *SetGlobalIntraOpNumThreads(OrtThreadingOptions *options, int threads) {
    REQUIRE(threads >= 0, "the number of threads is %d, expected at least 0", threads);
    options->threads = threads;
    return NULL;
}

void ReleaseThreadingOptions(OrtThreadingOptions *options) { free(options); }

// ---- Custom operators write to the environment's log ----

OrtStatus *KernelInfo_GetLogger(const OrtKernelInfo *info UNUSED, const OrtLogger **logger) {
    *logger = &shared.logger;
    return NULL;
}

OrtStatus *KernelContext_GetLogger(const OrtKernelContext *context, const OrtLogger **logger) {
    return KernelInfo_GetLogger(context->info, logger);
}

OrtStatus *Logger_GetLoggingSeverityLevel(const OrtLogger *logger, OrtLoggingLevel *severity) {
    mutex_lock(&lock);
    *severity = (OrtLoggingLevel)logger->severity;
    mutex_unlock(&lock);
    return NULL;
}

OrtStatus *Logger_LogMessage(const OrtLogger *logger UNUSED, OrtLoggingLevel severity,
                             const char *message, const OrtChar *file UNUSED, int line UNUSED,
                             const char *function UNUSED) {
    REQUIRE(message && severity <= ORT_LOGGING_LEVEL_FATAL, "the message or its level is wrong");
    Logger current = environment_logger(&shared, (Logger){.severity = -1});
    logger_write(&current, (SardLogLevel)severity, message);
    return NULL;
}
