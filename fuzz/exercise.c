// Loading and running whatever the fuzzer has made, within bounds of memory and time.
#include "base/datum.h"
#include "base/system.h"
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST_BLOCK = 8 << 20, LARGEST_INPUT = 4096, TICK_MICROSECONDS = 50000 };

// The linker sends the library's calls here, so that asking for much memory fails as it may
// anywhere. NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
void *__real_pages_allocate(size_t size);
void *__wrap_pages_allocate(size_t size) {
    return size <= LARGEST_BLOCK ? __real_pages_allocate(size) : NULL;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

static atomic_int age; // Of the run, in ticks.
static volatile int cancel;

// A model may loop for ever, which is no fault.
static void *watch(void *unused) {
    while (usleep(TICK_MICROSECONDS), true)
        if (++age > 2) cancel = 1;
    return unused;
}

static Datum *make_input(Arena *arena, const SardType *type) {
    if (type->kind == SARD_MAP) return NULL;
    if (type->item) {
        Datum *item = make_input(arena, type->item);
        size_t count = !item ? 0 : type->kind == SARD_SEQUENCE ? 2 : 1;
        return datum_container(arena, type->kind, (Datum *[]){item, item}, count);
    }
    int rank = type->rank < 0 ? 2 : type->rank;
    int64_t dims[MAX_RANK] = {0}, count = 1;
    for (int i = 0; i < rank; i++) {
        dims[i] = type->rank < 0 || type->dims[i] < 0 ? 3 : type->dims[i];
        count *= dims[i];
    }
    if (count > LARGEST_INPUT) return NULL;
    Datum *datum = datum_tensor(arena, type->element, rank, dims);
    size_t size = element_size(type->element);
    if (type->element != SARD_STRING) memset(datum->tensor.data, 0, (size_t)count * size);
    for (int64_t i = 0; i < count && element_infos[type->element].wide; i++)
        elements_convert(SARD_INT64, &(int64_t){(i + 1) % 3}, type->element,
                         (char *)datum->tensor.data + (size_t)i * size, 1);
    return datum;
}

static void run(SardEngine *engine) {
    static Thread watcher;
    if (!watcher && !thread_start(&watcher, watch, NULL)) abort();
    Arena arena = {0};
    const SardModelInfo *info = sard_engine_info(engine);
    Datum **inputs = ARENA_ARRAY(&arena, Datum *, info->input_count);
    Datum **outputs = ARENA_ARRAY(&arena, Datum *, info->output_count);
    for (size_t i = 0; i < info->input_count; i++)
        inputs[i] = make_input(&arena, info->inputs[i].type);
    age = 0;
    cancel = 0;
    sard_run(engine, inputs, outputs, &(SardRunOptions){sizeof(SardRunOptions), .cancel = &cancel},
             NULL);
    for (size_t i = 0; i < info->output_count; i++) sard_value_free(outputs[i]);
    arena_free(&arena);
}

void load_and_run(const void *bytes, size_t size, bool on_reference_kernels) {
    SardOptions *options;
    SardEngine *engine;
    if (sard_options_create(&options, NULL) || sard_options_set(options, "threads", "1", NULL) ||
        sard_options_set(options, "kernels", on_reference_kernels ? "reference" : "tuned", NULL))
        abort();
    if (!sard_engine_load_bytes(bytes, size, options, &engine, NULL)) run(engine);
    sard_engine_free(engine);
    sard_options_free(options);
}
