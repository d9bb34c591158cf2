// sard info: what a model says of itself, and what in it Sard cannot run.
#include <math.h>
#include <stdlib.h>

#include "command.h"
#include "report.h"

static void show_ports(const char *key, const char *title, const SardPort *ports, size_t count) {
    static const Column columns[] = {
        {"name", "Name"}, {"type", "Type"}, {"shape", "Shape"}, {"has_default", ""}, {0}};
    table_begin(key, title, columns);
    for (const SardPort *port = ports; port < ports + count; port++) {
        const SardType *type = port->type;
        while (type->kind != SARD_TENSOR && type->item) type = type->item;
        table_row((Cell[]){cell_text(port->name), cell_text(port->type_name),
                           cell_shape(type->rank, type->dims, type->dim_names),
                           cell_flag(port->has_default, "has a default")});
    }
    table_end();
}

// Returns how many Sard cannot run.
static size_t show_operators(const SardModelInfo *info) {
    static const Column columns[] = {{"name", "Name"},   {"domain", "Domain"},   {"opset", "Opset"},
                                     {"count", "Nodes"}, {"problem", "Problem"}, {0}};
    size_t problems = 0;
    table_begin("operators", "Operators", columns);
    for (size_t i = 0; i < info->operator_count; i++) {
        const SardOperatorUse *use = &info->operators[i];
        double opset = use->opset == INT32_MAX ? NAN : (double)use->opset;
        table_row((Cell[]){cell_text(use->name), cell_text(use->domain), cell_number("%.0f", opset),
                           cell_count(use->count), cell_text(use->problem)});
        problems += use->problem != NULL;
    }
    table_end();
    return problems;
}

static void show_properties(const char *key, const char *title, const SardProperty *properties,
                            size_t count) {
    static const Column columns[] = {{"key", "Key"}, {"value", "Value"}, {0}};
    enum { LONGEST_SHOWN = 70 }; // A value may be a whole vocabulary.
    table_begin(key, title, columns);
    for (size_t i = 0; i < count; i++) {
        Cell value = cell_text(properties[i].value);
        size_t length = 0;
        while (value.shown[length] &&
               (length < LONGEST_SHOWN || (value.shown[length] & 0xC0) == 0x80))
            length++;
        if (value.shown[length]) value.shown = format("%.*s...", (int)length, value.shown);
        table_row((Cell[]){cell_text(properties[i].key), value});
    }
    table_end();
}

int command_info(const Arguments *arguments) {
    SardModelInfo *info;
    progress("Reading the model");
    SardOptions *options = options_from(arguments);
    REQUIRE(sard_model_inspect(arguments->model, options, &info, &error));
    sard_options_free(options);
    const char *version = format("%lld", (long long)info->model_version);

    report_begin(arguments->json);
    report_field("graph_name", "Graph", cell_text(info->graph_name));
    report_field("description", "Description", cell_text(info->description));
    report_field("domain", "Domain", cell_text(info->domain));
    report_field("model_version", "Version",
                 info->model_version == INT64_MAX ? cell_text(NULL)
                                                  : (Cell){version, version, true});
    report_field("producer_name", "Producer", cell_text(info->producer_name));
    report_field("producer_version", "Its version", cell_text(info->producer_version));
    report_field("parameter_count", "Parameters", cell_count(info->parameter_count));
    report_field("parameter_bytes", "Their size", cell_bytes(info->parameter_bytes));
    show_ports("inputs", "Inputs", info->inputs, info->input_count);
    show_ports("outputs", "Outputs", info->outputs, info->output_count);
    show_properties("metadata", "Metadata", info->metadata, info->metadata_count);
    show_properties("engine", "Engine", info->engine_facts, info->engine_fact_count);
    size_t problems = show_operators(info);
    report_field("supported", NULL, cell_flag(problems == 0, ""));
    if (problems) report_remark("Sard cannot run %zu of these operators.", problems);
    else report_remark("Sard has every one of these operators.");
    report_end();
    sard_model_info_free(info);
    return EXIT_SUCCESS;
}
