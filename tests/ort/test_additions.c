// Custom operators and the caller's own weights, through the C ABI.
#include "client.h"
#include "onnx/proto.h"

#include <stdlib.h>

// ---- An operator that keeps the numbers above a threshold, and says how many that were. ----

static int live_kernels;

static const char *get_name(const OrtCustomOp *op) { return (void)op, "Relu"; }
static size_t count_inputs(const OrtCustomOp *op) { return (void)op, 2; }
static size_t count_outputs(const OrtCustomOp *op) { return (void)op, 2; }

static ONNXTensorElementDataType floats(const OrtCustomOp *op, size_t index) {
    return (void)op, (void)index, FLOAT;
}

static ONNXTensorElementDataType integers(const OrtCustomOp *op, size_t index) {
    return (void)op, (void)index, INT64;
}

static ONNXTensorElementDataType output_type(const OrtCustomOp *op, size_t index) {
    return (void)op, index == 0 ? FLOAT : STRING;
}

static OrtCustomOpInputOutputCharacteristic only_one_required(const OrtCustomOp *op, size_t index) {
    return (void)op, index == 0 ? INPUT_OUTPUT_REQUIRED : INPUT_OUTPUT_OPTIONAL;
}

static OrtStatus *create(const OrtCustomOp *op, const OrtApi *api, const OrtKernelInfo *info,
                         void **kernel) {
    assert_int_equal(op->GetInputType(op, 0), FLOAT);
    float threshold;
    char name[8];
    OK(api->KernelInfo_GetNodeName(info, name, &(size_t){sizeof name}));
    assert_string_equal(name, "sieve");
    assert_fails(api->KernelInfo_GetNodeName(info, name, &(size_t){2}), ORT_INVALID_ARGUMENT,
                 "expected 6");
    OrtStatus *status = api->KernelInfoGetAttribute_float(info, "threshold", &threshold);
    if (status) return status;
    live_kernels++;
    *kernel = memcpy(malloc(sizeof threshold), &threshold, sizeof threshold);
    return NULL;
}

static void destroy(void *kernel) {
    live_kernels--;
    free(kernel);
}

static OrtStatus *compute(void *kernel, OrtKernelContext *context) {
    const OrtValue *x, *absent;
    OrtValue *kept, *remark;
    const float *numbers;
    float *target;
    size_t size;
    OK(API->KernelContext_GetInput(context, 0, &x));
    OK(API->KernelContext_GetInput(context, 1, &absent));
    assert_null(absent);
    OK(API->GetTensorData(x, (const void **)&numbers));
    OK(API->GetTensorSizeInBytes(x, &size));
    int64_t count = 0;
    for (size_t i = 0; i < size / sizeof *numbers; i++) count += numbers[i] > *(float *)kernel;
    OK(API->KernelContext_GetOutput(context, 0, &count, 1, &kept));
    if (count == 0) return API->CreateStatus(ORT_FAIL, "nothing is left");
    OK(API->GetTensorMutableData(kept, (void **)&target));
    for (size_t i = 0; i < size / sizeof *numbers; i++)
        if (numbers[i] > *(float *)kernel) *target++ = numbers[i];
    OK(API->KernelContext_GetOutput(context, 1, &(int64_t){2}, 1, &remark));
    return API->FillStringTensor(remark, (const char *[]){"kept ", count == 1 ? "one" : "more"}, 2);
}

static OrtCustomOp sieve_for(ONNXTensorElementDataType (*type)(const OrtCustomOp *, size_t)) {
    return (OrtCustomOp){.version = ORT_API_VERSION,
                         .GetName = get_name,
                         .GetInputType = type,
                         .GetInputTypeCount = count_inputs,
                         .GetOutputType = output_type,
                         .GetOutputTypeCount = count_outputs,
                         .KernelDestroy = destroy,
                         .GetInputCharacteristic = only_one_required,
                         .CreateKernelV2 = create,
                         .KernelComputeV2 = compute};
}

// ---- Models from x, of two columns ----

static String encode(Arena *arena, GraphProto graph) {
    KindProto matrix = {.elem_type = SARD_FLOAT32};
    ValueInfoProto x = {.name = "x", .type = &(TypeProto){.kinds = {&matrix}}};
    graph.input = (ValueInfos){&x, 1};
    OpsetProto opsets[] = {{.domain = "test", .version = 1}, {.version = 21}};
    Pieces pieces = {0};
    wire_encode(arena, &model_layout,
                &(ModelProto){.ir_version = 10, .graph = &graph, .opset_import = {opsets, 2}},
                &pieces);
    return pieces.items[0];
}

// It has the name of one of ONNX's operators, in another domain.
static String sieve_model(Arena *arena, const char *attribute) {
    AttributeProto zero = {.message.present = FIELD_BIT(2), .name = attribute, .type = 1};
    NodeProto nodes[] = {{.name = "sieve",
                          .op_type = "Relu",
                          .domain = "test",
                          .input = {(const char *[]){"x"}, 1},
                          .output = {(const char *[]){"kept", "remark"}, 2},
                          .attribute = {&zero, 1}},
                         {.op_type = "Neg",
                          .input = {(const char *[]){"kept"}, 1},
                          .output = {(const char *[]){"y"}, 1}}};
    ValueInfoProto outputs[] = {{.name = "y"}, {.name = "remark"}};
    return encode(arena, (GraphProto){.node = {nodes, 2}, .output = {outputs, 2}});
}

enum { ROWS = 300 };

