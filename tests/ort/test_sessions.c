// Sessions through the C ABI, on the model that mixed.onnxtxt describes.
#include "base/host.h"
#include "client.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static const OrtChar MODEL[] = PATH("tests/ort/mixed.onnx");
static const char *const INPUTS[] = {"words", "scores", "factor"};
static const char *const OUTPUTS[] = {"scaled", "echo", "named"};

typedef struct {
    OrtEnv *environment;
    OrtSessionOptions *options;
    OrtSession *session;
    float scores[4];
    OrtValue *inputs[2], *outputs[3];
    char log[256];
} Fixture;

static void keep_message(void *user, OrtLoggingLevel severity, const char *category, const char *id,
                         const char *location, const char *message) {
    (void)severity, (void)category, (void)location;
    Fixture *fixture = user;
    snprintf(fixture->log, sizeof fixture->log, "%s: %s", id, message);
}

static OrtStatus *reload(Fixture *fixture, const OrtChar *path) {
    API->ReleaseSession(fixture->session);
    return API->CreateSession(fixture->environment, path, fixture->options, &fixture->session);
}

static int set_up(void **state) {
    static Fixture fixture;
    fixture = (Fixture){.scores = {1, 2, 3, 4}};
    OK(API->CreateEnvWithCustomLogger(keep_message, &fixture, ORT_LOGGING_LEVEL_WARNING, "test",
                                      &fixture.environment));
    OK(API->CreateSessionOptions(&fixture.options));
    OK(reload(&fixture, MODEL));
    fixture.inputs[0] = strings((const char *[]){"one", "två"}, 2);
    fixture.inputs[1] = rows_over(fixture.scores, 2);
    *state = &fixture;
    return 0;
}

static int tear_down(void **state) {
    Fixture *fixture = *state;
    release_all(fixture->inputs, 2);
    release_all(fixture->outputs, 3);
    API->ReleaseSession(fixture->session);
    API->ReleaseSessionOptions(fixture->options);
    API->ReleaseEnv(fixture->environment);
    return 0;
}

static OrtStatus *run(Fixture *fixture, const OrtRunOptions *options) {
    return API->Run(fixture->session, options, INPUTS, (const OrtValue **)fixture->inputs, 2,
                    OUTPUTS, 3, fixture->outputs);
}

static void assert_right_answers(Fixture *fixture) {
    assert_floats(fixture->outputs[0], (float[]){2, 4, 6, 8}, 4);
    assert_two_strings(fixture->outputs[1], "onetvå", 3);
    OrtValue *map, *keys, *values;
    OK(API->GetValue(fixture->outputs[2], 1, host(), &map));
    OK(API->GetValue(map, 0, host(), &keys));
    OK(API->GetValue(map, 1, host(), &values));
    assert_two_strings(keys, "noyes", 2);
    assert_floats(values, (float[]){8, 6}, 2);
    release_all((OrtValue *[]){map, keys, values}, 3);
}

static void assert_given_text(char *text, const char *expected) {
    assert_string_equal(text, expected);
    OK(API->AllocatorFree(host(), text));
}

static void outputs_are_right_and_outlive_the_session(void **state) {
    Fixture *fixture = *state;
    OK(run(fixture, NULL));
    API->ReleaseSession(fixture->session);
    fixture->session = NULL;
    assert_right_answers(fixture);
}

static void a_given_output_is_filled_in_place_if_its_shape_is_right(void **state) {
    Fixture *fixture = *state;
    float scaled[4];
    fixture->outputs[0] = rows_over(scaled, 1);
    assert_fails(run(fixture, NULL), ORT_INVALID_ARGUMENT, "output 'scaled'");
    assert_null(fixture->outputs[1]);
    API->ReleaseValue(fixture->outputs[0]);
    fixture->outputs[0] = rows_over(scaled, 2);
    OK(run(fixture, NULL));
    assert_memory_equal(scaled, ((float[]){2, 4, 6, 8}), sizeof scaled);
}

