// OrtIoBinding: inputs and outputs that stay in place from one run to the next.
#include <string.h>

#include "internal.h"

typedef struct {
    OrtValue *value; // What was bound, or else the last run's result.
    bool is_bound;
    bool is_created; // Whether each run makes a new value.
} Port;

// ports and values list the model's inputs and then its outputs.
struct OrtIoBinding {
    OrtSession *session;
    size_t input_count, output_count;
    Port *ports;
    SardValue **values; // Room for a run's arguments.
    SardDevice *devices;
    size_t *bound_outputs, bound_count; // In the order of binding.
};

static void set_port(Port *port, Port replacement) {
    ReleaseValue(port->value);
    *port = replacement;
}

void ClearBoundInputs(OrtIoBinding *binding) {
    for (size_t i = 0; i < binding->input_count; i++) set_port(&binding->ports[i], (Port){0});
}

// An output that nobody binds stays on the engine's device, where it costs no copy.
void ClearBoundOutputs(OrtIoBinding *binding) {
    for (size_t i = 0; i < binding->output_count; i++) {
        set_port(&binding->ports[binding->input_count + i], (Port){.is_created = true});
        binding->devices[i] = sard_engine_device(binding->session->engine);
    }
    binding->bound_count = 0;
}

static OrtStatus *prepare(OrtIoBinding *binding, size_t input_count, size_t output_count) {
    ALLOCATE(binding->ports, input_count + output_count);
    ALLOCATE(binding->values, input_count + output_count);
    ALLOCATE(binding->devices, output_count);
    ALLOCATE(binding->bound_outputs, output_count);
    binding->input_count = input_count;
    binding->output_count = output_count;
    ClearBoundOutputs(binding);
    return NULL;
}

OrtStatus *CreateIoBinding(OrtSession *session, OrtIoBinding **binding) {
    REQUIRE_GIVEN(session);
    ALLOCATE(*binding, 1);
    (*binding)->session = session_retain(session);
    OrtStatus *status = prepare(*binding, session->info->input_count, session->info->output_count);
    if (status) ReleaseIoBinding(*binding);
    return status;
}

void ReleaseIoBinding(OrtIoBinding *binding) {
    if (!binding) return;
    ClearBoundInputs(binding);
    ClearBoundOutputs(binding);
    ReleaseSession(binding->session);
    free(binding->ports);
    free(binding->values);
    free(binding->devices);
    free(binding->bound_outputs);
    free(binding);
}

// ---- Binding ----

OrtStatus *BindInput(OrtIoBinding *binding, const char *name, const OrtValue *value) {
    size_t index;
    REQUIRE_GIVEN(value);
    TRY_SARD(sard_engine_find_input(binding->session->engine, name, &index, &error));
    set_port(&binding->ports[index], (Port){value_retain(value), true, false});
    return NULL;
}

// Without a value, the output is created on the device.
static OrtStatus *bind_output(OrtIoBinding *binding, const char *name, const OrtValue *value,
                              SardDevice device) {
    size_t index;
    TRY_SARD(sard_engine_find_output(binding->session->engine, name, &index, &error));
    Port *port = &binding->ports[binding->input_count + index];
    if (!port->is_bound) binding->bound_outputs[binding->bound_count++] = index;
    set_port(port, (Port){value ? value_retain(value) : NULL, true, !value});
    binding->devices[index] = device;
    return NULL;
}

OrtStatus *BindOutput(OrtIoBinding *binding, const char *name, const OrtValue *value) {
    REQUIRE_GIVEN(value);
    return bind_output(binding, name, value, (SardDevice){SARD_CPU, 0});
}

OrtStatus *BindOutputToDevice(OrtIoBinding *binding, const char *name,
                              const OrtMemoryInfo *memory) {
    SardDevice device;
    TRY(memory_device(memory, &device));
    return bind_output(binding, name, NULL, device);
}

// ---- Running, and the results ----

OrtStatus *RunWithBinding(OrtSession *session, const OrtRunOptions *options,
                          const OrtIoBinding *binding) {
    REQUIRE(binding && binding->session == session, "the binding is not this session's");
    REQUIRE(binding->bound_count, "no output is bound, expected at least one");
    size_t count = binding->input_count + binding->output_count;
    Port *ports = binding->ports;
    SardValue **values = binding->values;
    for (size_t i = 0; i < count; i++)
        values[i] = ports[i].value && !ports[i].is_created ? ports[i].value->value : NULL;
    TRY(session_run(session, options, values, values + binding->input_count, binding->devices));

    OrtStatus *status = NULL;
    for (size_t i = binding->input_count; i < count; i++) {
        if (!ports[i].is_created) continue;
        set_port(&ports[i], (Port){NULL, ports[i].is_bound, true});
        if (!status && ports[i].is_bound) status = value_wrap(values[i], &ports[i].value);
        sard_value_free(values[i]);
    }
    return status;
}

static const char *bound_name(const OrtIoBinding *binding, size_t position) {
    return binding->session->info->outputs[binding->bound_outputs[position]].name;
}

static OrtValue *bound_value(const OrtIoBinding *binding, size_t position) {
    return binding->ports[binding->input_count + binding->bound_outputs[position]].value;
}

// The names are joined with nothing between them.
OrtStatus *GetBoundOutputNames(const OrtIoBinding *binding, OrtAllocator *allocator, char **names,
                               size_t **lengths, size_t *count) {
    *names = NULL;
    *lengths = NULL;
    if (!(*count = binding->bound_count)) return NULL;
    TRY(AllocatorAlloc(allocator, *count * sizeof **lengths, (void **)lengths));
    size_t total = 0;
    for (size_t i = 0; i < *count; i++) total += (*lengths)[i] = strlen(bound_name(binding, i));
    OrtStatus *status = AllocatorAlloc(allocator, total, (void **)names);
    if (status) allocator->Free(allocator, *lengths);
    for (size_t i = 0, offset = 0; !status && i < *count; offset += (*lengths)[i++])
        memcpy(*names + offset, bound_name(binding, i), (*lengths)[i]);
    return status;
}

OrtStatus *GetBoundOutputValues(const OrtIoBinding *binding, OrtAllocator *allocator,
                                OrtValue ***values, size_t *count) {
    *values = NULL;
    if (!(*count = binding->bound_count)) return NULL;
    for (size_t i = 0; i < *count; i++)
        REQUIRE(bound_value(binding, i), "output '%s' has no value yet: run the binding first",
                bound_name(binding, i));
    TRY(AllocatorAlloc(allocator, *count * sizeof **values, (void **)values));
    for (size_t i = 0; i < *count; i++) (*values)[i] = value_retain(bound_value(binding, i));
    return NULL;
}
