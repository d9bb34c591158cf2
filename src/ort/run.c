// OrtRunOptions, and running a session by the names of its ports.
#include <string.h>

#include "internal.h"

struct OrtRunOptions {
    volatile int terminate;
    // The rest can be read back, and has no effect.
    int severity, verbosity;
    char *tag;
    OrtKeyValuePairs entries;
};

// ---- Options ----

OrtStatus *CreateRunOptions(OrtRunOptions **options) {
    ALLOCATE(*options, 1);
    (*options)->severity = -1;
    return NULL;
}

void ReleaseRunOptions(OrtRunOptions *options) {
    if (!options) return;
    pairs_clear(&options->entries);
    free(options->tag);
    free(options);
}

OrtStatus *RunOptionsSetTerminate(OrtRunOptions *options) {
    __atomic_store_n(&options->terminate, true, __ATOMIC_RELAXED);
    return NULL;
}

OrtStatus *RunOptionsUnsetTerminate(OrtRunOptions *options) {
    __atomic_store_n(&options->terminate, false, __ATOMIC_RELAXED);
    return NULL;
}

OrtStatus *RunOptionsSetRunLogSeverityLevel(OrtRunOptions *options, int severity) {
    options->severity = severity;
    return NULL;
}

OrtStatus *RunOptionsGetRunLogSeverityLevel(const OrtRunOptions *options, int *severity) {
    *severity = options->severity;
    return NULL;
}

OrtStatus *RunOptionsSetRunLogVerbosityLevel(OrtRunOptions *options, int verbosity) {
    options->verbosity = verbosity;
    return NULL;
}

OrtStatus *RunOptionsGetRunLogVerbosityLevel(const OrtRunOptions *options, int *verbosity) {
    *verbosity = options->verbosity;
    return NULL;
}

OrtStatus *RunOptionsSetRunTag(OrtRunOptions *options, const char *tag) {
    char *copy = strdup(tag ? tag : "");
    if (!copy) return out_of_memory();
    free(options->tag);
    options->tag = copy;
    return NULL;
}

OrtStatus *RunOptionsGetRunTag(const OrtRunOptions *options, const char **tag) {
    *tag = options->tag ? options->tag : "";
    return NULL;
}

OrtStatus *AddRunConfigEntry(OrtRunOptions *options, const char *key, const char *value) {
    REQUIRE(key && *key, "the config key is empty");
    return pairs_set(&options->entries, key, value);
}

const char *GetRunConfigEntry(const OrtRunOptions *options, const char *key) {
    return GetKeyValue(&options->entries, key);
}

// ---- Running ----

OrtStatus *session_run(const OrtSession *session, const OrtRunOptions *options,
                       SardValue *const *inputs, SardValue **outputs, const SardDevice *devices) {
    SardRunOptions translated = {.size = sizeof translated,
                                 .cancel = options ? &options->terminate : NULL,
                                 .observer = session->profile ? profile_observe : NULL,
                                 .observer_user = session->profile,
                                 .output_devices = devices};
    uint64_t start = session->profile ? clock_nanoseconds() : 0;
    TRY_SARD(sard_run(session->engine, inputs, outputs, &translated, &error));
    if (session->profile) profile_record(session->profile, "model_run", start);
    return NULL;
}

// Each slot of `ports` that is set holds a reference. An input that is NULL is left out.
static OrtStatus *place(const OrtSession *session, bool is_input, const char *const *names,
                        const OrtValue *const *values, size_t count, SardValue **ports) {
    for (size_t i = 0, port; i < count; i++) {
        TRY_SARD((is_input ? sard_engine_find_input
                           : sard_engine_find_output)(session->engine, names[i], &port, &error));
        if (!values[i]) continue;
        REQUIRE(!ports[port], "two values were given for '%s'", names[i]);
        ports[port] = sard_value_retain(values[i]->value);
    }
    return NULL;
}

// Fills all of the empty outputs, or on failure none. fresh has room for as many, and is zeroed.
static OrtStatus *hand_over(const OrtSession *session, SardValue *const *ports,
                            const char *const *names, OrtValue **outputs, size_t count,
                            OrtValue **fresh) {
    OrtStatus *status = NULL;
    for (size_t i = 0, port; !status && i < count; i++)
        if (!outputs[i] && !sard_engine_find_output(session->engine, names[i], &port, NULL))
            status = value_wrap(ports[port], &fresh[i]);
    for (size_t i = 0; i < count; i++)
        if (status) ReleaseValue(fresh[i]);
        else if (fresh[i]) outputs[i] = fresh[i];
    return status;
}

OrtStatus *Run(OrtSession *session, const OrtRunOptions *options, const char *const *input_names,
               const OrtValue *const *inputs, size_t input_count, const char *const *output_names,
               size_t output_count, OrtValue **outputs) {
    REQUIRE_GIVEN(session);
    REQUIRE(!input_count || (input_names && inputs), "the inputs or their names are NULL");
    REQUIRE(output_count && output_names && outputs,
            "no output was asked for, expected at least one");

    // One array holds the model's inputs, its outputs, and the new values for the caller.
    enum { USUAL_ROOM = 32 };
    size_t port_count = session->info->input_count + session->info->output_count;
    void *usual[USUAL_ROOM] = {0}, **room = usual;
    if (port_count + output_count > USUAL_ROOM) ALLOCATE(room, port_count + output_count);
    SardValue **input_ports = (SardValue **)room,
              **output_ports = input_ports + session->info->input_count;

    OrtStatus *status = place(session, true, input_names, inputs, input_count, input_ports);
    if (!status)
        status = place(session, false, output_names, (const OrtValue *const *)outputs, output_count,
                       output_ports);
    if (!status) status = session_run(session, options, input_ports, output_ports, NULL);
    if (!status)
        status = hand_over(session, output_ports, output_names, outputs, output_count,
                           (OrtValue **)(room + port_count));
    for (size_t i = 0; i < port_count; i++) sard_value_free(input_ports[i]);
    if (room != usual) free(room);
    return status;
}