static void mistakes_have_the_expected_codes(void **state) {
    Fixture *fixture = *state;
    const OrtValue **inputs = (const OrtValue **)fixture->inputs;
    assert_fails(API->Run(fixture->session, NULL, OUTPUTS, inputs, 2, OUTPUTS, 3, fixture->outputs),
                 ORT_INVALID_ARGUMENT, "'scaled'");
    assert_fails(API->Run(fixture->session, NULL, INPUTS, inputs, 1, OUTPUTS, 3, fixture->outputs),
                 ORT_INVALID_ARGUMENT, "'scores' is missing");
    assert_fails(reload(fixture, PATH("absent 模型.onnx")), ORT_NO_SUCHFILE, "absent 模型.onnx");
    assert_fails(reload(fixture, PATH("tests/ort/mixed.onnxtxt")), ORT_INVALID_PROTOBUF,
                 "mixed.onnxtxt");
}

static void ports_are_described(void **state) {
    OrtSession *session = ((Fixture *)*state)->session;
    size_t count;
    char *name;
    OK(API->SessionGetInputCount(session, &count));
    assert_int_equal(count, 2);
    assert_fails(API->SessionGetInputName(session, 2, host(), &name), ORT_INVALID_ARGUMENT,
                 "below 2");
    OK(API->SessionGetOverridableInitializerName(session, 0, host(), &name));
    assert_given_text(name, "factor");

    OrtTypeInfo *info, *item;
    const OrtTypeInfo *cast;
    int64_t dims[2];
    const char *names[2];
    OK(API->SessionGetInputTypeInfo(session, 1, &info));
    OK(API->CastTypeInfoToTensorInfo(info, &cast));
    OK(API->GetDimensions(cast, dims, 2));
    OK(API->GetSymbolicDimensions(cast, names, 2));
    assert_true(dims[0] == -1 && dims[1] == 2 && !strcmp(names[0], "N") && !*names[1]);
    API->ReleaseTypeInfo(info);

    ONNXType kind;
    OK(API->SessionGetOutputTypeInfo(session, 2, &info));
    OK(API->CastTypeInfoToTensorInfo(info, &cast));
    assert_null(cast);
    OK(API->CastTypeInfoToSequenceTypeInfo(info, &cast));
    OK(API->GetSequenceElementType(cast, &item));
    API->ReleaseTypeInfo(info);
    OK(API->GetOnnxTypeFromTypeInfo(item, &kind));
    assert_int_equal(kind, ONNX_TYPE_MAP);
    API->ReleaseTypeInfo(item);
}

static void metadata_outlives_the_session(void **state) {
    Fixture *fixture = *state;
    OrtModelMetadata *metadata;
    char *text, **keys;
    int64_t count;
    OK(API->SessionGetModelMetadata(fixture->session, &metadata));
    OK(reload(fixture, MODEL));
    OK(API->ModelMetadataGetProducerName(metadata, host(), &text));
    assert_given_text(text, "tests");
    OK(API->ModelMetadataGetCustomMetadataMapKeys(metadata, host(), &keys, &count));
    assert_int_equal(count, 1);
    OK(API->ModelMetadataLookupCustomMetadataMap(metadata, host(), keys[0], &text));
    assert_given_text(text, "red");
    assert_given_text(keys[0], "colour");
    OK(API->AllocatorFree(host(), keys));
    OK(API->ModelMetadataLookupCustomMetadataMap(metadata, host(), "size", &text));
    assert_null(text);
    API->ReleaseModelMetadata(metadata);
}

static void terminate_fails_every_run_until_it_is_unset(void **state) {
    OrtRunOptions *options;
    OK(API->CreateRunOptions(&options));
    OK(API->RunOptionsSetTerminate(options));
    for (int i = 0; i < 2; i++) assert_fails(run(*state, options), ORT_FAIL, "cancel");
    OK(API->RunOptionsUnsetTerminate(options));
    OK(run(*state, options));
    API->ReleaseRunOptions(options);
}

