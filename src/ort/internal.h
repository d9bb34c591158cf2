// What the files of the ABI layer share. Each slot that Sard implements is a function of the same
// name, which the tables of slots declare.
#ifndef SARD_ORT_INTERNAL_H
#define SARD_ORT_INTERNAL_H

#include <stdatomic.h>
#include <stdlib.h>

#include "abi.h"
#include "base/host.h"
#include "sard.h"

#define RETURNS(type, name, ...) type name(__VA_ARGS__);
#define STATUS(name, ...) OrtStatus *name(__VA_ARGS__);
#define NO_EFFECT(name)
#define MISSING(name)
#define SILENT(name)
#include "compile_slots.inc"
#include "slots.inc"
#undef RETURNS
#undef STATUS
#undef NO_EFFECT
#undef MISSING
#undef SILENT

// For a parameter that the ABI has and Sard does not need.
#define UNUSED __attribute__((unused))

// ---- status.c ----

OrtStatus *failure(OrtErrorCode code, const char *pattern, ...) PRINTF_LIKE(2);
OrtStatus *failure_from(const SardError *error);
OrtStatus *out_of_memory(void);

// Releases the status. A failure becomes an error with the given code.
SardStatus status_to_error(OrtStatus *status, SardStatus code, SardError *error);

#define TRY(call)                    \
    do {                             \
        OrtStatus *status_ = (call); \
        if (status_) return status_; \
    } while (0)

// For a call into sard.h: TRY_SARD(sard_run(..., &error)).
#define TRY_SARD(call)                         \
    do {                                       \
        SardError error;                       \
        if (call) return failure_from(&error); \
    } while (0)

#define REQUIRE(condition, ...)                                              \
    do {                                                                     \
        if (!(condition)) return failure(ORT_INVALID_ARGUMENT, __VA_ARGS__); \
    } while (0)

#define REQUIRE_GIVEN(pointer) REQUIRE(pointer, "%s: %s is NULL", __func__, #pointer)

// Points to count zeroed items, or returns a failure.
#define ALLOCATE(pointer, count)                                             \
    do {                                                                     \
        if (!((pointer) = calloc((count) ? (count) : 1, sizeof *(pointer)))) \
            return out_of_memory();                                          \
    } while (0)

// ---- pairs.c ----

// Keeps the order in which keys were first set. Starts zeroed.
struct OrtKeyValuePairs {
    char **keys, **values;
    size_t count;
};

OrtStatus *pairs_set(OrtKeyValuePairs *pairs, const char *key, const char *value);
OrtStatus *pairs_set_number(OrtKeyValuePairs *pairs, const char *key, long long number);
OrtStatus *pairs_set_many(OrtKeyValuePairs *pairs, const char *const *keys,
                          const char *const *values, size_t count);
OrtStatus *pairs_merge(OrtKeyValuePairs *pairs, const OrtKeyValuePairs *other);
void pairs_clear(OrtKeyValuePairs *pairs);

// ---- memory.c ----

struct OrtMemoryInfo {
    char name[32];
    OrtAllocatorType allocator_type;
    OrtMemType memory_type;
    int id;
};

OrtMemoryInfo memory_on(SardDevice device);

// Fails for memory of a kind that Sard cannot use.
OrtStatus *memory_device(const OrtMemoryInfo *memory, SardDevice *device);

bool allocator_is_builtin(const OrtAllocator *allocator);

// Gives the caller a copy in memory from its allocator.
OrtStatus *give_text(const char *text, OrtAllocator *allocator, char **copy);

// ---- environment.c ----

typedef struct OrtLogger {
    OrtLoggingFunction function; // NULL writes to standard error.
    void *user;
    int severity; // Negative where a session follows the environment.
    char id[64];
} Logger;

void logger_write(void *user, SardLogLevel level, const char *message);

// Fills in what a session's logger leaves open.
Logger environment_logger(const OrtEnv *environment, Logger own);
int environment_threads(const OrtEnv *environment);

