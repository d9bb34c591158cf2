// Fuzzes the optimiser, the planner and the tuned kernels with valid models. They must give what
// the reference kernels give on the graph as it was written.
#include "base/file.h"
#include "fuzz.h"
#include "grow.h"
#include "onnx/reader.h"
#include "onnx/writer.h"

#include <math.h>

typedef struct {
    String bytes;
    SardModelInfo info;
    const Graph *graph;
    LIST(Grown) outputs;
} Specimen;

// Some of its sizes are left open.
static SardPort declare(Garden *garden, const char *name, const Value *value, int64_t open) {
    Shape shape = value->shape;
    for (int i = 0; i < shape.rank; i++)
        if (open >> i & 1) shape.dims[i] = dim_unknown();
    return (SardPort){name, .type = type_from_shape(garden->builder.graph->arena, &shape)};
}

static void describe(Garden *garden, int64_t open, Specimen *specimen) {
    Graph *graph = garden->builder.graph;
    size_t input_count = graph->inputs.count, output_count = specimen->outputs.count;
    SardPort *ports = ARENA_ARRAY(graph->arena, SardPort, input_count + output_count);
    Value **results = ARENA_ARRAY(graph->arena, Value *, output_count);
    for (size_t i = 0; i < input_count; i++)
        ports[i] = declare(garden, graph->inputs.items[i]->name, graph->inputs.items[i], open);
    for (size_t i = 0; i < output_count; i++) {
        results[i] = specimen->outputs.items[i].value;
        ports[input_count + i] =
            declare(garden, arena_format(graph->arena, "y%zu", i), results[i], -1);
    }
    graph_set_outputs(graph, results, (int)output_count);
    specimen->info =
        (SardModelInfo){ports, input_count, ports + input_count, output_count, .description = ""};
}

static bool make_specimen(Arena *arena, String choices, Specimen *specimen) {
    Error error;
    Garden garden = {choices, .builder = {.graph = graph_create(arena), .error = &error}};
    int64_t open = choose(&garden, 0, 15), exposed = choose(&garden, 0, 255);
    grow_graph(&garden);
    if (garden.builder.status) return false;
    for (size_t i = 0; i < garden.values.count; i++)
        if (garden.values.items[i].value->use_count == 0 || (int64_t)i == exposed % 32 ||
            i + 1 == garden.values.count)
            LIST_PUSH(arena, &specimen->outputs, garden.values.items[i]);
    describe(&garden, open, specimen);
    specimen->graph = garden.builder.graph;

    Model model = {.info = specimen->info,
                   .graph = garden.builder.graph,
                   .defaults = ARENA_ARRAY(arena, Datum *, specimen->info.input_count)};
    Writer writer = {.arena = arena, .error = &error, .model = &model};
    if (write_model(&writer)) report(error.message);
    Pieces pieces = write_encoded(&writer);
    Text text = {.arena = arena};
    for (size_t i = 0; i < pieces.count; i++)
        text_add(&text, pieces.items[i].bytes, pieces.items[i].length);
    specimen->bytes = (String){text.bytes, text.length};
    return true;
}

static void free_engine(void *engine) { sard_engine_free(engine); }

static SardEngine *load(Arena *arena, String bytes, bool is_tuned) {
    SardOptions *options;
    SardEngine *engine;
    CHECK(sard_options_create(&options, &error));
    CHECK(sard_options_set(options, "threads", "1", &error));
    CHECK(sard_options_set(options, "kernels", is_tuned ? "tuned" : "reference", &error));
    CHECK(sard_options_set(options, "optimization", is_tuned ? "all" : "none", &error));
    CHECK(sard_engine_load_bytes(bytes.bytes, bytes.length, options, &engine, &error));
    sard_options_free(options);
    arena_defer(arena, free_engine, engine);
    return engine;
}

// Each open size is less by `shrink`, if that leaves something of it.
static Datum **make_inputs(Arena *arena, const Specimen *specimen, int64_t shrink) {
    Datum **inputs = ARENA_ARRAY(arena, Datum *, specimen->info.input_count);
    for (size_t i = 0; i < specimen->info.input_count; i++) {
        Tensor tensor;
        shape_to_tensor(&specimen->graph->inputs.items[i]->shape, &tensor);
        for (int axis = 0; axis < tensor.rank; axis++)
            if (specimen->info.inputs[i].type->dims[axis] < 0 && tensor.dims[axis] > shrink)
                tensor.dims[axis] -= shrink;
        inputs[i] = small_numbers(arena, tensor.rank, tensor.dims, ~i);
    }
    return inputs;
}

static bool agrees(const Tensor *got, const Tensor *expected, bool is_exact) {
    if (!tensor_same_dims(got, expected)) return false;
    const float *one = got->data, *other = expected->data;
    // A NaN can come of the infinite minimum or maximum of no elements.
    for (int64_t i = 0; is_exact && i < got->count; i++)
        if (one[i] != other[i] && !(isnan(one[i]) && isnan(other[i]))) return false;
    return true;
}

// Leaves the model where it can be looked at.
static _Noreturn void blame(const Specimen *specimen, const char *finding) {
    String bytes = specimen->bytes;
    CHECK(file_write("finding.onnx", &(Pieces){&bytes, 1, 1}, &error));
    report(finding);
}

static void run_both(Arena *arena, const Specimen *specimen, SardEngine *plain, SardEngine *tuned,
                     int64_t shrink) {
    size_t count = specimen->outputs.count;
    Datum **inputs = make_inputs(arena, specimen, shrink);
    Datum **expected = ARENA_ARRAY(arena, Datum *, 2 * count), **got = expected + count;
    Error error;
    // Other sizes than those that it was grown with may not suit the graph.
    bool suits = !sard_run(plain, inputs, expected, NULL, &error);
    if (!suits && !shrink) blame(specimen, error.message);
    if (sard_run(tuned, inputs, got, NULL, &error) && suits) blame(specimen, error.message);
    for (size_t i = 0; suits && i < count; i++)
        if (!agrees(&got[i]->tensor, &expected[i]->tensor,
                    isfinite(specimen->outputs.items[i].bound)))
            blame(specimen,
                  arena_format(arena, "y%zu differs, with open sizes less by %d", i, (int)shrink));
    for (size_t i = 0; i < 2 * count; i++) datum_release(expected[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    Specimen specimen = {0};
    if (make_specimen(&arena, (String){(const char *)data, size}, &specimen)) {
        SardEngine *plain = load(&arena, specimen.bytes, false);
        SardEngine *tuned = load(&arena, specimen.bytes, true);
        for (int64_t shrink = 0; shrink < 2; shrink++)
            run_both(&arena, &specimen, plain, tuned, shrink);
    }
    arena_free(&arena);
    return 0;
}
