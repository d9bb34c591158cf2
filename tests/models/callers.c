// Usage: callers MODEL FOLDER...
// Each folder holds one case, as a file INPUT.npy for each input. Eight threads take the cases in
// different orders on one engine, and must get the very bits that a lone caller gets on another.
#include "../../cli/tensor.h"

#include <stdlib.h>
#include <string.h>

enum { CALLERS = 8, RUNS_EACH = 2 };

typedef struct {
    SardValue **inputs, **answers;
} Case;

typedef struct {
    SardEngine *engine; // Each caller frees a reference, so the last to end frees the engine.
    const Case *cases;
    size_t case_count, number;
    Thread thread;
} Caller;

static SardEngine *load(const char *path, const char *threads) {
    SardOptions *options;
    SardEngine *engine;
    REQUIRE(sard_options_create(&options, &error));
    REQUIRE(sard_options_set(options, "threads", threads, &error));
    REQUIRE(sard_engine_load(path, options, &engine, &error));
    sard_options_free(options);
    return engine;
}

static SardValue **run(SardEngine *engine, SardValue *const *inputs) {
    SardValue **outputs = allocate(sard_engine_info(engine)->output_count, sizeof(SardValue *));
    REQUIRE(sard_run(engine, inputs, outputs, NULL, &error));
    return outputs;
}

static Case read_case(SardEngine *engine, const char *folder) {
    const SardModelInfo *info = sard_engine_info(engine);
    SardValue **inputs = allocate(info->input_count, sizeof(SardValue *));
    for (size_t i = 0; i < info->input_count; i++)
        inputs[i] = npy_read(format("%s/%s.npy", folder, info->inputs[i].name), SARD_UNDEFINED);
    return (Case){inputs, run(engine, inputs)};
}

static bool same_bits(const SardValue *one, const SardValue *other) {
    SardTensor a = tensor_of(one), b = tensor_of(other);
    size_t size = element_count(&a) * sard_element_size(a.type);
    return a.rank == b.rank && !memcmp(a.dims, b.dims, (size_t)a.rank * sizeof *a.dims) &&
           (size == 0 || !memcmp(a.data, b.data, size));
}

static void *call(void *argument) {
    const Caller *caller = argument;
    const SardModelInfo *info = sard_engine_info(caller->engine);
    for (size_t turn = 0; turn < RUNS_EACH; turn++) {
        size_t chosen = (caller->number + turn) % caller->case_count;
        SardValue **outputs = run(caller->engine, caller->cases[chosen].inputs);
        for (size_t i = 0; i < info->output_count; i++) {
            if (!same_bits(outputs[i], caller->cases[chosen].answers[i]))
                fail("in case %zu, output '%s' differs", chosen, info->outputs[i].name);
            sard_value_free(outputs[i]);
        }
        free((void *)outputs);
    }
    sard_engine_free(caller->engine);
    return NULL;
}

int main(int count, char **words) {
    if (count < 3) fail("expected a model and folders of inputs");
    size_t case_count = (size_t)count - 2;
    Case *cases = allocate(case_count, sizeof *cases);
    SardEngine *lone = load(words[1], "1");
    for (size_t i = 0; i < case_count; i++) cases[i] = read_case(lone, words[2 + i]);
    sard_engine_free(lone);

    SardEngine *shared = load(words[1], "3");
    Caller callers[CALLERS];
    for (size_t i = 0; i < CALLERS; i++) {
        callers[i] = (Caller){sard_engine_retain(shared), cases, case_count, .number = i};
        if (!thread_start(&callers[i].thread, call, &callers[i])) fail("no thread started");
    }
    sard_engine_free(shared);
    for (size_t i = 0; i < CALLERS; i++) thread_join(callers[i].thread);
    printf("%d runs agreed\n", CALLERS * RUNS_EACH);
    free(cases);
    return EXIT_SUCCESS;
}