static void options_reach_the_library_and_unknown_ones_the_log(void **state) {
    Fixture *fixture = *state;
    OK(API->AddSessionConfigEntry(fixture->options, "session.novelty", "1"));
    OK(API->AddFreeDimensionOverrideByName(fixture->options, "N", 3));
    OK(reload(fixture, MODEL));
    assert_string_equal(fixture->log, "test: Sard has no option 'session.novelty'");
    assert_fails(run(fixture, NULL), ORT_INVALID_ARGUMENT, "must be 3");
    OK(API->AddSessionConfigEntry(fixture->options, "sard.kernels", "fastest"));
    assert_fails(reload(fixture, MODEL), ORT_INVALID_ARGUMENT, "'fastest'");
    OK(API->AddSessionConfigEntry(fixture->options, "sard.kernels", "tuned"));
    OK(API->AddSessionConfigEntry(fixture->options, "sard.kernel", "tuned"));
    assert_fails(reload(fixture, MODEL), ORT_NOT_IMPLEMENTED, "no option 'kernel'");
}

static void a_binding_keeps_its_values_and_follows_new_shapes(void **state) {
    Fixture *fixture = *state;
    OrtIoBinding *binding;
    OrtValue **values;
    char *names;
    size_t count, *lengths;
    OK(API->CreateIoBinding(fixture->session, &binding));
    OK(API->BindInput(binding, "words", fixture->inputs[0]));
    for (int i = 0; i < 2; i++)
        OK(API->BindOutputToDevice(binding, OUTPUTS[1 - i], host()->Info(host())));
    assert_fails(API->GetBoundOutputValues(binding, host(), &values, &count), ORT_INVALID_ARGUMENT,
                 "no value yet");
    for (int64_t rows = 1; rows <= 2; rows++) {
        OrtValue *scores = rows_over(fixture->scores, rows);
        OK(API->BindInput(binding, "scores", scores));
        API->ReleaseValue(scores);
        OK(API->RunWithBinding(fixture->session, NULL, binding));
        OK(API->GetBoundOutputValues(binding, host(), &values, &count));
        assert_floats(values[1], (float[]){2, 4, 6, 8}, (size_t)rows * 2);
        release_all(values, count);
        OK(API->AllocatorFree(host(), values));
    }
    OK(API->GetBoundOutputNames(binding, host(), &names, &lengths, &count));
    assert_true(count == 2 && lengths[0] == 4 && lengths[1] == 6);
    assert_memory_equal(names, "echoscaled", 10);
    OK(API->AllocatorFree(host(), names));
    OK(API->AllocatorFree(host(), lengths));
    API->ReleaseIoBinding(binding);
}

typedef struct {
    atomic_bool done;
    size_t count;
    OrtStatus *status;
} Reply;

static void keep_reply(void *user, OrtValue **outputs, size_t count, OrtStatus *status) {
    (void)outputs;
    Reply *reply = user;
    reply->count = count;
    reply->status = status;
    reply->done = true;
}

static void run_async_passes_an_error_or_the_outputs_to_the_callback(void **state) {
    Fixture *fixture = *state;
    Reply replies[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        OK(API->RunAsync(fixture->session, NULL, INPUTS, (const OrtValue **)fixture->inputs, i + 1,
                         OUTPUTS, 3, fixture->outputs, keep_reply, &replies[i]));
        while (!replies[i].done) thread_sleep(1);
        assert_int_equal(replies[i].count, 3 * i);
    }
    assert_fails(replies[0].status, ORT_INVALID_ARGUMENT, "'scores' is missing");
    OK(replies[1].status);
    assert_right_answers(fixture);
}

