// Custom operators: their domains and libraries, and each node's kernel as a SardOperator.
#include <stdio.h>
#include <string.h>

#include "internal.h"

// The API versions that added to OrtCustomOp.
enum { WITH_OPTIONAL_PORTS = 8, WITH_STATUS = 16 };

typedef struct Member {
    struct Member *next;
    const OrtCustomOp *op;
    const OrtCustomOpDomain *domain;
} Member;

struct OrtCustomOpDomain {
    char *name;
    Member *members; // Several may share a name, and differ in their types.
};

// ---- Domains ----

OrtStatus *CreateCustomOpDomain(const char *name, OrtCustomOpDomain **domain) {
    REQUIRE_GIVEN(name);
    ALLOCATE(*domain, 1);
    if (((*domain)->name = strdup(name))) return NULL;
    free(*domain);
    return out_of_memory();
}

void ReleaseCustomOpDomain(OrtCustomOpDomain *domain) {
    if (!domain) return;
    for (Member *member = domain->members, *next; member; member = next) {
        next = member->next;
        free(member);
    }
    free(domain->name);
    free(domain);
}

// One for a GPU is left out, since nodes of custom operators run on the host.
OrtStatus *CustomOpDomain_Add(OrtCustomOpDomain *domain, const OrtCustomOp *op) {
    REQUIRE(domain && op, "the domain or the operator is NULL");
    const char *provider = op->GetExecutionProviderType ? op->GetExecutionProviderType(op) : NULL;
    if (provider && strcmp(provider, "CPUExecutionProvider") != 0) return NULL;
    Member **end = &domain->members;
    while (*end) end = &(*end)->next;
    ALLOCATE(*end, 1);
    **end = (Member){.op = op, .domain = domain};
    return NULL;
}

OrtStatus *AddCustomOpDomain(OrtSessionOptions *options, OrtCustomOpDomain *domain) {
    REQUIRE_GIVEN(domain);
    return additions_append(&options->additions, &(Addition){.domain = domain});
}

OrtStatus *RegisterCustomOpsLibrary(OrtSessionOptions *options, const char *path, void **library) {
    REQUIRE_GIVEN(path);
    if (!(*library = library_open(path)))
        return failure(ORT_FAIL, "cannot load '%s', or a library that it needs", path);
    OrtStatus *(*entry)(OrtSessionOptions *, const OrtApiBase *);
    *(void **)&entry = library_symbol(*library, "RegisterCustomOps");
    if (!entry) return failure(ORT_FAIL, "'%s' has no function RegisterCustomOps", path);
    return entry(options, OrtGetApiBase());
}

// The library stays loaded.
OrtStatus *RegisterCustomOpsLibrary_V2(OrtSessionOptions *options, const OrtChar *path) {
    REQUIRE_GIVEN(path);
    void *library;
    char *text = path_from_native(path);
    OrtStatus *status = text ? RegisterCustomOpsLibrary(options, text, &library) : out_of_memory();
    free(text);
    return status;
}

// ---- Choosing the member for a node ----

static bool have_one_name(const Member *a, const Member *b) {
    return !strcmp(a->domain->name, b->domain->name) &&
           !strcmp(a->op->GetName(a->op), b->op->GetName(b->op));
}

// An operator's inputs or its outputs.
typedef struct {
    const OrtCustomOp *op;
    size_t count;
    ONNXTensorElementDataType (*type)(const OrtCustomOp *op, size_t index);
    OrtCustomOpInputOutputCharacteristic (*form)(const OrtCustomOp *op, size_t index);
} Ports;

static Ports inputs_of(const OrtCustomOp *op) {
    return (Ports){op, op->GetInputTypeCount(op), op->GetInputType,
                   op->version >= WITH_OPTIONAL_PORTS ? op->GetInputCharacteristic : NULL};
}

static Ports outputs_of(const OrtCustomOp *op) {
    return (Ports){op, op->GetOutputTypeCount(op), op->GetOutputType,
                   op->version >= WITH_OPTIONAL_PORTS ? op->GetOutputCharacteristic : NULL};
}

static OrtCustomOpInputOutputCharacteristic form_at(Ports ports, size_t index) {
    return ports.form ? ports.form(ports.op, index) : INPUT_OUTPUT_REQUIRED;
}

static bool has_room(Ports ports, size_t count) {
    return count <= ports.count ||
           (ports.count && form_at(ports, ports.count - 1) == INPUT_OUTPUT_VARIADIC);
}

// SARD_UNDEFINED means any.
static SardElementType type_at(Ports ports, size_t index) {
    return element_from_abi(ports.type(ports.op, index < ports.count ? index : ports.count - 1));
}

static bool suits(const OrtCustomOp *op, const SardCall *call) {
    Ports inputs = inputs_of(op);
    if (!has_room(inputs, call->input_count) || !has_room(outputs_of(op), call->output_count))
        return false;
    for (size_t i = 0; i < call->input_count || i < inputs.count; i++) {
        SardElementType given = i < call->input_count ? call->inputs[i].type : SARD_UNDEFINED;
        if (!given && i < inputs.count && form_at(inputs, i) == INPUT_OUTPUT_REQUIRED) return false;
        if (given && type_at(inputs, i) && given != type_at(inputs, i)) return false;
    }
    return true;
}

