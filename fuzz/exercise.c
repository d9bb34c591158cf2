// Loading and running whatever the fuzzer has made, within bounds of memory and time.
#include "base/datum.h"
#include "base/map.h"
#include "base/system.h"
#include "fuzz.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST_INPUT = 8192, TICK_MICROSECONDS = 20000 };

// Spends a hash of the model on a choice among the items.
#define PICK(choices, items) (items)[pick(choices, COUNT_OF(items))]

static size_t pick(uint64_t *choices, size_t count) {
    size_t chosen = *choices % count;
    *choices /= count;
    return chosen;
}

// ---- Running ----

static atomic_int age; // Of the run, in ticks.
static volatile int cancel;

// A model may loop for ever, which is no fault.
static void *watch(void *unused) {
    while (usleep(TICK_MICROSECONDS), true)
        if (++age > 2) cancel = 1;
    return unused;
}

// What the inputs of one run are made of.
typedef struct {
    int64_t open_size;
    bool is_extreme;
} Recipe;

static void fill(const Tensor *tensor, bool is_extreme) {
    static const double extremes[] = {-1, 1e30, NAN, 0.5, -INFINITY, 3e9, -0x1p63, 0, INFINITY};
    static const String words[] = {{"a b", 3}, {"", 0}, {"\xC3\xA9\xF0", 3}, {"-1e3", 4}};
    size_t size = element_size(tensor->type);
    for (size_t i = 0; i < (size_t)tensor->count; i++) {
        double number = is_extreme ? extremes[i % COUNT_OF(extremes)] : (double)((i + 1) % 3);
        char *element = (char *)tensor->data + i * size;
        if (tensor->type == SARD_STRING) memcpy(element, &words[i % COUNT_OF(words)], size);
        else if (!element_infos[tensor->type].wide) memset(element, 0, size);
        else elements_convert(SARD_FLOAT64, &number, tensor->type, element, 1);
    }
}

static Datum *make_input(Arena *arena, const SardType *type, Recipe recipe) {
    if (type->kind == SARD_MAP) return NULL;
    if (type->item) {
        Datum *item = make_input(arena, type->item, recipe);
        size_t count = !item ? 0 : type->kind == SARD_SEQUENCE ? 2 : 1;
        return datum_container(arena, type->kind, (Datum *[]){item, item}, count);
    }
    int rank = type->rank < 0 ? 2 : type->rank;
    int64_t dims[MAX_RANK] = {0}, count = 1;
    for (int i = 0; i < rank; i++) {
        dims[i] = type->rank < 0 || type->dims[i] < 0 ? recipe.open_size : type->dims[i];
        if (__builtin_mul_overflow(count, dims[i], &count)) return NULL;
    }
    Error error;
    if (count > LARGEST_INPUT || dims_check(dims, rank, &error)) return NULL;
    Datum *datum = datum_tensor(arena, type->element, rank, dims);
    fill(&datum->tensor, recipe.is_extreme);
    return datum;
}

static void run(SardEngine *engine, uint64_t choices) {
    static const Recipe recipes[] = {{3, false}, {4, false}, {1, false}, {0, false}, {2, true}};
    static Thread watcher;
    if (!watcher && !thread_start(&watcher, watch, NULL)) report("no thread can be started");
    Arena arena = {0};
    const SardModelInfo *info = sard_engine_info(engine);
    Datum **inputs = ARENA_ARRAY(&arena, Datum *, info->input_count);
    Datum **outputs = ARENA_ARRAY(&arena, Datum *, info->output_count);
    Recipe recipe = PICK(&choices, recipes);
    for (size_t i = 0; i < info->input_count; i++)
        inputs[i] = make_input(&arena, info->inputs[i].type, recipe);
    age = 0;
    cancel = 0;
    sard_run(engine, inputs, outputs, &(SardRunOptions){sizeof(SardRunOptions), .cancel = &cancel},
             NULL);
    for (size_t i = 0; i < info->output_count; i++) sard_value_free(outputs[i]);
    arena_free(&arena);
}

// ---- Loading ----

// The linker sends the library's calls here: no saved engine need outlast a power cut.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
int __wrap_fsync(int descriptor) {
    (void)descriptor;
    return 0;
}

static SardOptions *choose_options(uint64_t *choices) {
    static const SardProperty kernels[] = {{"kernels", "tuned"},
                                           {"kernels", "tuned"},
                                           {"kernels", "reference"},
                                           {"kernels", "reference"},
                                           {"instruction_set", "portable"},
                                           {"precision", "bf16"}};
    static const char *const levels[] = {"all", "all", "all", "none"};
    SardProperty kernel = PICK(choices, kernels);
    SardOptions *options;
    CHECK(sard_options_create(&options, &error));
    CHECK(sard_options_set(options, "threads", "1", &error));
    CHECK(sard_options_set(options, "memory_limit", "3000000", &error));
    CHECK(sard_options_set(options, "optimization", PICK(choices, levels), &error));
    CHECK(sard_options_set(options, kernel.key, kernel.value, &error));
    return options;
}

// What could be saved must load again. Gives that second engine, or NULL.
static SardEngine *load_by_saving(const void *bytes, size_t size, SardOptions *options) {
    Label path = {""};
    label_append(&path, "saved-%d.sard", (int)getpid());
    SardEngine *engine;
    CHECK(sard_options_set(options, "ep.context_file_path", path.text, &error));
    CHECK(sard_options_set(options, "ep.context_enable", "1", &error));
    if (!sard_engine_load_bytes(bytes, size, options, &engine, NULL)) {
        sard_engine_free(engine);
        Error error;
        Status status = sard_engine_load(path.text, options, &engine, &error);
        if (status && status != SARD_NO_MEMORY) report(error.message);
    }
    unlink(path.text);
    return engine;
}

void load_and_run(const void *bytes, size_t size) {
    uint64_t choices = hash_bytes(0, bytes, size);
    SardOptions *options = choose_options(&choices);
    SardEngine *engine;
    if (pick(&choices, 8) == 0) engine = load_by_saving(bytes, size, options);
    else sard_engine_load_bytes(bytes, size, options, &engine, NULL);
    if (engine) run(engine, choices);
    sard_engine_free(engine);
    sard_options_free(options);
}