// ---- additions.c ----

// A domain of operators, or else a name with an initializer's value or a file's contents.
typedef struct Addition {
    struct Addition *next;
    const OrtCustomOpDomain *domain; // The caller keeps it, as it does a file.
    char *name;
    OrtValue *value;
    SardString file;
} Addition;

// Appends a copy.
OrtStatus *additions_append(Addition **list, const Addition *addition);
void additions_free(Addition *list);
OrtStatus *additions_translate(const Addition *list, SardOptions *options);

// ---- custom.c, kernel.c ----

enum { MOST_PORTS = 24 }; // As sard.h allows a custom operator.

struct OrtKernelInfo {
    const OrtCustomOp *op;
    char domain[128];
    SardCall call; // Without its inputs.
    SardElementType input_types[MOST_PORTS], output_types[MOST_PORTS];
};

struct OrtKernelContext {
    const OrtKernelInfo *info;
    OrtValue *inputs[MOST_PORTS], *outputs[MOST_PORTS];
};

// Adds those of the domain's operators that no earlier addition has.
OrtStatus *domain_translate(const Addition *additions, const OrtCustomOpDomain *domain,
                            SardOptions *options);

// Fills the caller's buffer, if there is one, and says how many bytes the text needs.
OrtStatus *fill_text(const char *text, char *buffer, size_t *room);

// ---- options.c ----

struct OrtSessionOptions {
    OrtKeyValuePairs settings; // Under the names of sard_options_set.
    OrtKeyValuePairs provider; // The options of the GPU providers.
    OrtKeyValuePairs entries;  // From AddSessionConfigEntry.
    char *profile_prefix;      // NULL unless profiling is on.
    Addition *additions;
    Logger logger;
    bool prefers_cpu, uses_global_threads, uses_memory_pattern;
    ExecutionMode execution_mode;
};

// logger must outlast the engine. *result may be set on failure too, and is the caller's to free.
OrtStatus *options_translate(const OrtEnv *environment, const OrtSessionOptions *options,
                             Logger *logger, SardOptions **result);

// ---- types.c ----

ONNXTensorElementDataType element_to_abi(SardElementType type);
SardElementType element_from_abi(ONNXTensorElementDataType type);
ONNXType kind_to_abi(SardKind kind);
OrtStatus *type_describe(const SardType *type, OrtTypeInfo **info);

// ---- values.c ----

struct OrtValue {
    atomic_size_t references;
    SardValue *value;
    OrtMemoryInfo memory;
    OrtAllocator *deleter; // Frees owned_data. May be NULL.
    void *owned_data;
    OrtValue **held; // Those whose memory this value may share.
    size_t held_count;
};

// Takes a reference of its own. An optional that holds something becomes that thing.
OrtStatus *value_wrap(SardValue *value, OrtValue **wrapped);
OrtStatus *value_borrow(const SardTensor *tensor, OrtValue **value);
OrtValue *value_retain(const OrtValue *value);

// Fails for a value of another kind.
OrtStatus *value_tensor(const OrtValue *value, SardTensor *tensor, size_t *count);

// ---- profile.c ----

typedef struct Profile Profile;

OrtStatus *profile_create(const char *prefix, Profile **result);
void profile_free(Profile *profile);
void profile_record(Profile *profile, const char *name, uint64_t start);
void profile_observe(void *profile, const SardStep *step);

// ---- session.c ----

struct OrtSession {
    atomic_size_t references;
    SardEngine *engine;
    const SardModelInfo *info;
    OrtMemoryInfo memory; // Of the device that the engine runs on.
    Logger logger;
    Profile *profile; // May be NULL.
};

OrtSession *session_retain(const OrtSession *session);

// ---- run.c ----

// sard_run, with the ABI's options, profiling and status. devices may be NULL.
OrtStatus *session_run(const OrtSession *session, const OrtRunOptions *options,
                       SardValue *const *inputs, SardValue **outputs, const SardDevice *devices);

#endif