static void a_profile_lists_the_steps_of_a_run(void **state) {
    Fixture *fixture = *state;
    char *path, content[4096] = {0};
    OK(API->EnableProfiling(fixture->options, PATH("/tmp/sard-profil-é")));
    OK(reload(fixture, MODEL));
    OK(run(fixture, NULL));
    OK(API->SessionEndProfiling(fixture->session, host(), &path));
    FILE *file = stream_open(path, false);
    assert_non_null(file);
    assert_true(fread(content, 1, sizeof content - 1, file) > 0);
    fclose(file);
    path_remove(path);
    OK(API->AllocatorFree(host(), path));
    assert_non_null(strstr(content, "\"op_name\": \"Mul\""));
    assert_non_null(strstr(content, "\"model_run\", \"args\": {}}\n]\n"));
}

static bool holds(const char *bytes, size_t size, const char *word) {
    for (size_t i = 0; i + strlen(word) <= size; i++)
        if (memcmp(bytes + i, word, strlen(word)) == 0) return true;
    return false;
}

static void a_model_saved_under_a_name_in_any_letters_loads_from_it(void **state) {
    Fixture *fixture = *state;
    OK(API->SetOptimizedModelFilePath(fixture->options, PATH("/tmp/sard-模型-🙂.onnx")));
    OK(reload(fixture, MODEL));
    API->ReleaseSession(fixture->session);
    OK(API->CreateSession(fixture->environment, PATH("/tmp/sard-模型-🙂.onnx"), NULL,
                          &fixture->session));
    assert_true(file_exists("/tmp/sard-模型-🙂.onnx"));
    path_remove("/tmp/sard-模型-🙂.onnx");
    OK(run(fixture, NULL));
    assert_right_answers(fixture);
}

static void a_model_compiled_to_memory_gives_the_same_answers(void **state) {
    Fixture *fixture = *state;
    const OrtCompileApi *compiler = API->GetCompileApi();
    OrtModelCompilationOptions *compilation;
    void *bytes;
    size_t size;
    OK(compiler->CreateModelCompilationOptionsFromSessionOptions(fixture->environment,
                                                                 fixture->options, &compilation));
    OK(compiler->ModelCompilationOptions_SetInputModelPath(compilation, MODEL));
    OK(compiler->ModelCompilationOptions_SetOutputModelPath(compilation, PATH("tests")));
    OK(compiler->ModelCompilationOptions_SetFlags(compilation,
                                                  OrtCompileApiFlags_ERROR_IF_OUTPUT_FILE_EXISTS));
    assert_fails(compiler->CompileModel(fixture->environment, compilation), ORT_FAIL,
                 "exists already");
    OK(compiler->ModelCompilationOptions_SetOutputModelBuffer(compilation, host(), &bytes, &size));
    OK(compiler->CompileModel(fixture->environment, compilation));
    compiler->ReleaseModelCompilationOptions(compilation);

    assert_true(holds(bytes, size, "EPContext"));
    API->ReleaseSession(fixture->session);
    OK(API->CreateSessionFromArray(fixture->environment, bytes, size, NULL, &fixture->session));
    OK(API->AllocatorFree(host(), bytes));
    OK(run(fixture, NULL));
    assert_right_answers(fixture);
}

#define SESSION_TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        SESSION_TEST(outputs_are_right_and_outlive_the_session),
        SESSION_TEST(a_given_output_is_filled_in_place_if_its_shape_is_right),
        SESSION_TEST(mistakes_have_the_expected_codes),
        SESSION_TEST(ports_are_described),
        SESSION_TEST(metadata_outlives_the_session),
        SESSION_TEST(terminate_fails_every_run_until_it_is_unset),
        SESSION_TEST(options_reach_the_library_and_unknown_ones_the_log),
        SESSION_TEST(a_binding_keeps_its_values_and_follows_new_shapes),
        SESSION_TEST(run_async_passes_an_error_or_the_outputs_to_the_callback),
        SESSION_TEST(a_profile_lists_the_steps_of_a_run),
        SESSION_TEST(a_model_saved_under_a_name_in_any_letters_loads_from_it),
        SESSION_TEST(a_model_compiled_to_memory_gives_the_same_answers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