// y = x * w, where w is in a file that does not exist.
static String product_model(Arena *arena) {
    EntryProto location = {.key = "location", .value = "./weights.bin"};
    TensorProto w = {.name = "w",
                     .data_type = SARD_FLOAT32,
                     .data_location = LOCATION_EXTERNAL,
                     .dims = {(int64_t[]){ROWS, 2}, 2},
                     .external_data = {&location, 1}};
    ValueInfoProto y = {.name = "y"};
    NodeProto node = {
        .op_type = "Mul", .input = {(const char *[]){"x", "w"}, 2}, .output = {&y.name, 1}};
    return encode(arena,
                  (GraphProto){.node = {&node, 1}, .initializer = {&w, 1}, .output = {&y, 1}});
}

// The session is made from a copy of the options, which it then frees.
static OrtStatus *open_session(String model, const OrtSessionOptions *options,
                               OrtSession **session) {
    OrtEnv *environment;
    OrtSessionOptions *copy;
    OK(API->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "tests", &environment));
    OK(API->CloneSessionOptions(options, &copy));
    OrtStatus *status =
        API->CreateSessionFromArray(environment, model.bytes, model.length, copy, session);
    API->ReleaseSessionOptions(copy);
    API->ReleaseEnv(environment);
    return status;
}

static OrtStatus *run(OrtSession *session, float *row, OrtValue **outputs, size_t count) {
    OrtValue *x = rows_over(row, 1);
    OrtStatus *status = API->Run(session, NULL, (const char *[]){"x"}, (const OrtValue **)&x, 1,
                                 (const char *[]){"y", "remark"}, count, outputs);
    API->ReleaseValue(x);
    return status;
}

// ---- Tests ----

static void a_custom_operator_is_chosen_by_type_and_sizes_its_own_outputs(void **state) {
    OrtCustomOp ops[] = {sieve_for(integers), sieve_for(floats)};
    OrtCustomOpDomain *domain;
    OrtSessionOptions *options;
    OrtSession *session;
    OK(API->CreateSessionOptions(&options));
    OK(API->CreateCustomOpDomain("test", &domain));
    OK(API->AddCustomOpDomain(options, domain));
    OK(API->CustomOpDomain_Add(domain, &ops[0]));
    assert_fails(open_session(sieve_model(*state, "threshold"), options, &session),
                 ORT_INVALID_GRAPH, "node 'sieve' (Relu): the custom operator does not take");
    OK(API->CustomOpDomain_Add(domain, &ops[1]));
    assert_fails(open_session(sieve_model(*state, "other"), options, &session), ORT_INVALID_GRAPH,
                 "no attribute 'threshold'");
    OK(open_session(sieve_model(*state, "threshold"), options, &session));

    OrtValue *outputs[4] = {0};
    OK(run(session, (float[]){-1, 2}, outputs, 2));
    assert_fails(run(session, (float[]){-1, -2}, outputs + 2, 2), ORT_INVALID_ARGUMENT,
                 "node 'sieve' (Relu): nothing is left");
    OK(run(session, (float[]){3, 4}, outputs + 2, 2));
    assert_int_equal(live_kernels, 1);
    API->ReleaseSession(session);
    assert_int_equal(live_kernels, 0);
    assert_floats(outputs[0], (float[]){-2}, 1);
    assert_two_strings(outputs[1], "kept one", 5);
    assert_floats(outputs[2], (float[]){-3, -4}, 2);
    release_all(outputs, 4);
    assert_fails(API->RegisterCustomOpsLibrary(options, "no such library", &(void *){0}), ORT_FAIL,
                 "cannot load 'no such library'");
    API->ReleaseSessionOptions(options);
    API->ReleaseCustomOpDomain(domain);
}

// The weights are spoilt once the session exists, since it must have its own.
static void assert_multiplies(Arena *arena, OrtSessionOptions *options, float *weights) {
    float expected[2 * ROWS];
    for (int i = 0; i < 2 * ROWS; i++) expected[i] = 3 * (weights[i] = (float)i);
    OrtSession *session;
    OrtValue *y = NULL;
    OK(open_session(product_model(arena), options, &session));
    API->ReleaseSessionOptions(options);
    memset(weights, 0, sizeof expected);
    OK(run(session, (float[]){3, 3}, &y, 1));
    assert_floats(y, expected, COUNT_OF(expected));
    API->ReleaseValue(y);
    API->ReleaseSession(session);
}

static void an_initializer_of_the_right_shape_replaces_the_models(void **state) {
    float weights[2 * ROWS];
    OrtValue *values[] = {rows_over(weights, 5), rows_over(weights, ROWS)};
    OrtSessionOptions *options;
    OK(API->CreateSessionOptions(&options));
    OK(API->AddInitializer(options, "w", values[0]));
    assert_fails(open_session(product_model(*state), options, &(OrtSession *){0}),
                 ORT_INVALID_ARGUMENT, "is float[5, 2], expected float[300, 2]");
    OK(API->AddExternalInitializers(options, (const char *[]){"w"}, (const OrtValue **)&values[1],
                                    1));
    release_all(values, 2);
    assert_multiplies(*state, options, weights);
}

static void external_data_may_come_from_memory(void **state) {
    float weights[2 * ROWS];
    const OrtChar *names[] = {PATH("weights.bin")};
    char *contents[] = {(char *)weights};
    OrtSessionOptions *options;
    OK(API->CreateSessionOptions(&options));
    OK(API->AddExternalInitializersFromFilesInMemory(options, names, contents, &(size_t){8}, 1));
    assert_fails(open_session(product_model(*state), options, &(OrtSession *){0}), ORT_FAIL,
                 "has 8 bytes, expected at least 2400");
    OK(API->AddExternalInitializersFromFilesInMemory(options, names, contents,
                                                     &(size_t){sizeof weights}, 1));
    assert_multiplies(*state, options, weights);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_custom_operator_is_chosen_by_type_and_sizes_its_own_outputs),
        TEST(an_initializer_of_the_right_shape_replaces_the_models),
        TEST(external_data_may_come_from_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
