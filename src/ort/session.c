// Creating a session, and reading its ports and metadata.
#include "internal.h"

// ---- Lifetime ----

// The model is at the path, or else in the bytes.
static OrtStatus *load(OrtSession *session, const char *path, const void *bytes, size_t size,
                       const SardOptions *options) {
    uint64_t start = clock_nanoseconds();
    TRY_SARD(path ? sard_engine_load(path, options, &session->engine, &error)
                  : sard_engine_load_bytes(bytes, size, options, &session->engine, &error));
    session->info = sard_engine_info(session->engine);
    session->memory = memory_on(sard_engine_device(session->engine));
    if (session->profile) profile_record(session->profile, "session_initialization", start);
    return NULL;
}

static OrtStatus *create(const OrtEnv *environment, const char *path, const void *bytes,
                         size_t size, const OrtSessionOptions *options, OrtSession **result) {
    OrtSession *session;
    *result = NULL;
    ALLOCATE(session, 1);
    session->references = 1;
    SardOptions *translated = NULL;
    OrtStatus *status = options_translate(environment, options, &session->logger, &translated);
    if (!status && options && options->profile_prefix)
        status = profile_create(options->profile_prefix, &session->profile);
    if (!status) status = load(session, path, bytes, size, translated);
    sard_options_free(translated);
    if (status) ReleaseSession(session);
    else *result = session;
    return status;
}

OrtStatus *CreateSession(const OrtEnv *environment, const OrtChar *path,
                         const OrtSessionOptions *options, OrtSession **session) {
    REQUIRE_GIVEN(path);
    char *text = path_from_native(path);
    OrtStatus *status =
        text ? create(environment, text, NULL, 0, options, session) : out_of_memory();
    free(text);
    return status;
}

OrtStatus *CreateSessionFromArray(const OrtEnv *environment, const void *bytes, size_t size,
                                  const OrtSessionOptions *options, OrtSession **session) {
    return create(environment, NULL, bytes, size, options, session);
}

OrtStatus *CreateSessionWithPrepackedWeightsContainer(
    const OrtEnv *environment, const OrtChar *path, const OrtSessionOptions *options,
    OrtPrepackedWeightsContainer *container UNUSED, OrtSession **session) {
    return CreateSession(environment, path, options, session);
}

OrtStatus *CreateSessionFromArrayWithPrepackedWeightsContainer(
    const OrtEnv *environment, const void *bytes, size_t size, const OrtSessionOptions *options,
    OrtPrepackedWeightsContainer *container UNUSED, OrtSession **session) {
    return CreateSessionFromArray(environment, bytes, size, options, session);
}

OrtSession *session_retain(const OrtSession *session) {
    OrtSession *shared = (OrtSession *)session;
    atomic_fetch_add(&shared->references, 1);
    return shared;
}

void ReleaseSession(OrtSession *session) {
    if (!session || atomic_fetch_sub(&session->references, 1) > 1) return;
    sard_engine_free(session->engine);
    profile_free(session->profile);
    free(session);
}

// ---- Ports ----

typedef struct {
    const SardPort *items;
    size_t count;
} Ports;

static Ports inputs(const OrtSession *session) {
    Ports ports = {session->info->inputs, 0};
    while (ports.count < session->info->input_count && !ports.items[ports.count].has_default)
        ports.count++;
    return ports;
}

static Ports initializers(const OrtSession *session) {
    size_t required = inputs(session).count, count = session->info->input_count - required;
    return (Ports){count ? session->info->inputs + required : NULL, count};
}

static Ports outputs(const OrtSession *session) {
    return (Ports){session->info->outputs, session->info->output_count};
}

static OrtStatus *check_index(Ports ports, size_t index) {
    REQUIRE(index < ports.count, "the index is %zu, expected one below %zu", index, ports.count);
    return NULL;
}

// Defines the three slots that each group of ports has.
#define PORT_SLOTS(Group, group)                                                    \
    OrtStatus *SessionGet##Group##Count(const OrtSession *session, size_t *count) { \
        REQUIRE_GIVEN(session);                                                     \
        *count = group(session).count;                                              \
        return NULL;                                                                \
    }                                                                               \
    OrtStatus *SessionGet##Group##Name(const OrtSession *session, size_t index,     \
                                       OrtAllocator *allocator, char **name) {      \
        TRY(check_index(group(session), index));                                    \
        return give_text(group(session).items[index].name, allocator, name);        \
    }                                                                               \
    OrtStatus *SessionGet##Group##TypeInfo(const OrtSession *session, size_t index, \
                                           OrtTypeInfo **info) {                    \
        TRY(check_index(group(session), index));                                    \
        return type_describe(group(session).items[index].type, info);               \
    }

PORT_SLOTS(Input, inputs)
PORT_SLOTS(OverridableInitializer, initializers)
PORT_SLOTS(Output, outputs)

// Where each port's value costs no copy. Only tensors of numbers go to a GPU.
static OrtStatus *locate(const OrtSession *session, Ports ports, const OrtMemoryInfo **memories,
                         size_t count) {
    REQUIRE(count == ports.count, "there is room for %zu ports, expected %zu", count, ports.count);
    OrtAllocator *host;
    TRY(GetAllocatorWithDefaultOptions(&host));
    for (size_t i = 0; i < count; i++) {
        const SardType *type = ports.items[i].type;
        bool holds_numbers = type->kind == SARD_TENSOR && type->element != SARD_STRING;
        memories[i] = holds_numbers ? &session->memory : host->Info(host);
    }
    return NULL;
}

OrtStatus *SessionGetMemoryInfoForInputs(const OrtSession *session, const OrtMemoryInfo **memories,
                                         size_t count) {
    return locate(session, inputs(session), memories, count);
}

OrtStatus *SessionGetMemoryInfoForOutputs(const OrtSession *session, const OrtMemoryInfo **memories,
                                          size_t count) {
    return locate(session, outputs(session), memories, count);
}
