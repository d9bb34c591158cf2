// sard explain: the steps that a model becomes, as a table or as a graph for Graphviz.
#include <stdlib.h>

#include "escape.h"
#include "names.h"
#include "steps.h"

static Cell cell_names(const char *const *names, size_t count) {
    Text json;
    fputc('[', text_start(&json));
    for (size_t i = 0; i < count; i++)
        fprintf(json.stream, "%s%s", i ? ", " : "", for_json(names[i]));
    fputc(']', json.stream);
    return (Cell){"", text_finish(&json), false};
}

static void report_steps(const Steps *steps) {
    static const Column columns[] = {{"operation", "Operation"},
                                     {"kernel", "Kernel"},
                                     {"device", "Device"},
                                     {"cuda_graph", "Graph"},
                                     {"element_type", "Type"},
                                     {"shape", "Result"},
                                     {"bytes", "Touches"},
                                     {"node", "Node"},
                                     {"inputs", NULL},
                                     {"outputs", NULL},
                                     {0}};
    uint64_t workspace = 0, operations = 0, untuned = 0, captured = 0;
    table_begin("steps", "Steps, in order", columns);
    for (const Step *step = steps->items; step < steps->items + steps->count; step++) {
        const SardStep *seen = &step->seen;
        table_row(
            (Cell[]){cell_text(seen->operation), cell_text(seen->kernel), cell_device(seen->device),
                     seen->graph ? cell_count(seen->graph) : cell_text(NULL), step->result_type,
                     step->result_shape, cell_bytes(seen->bytes), cell_text(step_name(seen)),
                     cell_names(seen->input_names, seen->input_count),
                     cell_names(seen->output_names, seen->output_count)});
        if (seen->workspace_bytes > workspace) workspace = seen->workspace_bytes;
        operations += seen->operations;
        captured += seen->graph != 0;
        untuned += step_is_reference(step);
    }
    table_end();
    report_field("step_count", "Steps", cell_count(steps->count));
    report_field("reference_step_count", "Untuned", cell_count(untuned));
    report_field("captured_step_count", captured ? "In CUDA graphs" : NULL, cell_count(captured));
    report_field("operations", "Operations", cell_count(operations));
    report_field("workspace_bytes", "Workspace", cell_bytes(workspace));
}

// ---- DOT ----

// sources gives the DOT node that last wrote each value. Weights have none, and are left out.
static void draw_edge(Names *sources, const char *value, const char *target) {
    const char *source = *value ? *names_slot(sources, value) : NULL;
    if (source) printf("  %s -> %s;\n", source, target);
}

static char *draw_port(const char *prefix, size_t index, const SardPort *port) {
    char *node = format("%s%zu", prefix, index);
    printf("  %s [shape=ellipse, label=\"%s\"];\n", node, for_dot(port->name));
    return node;
}

static void draw_step(Names *sources, size_t index, const Step *step) {
    const SardStep *seen = &step->seen;
    char *node = format("step%zu", index);
    printf("  %s [label=\"%s\\n%s %s\", tooltip=\"%s\"%s];\n", node, for_dot(seen->operation),
           for_dot(seen->kernel), step->result_shape.shown, for_dot(step_name(seen)),
           step_is_reference(step) ? ", style=dashed" : "");
    for (size_t i = 0; i < seen->input_count; i++) draw_edge(sources, seen->input_names[i], node);
    for (size_t i = 0; i < seen->output_count; i++)
        *names_slot(sources, seen->output_names[i]) = node;
}

static void draw_graph(const SardModelInfo *info, const Steps *steps) {
    Names sources = {0};
    puts("digraph steps {\n  node [shape=box];");
    for (size_t i = 0; i < info->input_count; i++)
        if (!info->inputs[i].has_default)
            *names_slot(&sources, info->inputs[i].name) = draw_port("input", i, &info->inputs[i]);
    for (size_t i = 0; i < steps->count; i++) draw_step(&sources, i, &steps->items[i]);
    for (size_t i = 0; i < info->output_count; i++)
        draw_edge(&sources, info->outputs[i].name, draw_port("output", i, &info->outputs[i]));
    puts("}");
}

int command_explain(const Arguments *arguments) {
    if (arguments->dot && arguments->json) fail_usage("give either --dot or --json");
    SardEngine *engine = load_engine(arguments, options_from(arguments));
    const SardModelInfo *info = sard_engine_info(engine);
    SardValue **inputs = gather_inputs(arguments, engine);
    Steps steps = {0};
    progress("Running");
    steps_record(&steps, engine, inputs);

    report_begin(arguments->json);
    if (arguments->dot) draw_graph(info, &steps);
    else report_steps(&steps);
    report_end();
    free_values(inputs, info->input_count);
    sard_engine_free(engine);
    return EXIT_SUCCESS;
}