// An output of any type has that of the first input of any type.
static void describe_node(const Member *member, const SardCall *call, OrtKernelInfo *info) {
    *info = (OrtKernelInfo){.op = member->op, .call = *call};
    info->call.inputs = NULL;
    snprintf(info->domain, sizeof info->domain, "%s", member->domain->name);
    SardElementType open_type = SARD_UNDEFINED;
    for (size_t i = 0; i < call->input_count; i++) {
        info->input_types[i] = call->inputs[i].type;
        if (!open_type && !type_at(inputs_of(member->op), i)) open_type = call->inputs[i].type;
    }
    for (size_t i = 0; i < call->output_count; i++) {
        SardElementType declared = type_at(outputs_of(member->op), i);
        info->output_types[i] = declared ? declared : open_type;
    }
}

// ---- A node's kernel ----

typedef struct {
    OrtKernelInfo info;
    void *own; // The operator's.
    bool is_created;
} Kernel;

static OrtStatus *create_kernel(const SardCall *call, void **state) {
    const Member *first = call->user, *member = first;
    while (member && !(have_one_name(member, first) && suits(member->op, call)))
        member = member->next;
    REQUIRE(member, "the custom operator does not take this number or these types of inputs");
    Kernel *kernel;
    ALLOCATE(kernel, 1);
    *state = kernel;
    describe_node(member, call, &kernel->info);
    const OrtCustomOp *op = member->op;
    const OrtApi *api = OrtGetApiBase()->GetApi(op->version);
    REQUIRE(api, "the custom operator needs API version %u, and Sard has 1 to %d", op->version,
            ORT_API_VERSION);
    if (op->version >= WITH_STATUS && op->CreateKernelV2)
        TRY(op->CreateKernelV2(op, api, &kernel->info, &kernel->own));
    else kernel->own = op->CreateKernel(op, api, &kernel->info);
    kernel->is_created = true;
    return NULL;
}

static SardStatus prepare(const SardCall *call, void **state, SardError *error) {
    return status_to_error(create_kernel(call, state), SARD_INVALID_MODEL, error);
}

static void release(void *state) {
    Kernel *kernel = state;
    if (kernel->is_created) kernel->info.op->KernelDestroy(kernel->own);
    free(kernel);
}

static SardStatus give_types(const SardCall *call, SardShape *outputs, SardError *error UNUSED) {
    const Kernel *kernel = call->state;
    for (size_t i = 0; i < call->output_count; i++) outputs[i].type = kernel->info.output_types[i];
    return SARD_OK;
}

static OrtStatus *compute(const Kernel *kernel, const SardCall *call, OrtKernelContext *context) {
    for (size_t i = 0; i < call->input_count; i++)
        if (call->inputs[i].type) TRY(value_borrow(&call->inputs[i], &context->inputs[i]));
    const OrtCustomOp *op = kernel->info.op;
    if (op->version >= WITH_STATUS && op->KernelComputeV2)
        return op->KernelComputeV2(kernel->own, context);
    op->KernelCompute(kernel->own, context);
    return NULL;
}

static SardStatus evaluate(const SardCall *call, SardValue **outputs, SardError *error) {
    const Kernel *kernel = call->state;
    OrtKernelContext context = {.info = &kernel->info};
    OrtStatus *status = compute(kernel, call, &context);
    for (size_t i = 0; i < call->input_count; i++) ReleaseValue(context.inputs[i]);
    for (size_t i = 0; i < call->output_count; i++) {
        if (context.outputs[i]) outputs[i] = sard_value_retain(context.outputs[i]->value);
        ReleaseValue(context.outputs[i]);
    }
    return status_to_error(status, SARD_INVALID_MODEL, error);
}

// ---- Adding them to the library's options ----

static const Member *first_of_its_name(const Addition *additions, const Member *member) {
    for (const Addition *addition = additions; addition; addition = addition->next)
        for (const Member *other = addition->domain ? addition->domain->members : NULL; other;
             other = other->next)
            if (have_one_name(other, member)) return other;
    return member;
}

OrtStatus *domain_translate(const Addition *additions, const OrtCustomOpDomain *domain,
                            SardOptions *options) {
    for (const Member *member = domain->members; member; member = member->next) {
        if (first_of_its_name(additions, member) != member) continue;
        SardOperator definition = {.size = sizeof definition,
                                   .domain = strcmp(domain->name, "ai.onnx") ? domain->name : "",
                                   .name = member->op->GetName(member->op),
                                   .is_open = true,
                                   .prepare = prepare,
                                   .release = release,
                                   .shape = give_types,
                                   .evaluate = evaluate,
                                   .user = (void *)member};
        TRY_SARD(sard_options_add_operator(options, &definition, &error));
    }
    return NULL;
}
