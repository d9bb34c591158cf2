// Fails each allocation in turn, for the sample models and each way of loading them. The
// sanitizers' build of this test finds what a failure leaks.
#include "base/datum.h"
#include "base/memory.h"
#include "support/harness.h"
#include "support/scratch.h"

#include <inttypes.h>
#include <string.h>

// Between them: convolutions, a loop, attention, trees, strings, maps, and each kind of packing.
static const char *const samples[] = {
    "examples/digits/digits.onnx",           "tests/ort/mixed.onnx",
    "tests/runtime/format_1.sard",           "tests/runtime/format_1_convolution.sard",
    "tests/runtime/format_1_halves.sard",    "tests/runtime/format_1_low_bits.sard",
    "tests/runtime/format_1_operators.sard",
};

enum { MOST_PORTS = 16, DYNAMIC_SIZE = 4 };

typedef struct {
    const char *model;
    const char *saved; // Where an engine may be written.
    SardValue *inputs[MOST_PORTS];
} Case;

typedef Status (*Work)(const Case *job, Error *error);

// Integers are usually counts and lengths, which this size suits.
static SardValue *make_up(Arena *arena, const SardPort *port) {
    int64_t dims[MAX_RANK];
    const SardType *type = port->type;
    for (int i = 0; i < type->rank; i++) dims[i] = type->dims[i] < 0 ? DYNAMIC_SIZE : type->dims[i];
    Datum *input = datum_tensor(arena, type->element, type->rank, dims);
    int64_t number = type->rank ? DYNAMIC_SIZE - 1 : DYNAMIC_SIZE;
    for (int64_t i = 0; type->element != SARD_STRING && i < input->tensor.count; i++)
        elements_convert(SARD_INT64, &number, type->element,
                         (char *)input->tensor.data + (size_t)i * element_size(type->element), 1);
    return input;
}

static Case make_case(Arena *arena, const char *model) {
    Error error;
    SardModelInfo *info;
    Case job = {.model = model, .saved = scratch_path(arena, scratch_folder(arena), "saved.onnx")};
    ASSERT_OK(sard_model_inspect(model, NULL, &info, &error), &error);
    assert_true(info->input_count <= MOST_PORTS && info->output_count <= MOST_PORTS);
    for (size_t i = 0; i < info->input_count; i++) job.inputs[i] = make_up(arena, &info->inputs[i]);
    sard_model_info_free(info);
    return job;
}

static Status run_twice(const Case *job, const char *path, const SardOptions *options,
                        Error *error) {
    SardEngine *engine;
    Status status = sard_engine_load(path, options, &engine, error);
    assert_true(!status == (engine != NULL));
    for (int run = 0; engine && run < 2; run++) {
        SardValue *outputs[MOST_PORTS] = {0};
        Status own = sard_run(engine, job->inputs, outputs, NULL, error);
        assert_true(!own == (outputs[0] != NULL));
        assert_false(status && own); // Only one allocation fails, and the engine gets over it.
        if (own) status = own;
        for (int i = 0; i < MOST_PORTS; i++) sard_value_free(outputs[i]);
    }
    sard_engine_free(engine);
    return status;
}

static Status load_and_run(const Case *job, Error *error) {
    return run_twice(job, job->model, NULL, error);
}

static Status describe(const Case *job, Error *error) {
    SardModelInfo *info;
    Status status = sard_model_inspect(job->model, NULL, &info, error);
    assert_true(!status == (info != NULL));
    sard_model_info_free(info);
    return status;
}

static Status save_and_run(const Case *job, Error *error) {
    SardOptions *options, *copy = NULL;
    Status status = sard_options_create(&options, error);
    if (!status) status = sard_options_set(options, "embed_engine", "1", error);
    if (!status) status = sard_options_set(options, "memory_limit", "1000000000", error);
    if (!status) status = sard_options_copy(options, &copy, error);
    if (!status) status = sard_model_compile(job->model, copy, job->saved, error);
    if (!status) status = run_twice(job, job->saved, copy, error);
    sard_options_free(copy);
    sard_options_free(options);
    return status;
}

static void fail_each_allocation(Arena *arena, Work work) {
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        Case job = make_case(arena, samples[i]);
        uint64_t failures = 0;
        for (uint64_t nth = 1;; nth++) {
            Error error;
            uint64_t before = memory_allocation_count();
            memory_fail_allocation(nth);
            Status status = work(&job, &error);
            memory_fail_allocation(0);
            bool reached = memory_allocation_count() - before >= nth;
            if (status && (status != SARD_NO_MEMORY || !reached))
                fail_msg("%s, allocation %" PRIu64 ": %s", job.model, nth, error.message);
            failures += status != SARD_OK;
            if (!reached) break;
        }
        assert_true(failures > 2);
    }
}

static void loading_and_running_fail_cleanly(void **state) {
    fail_each_allocation(*state, load_and_run);
}

static void describing_fails_cleanly(void **state) { fail_each_allocation(*state, describe); }

static void saving_an_engine_fails_cleanly(void **state) {
    fail_each_allocation(*state, save_and_run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(loading_and_running_fail_cleanly),
        TEST(describing_fails_cleanly),
        TEST(saving_an_engine_fails_cleanly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
