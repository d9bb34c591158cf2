// sard run: runs a model once, and shows or saves its outputs.
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "escape.h"
#include "report.h"
#include "tensor.h"

// ---- Showing ----

// People see only the ends of each axis of a tensor with more elements than SHOWN_WHOLE.
enum { SHOWN_WHOLE = 32, SHOWN_AT_EACH_END = 3 };

typedef struct {
    FILE *stream;
    bool is_json;
} Printer;

// The fewest digits that read back as the same number. JSON has no NaN or infinity.
static void print_real(const Printer *printer, double number, bool is_double) {
    if (!isfinite(number)) {
        const char *name = isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity";
        fprintf(printer->stream, printer->is_json ? "\"%s\"" : "%s", name);
        return;
    }
    char text[32];
    for (int digits = 6;; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        double reread = is_double ? strtod(text, NULL) : strtof(text, NULL);
        if (!printer->is_json || reread == number || digits == 17) break;
    }
    fputs(text, printer->stream);
}

static void print_element(const Printer *printer, const SardTensor *wide, SardElementType type,
                          size_t index) {
    const int64_t *integers = wide->data;
    if (type == SARD_STRING) {
        char *text = string_for_json(((const SardString *)wide->data)[index]);
        fputs(text, printer->stream);
        free(text);
    } else if (type == SARD_BOOL) {
        fputs(integers[index] ? "true" : "false", printer->stream);
    } else if (is_integer(type)) {
        fprintf(printer->stream, type == SARD_UINT64 ? "%" PRIu64 : "%" PRId64, integers[index]);
    } else {
        bool is_double = type == SARD_FLOAT64 || type == SARD_COMPLEX128;
        print_real(printer, ((const double *)wide->data)[index], is_double);
    }
}

static bool is_left_out(const Printer *printer, size_t total, size_t index, size_t count) {
    if (printer->is_json || total <= SHOWN_WHOLE || index < SHOWN_AT_EACH_END ||
        index + SHOWN_AT_EACH_END >= count)
        return false;
    if (index == SHOWN_AT_EACH_END) fputs(", ...", printer->stream);
    return true;
}

static void print_axis(const Printer *printer, const SardTensor *wide, SardElementType type,
                       int axis, size_t first) {
    if (axis == wide->rank) {
        print_element(printer, wide, type, first);
        return;
    }
    fputc('[', printer->stream);
    for (size_t i = 0, size = (size_t)wide->dims[axis]; i < size; i++) {
        if (is_left_out(printer, element_count(wide), i, size)) continue;
        if (i && axis + 1 < wide->rank && !printer->is_json)
            fprintf(printer->stream, ",\n%*s", axis + 1, "");
        else if (i) fputs(", ", printer->stream);
        print_axis(printer, wide, type, axis + 1, first + i * (size_t)wide->strides[axis]);
    }
    fputc(']', printer->stream);
}

static void print_map(const Printer *printer, SardValue *const *columns) {
    SardElementType key_type = tensor_of(columns[0]).type, value_type = tensor_of(columns[1]).type;
    SardValue *wide[] = {tensor_cast(columns[0], widest_like(key_type)),
                         tensor_cast(columns[1], widest_like(value_type))};
    SardTensor keys = tensor_of(wide[0]), values = tensor_of(wide[1]);
    const char *quote = key_type != SARD_STRING && printer->is_json ? "\"" : "";
    fputc('{', printer->stream);
    for (size_t i = 0, count = element_count(&keys); i < count; i++) {
        if (is_left_out(printer, count, i, count)) continue;
        fprintf(printer->stream, "%s%s", i ? ", " : "", quote);
        print_element(printer, &keys, key_type, i);
        fprintf(printer->stream, "%s: ", quote);
        print_element(printer, &values, value_type, i);
    }
    fputc('}', printer->stream);
    sard_value_free(wide[0]);
    sard_value_free(wide[1]);
}

static void print_value(const Printer *printer, const SardValue *value) {
    size_t count;
    SardValue *const *items = sard_container_items(value, &count);
    switch (sard_value_kind(value)) {
    case SARD_TENSOR: {
        SardElementType type = tensor_of(value).type;
        SardValue *wide = tensor_cast(value, widest_like(type));
        SardTensor tensor = tensor_of(wide);
        print_axis(printer, &tensor, type, 0, 0);
        sard_value_free(wide);
        break;
    }
    case SARD_MAP: print_map(printer, items); break;
    case SARD_OPTIONAL:
        if (count) print_value(printer, items[0]);
        else fputs("null", printer->stream);
        break;
    case SARD_SEQUENCE:
        fputc('[', printer->stream);
        for (size_t i = 0; i < count; i++) {
            if (is_left_out(printer, count, i, count)) continue;
            if (i) fputs(printer->is_json ? ", " : ",\n ", printer->stream);
            print_value(printer, items[i]);
        }
        fputc(']', printer->stream);
        break;
    }
}

static char *value_text(const SardValue *value, bool is_json) {
    Text text;
    print_value(&(Printer){text_start(&text), is_json}, value);
    return text_finish(&text);
}

// ---- Saving ----

// A name from the model must not choose the folder, nor take another output's file.
static char *file_stem(const char *name, size_t index, char *const *earlier) {
    char *stem = format("%.100s", *name ? name : "output");
    char *shown = for_terminal(stem);
    bool is_printable = !strcmp(shown, stem); // Then letters of any script may stay.
    free(shown);
    for (unsigned char *next = (unsigned char *)stem; *next; next++) {
        bool is_letter = *next < 0x80 ? isalnum(*next) : is_printable;
        if (!is_letter && ((char *)next == stem || !strchr(".-", *next))) *next = '_';
    }
    for (size_t i = 0; i < index; i++)
        if (!strcasecmp(stem, earlier[i])) return format("%s+%zu", stem, index);
    return stem;
}

// A value that is not a tensor goes into a JSON file.
static char *save_value(const char *folder, const char *stem, const SardValue *value) {
    bool is_tensor = sard_value_kind(value) == SARD_TENSOR;
    char *path = format("%s/%s.%s", folder, stem, is_tensor ? "npy" : "json");
    if (is_tensor) {
        npy_write(path, value);
    } else {
        FILE *file = create_file(path);
        print_value(&(Printer){file, true}, value);
        close_file(file, path);
    }
    return path;
}

// ---- The command ----

static Cell shape_of(const SardValue *value) {
    SardTensor tensor;
    if (!sard_tensor_describe(value, &tensor)) return cell_text(NULL);
    return cell_shape(tensor.rank, tensor.dims, NULL);
}

static void save_outputs(const SardModelInfo *info, SardValue **outputs, const char *folder) {
    static const Column columns[] = {
        {"name", "Output"}, {"type", "Type"}, {"shape", "Shape"}, {"file", "File"}, {0}};
    char **stems = allocate(info->output_count, sizeof *stems);
    table_begin("outputs", "Saved", columns);
    for (size_t i = 0; i < info->output_count; i++) {
        const SardPort *port = &info->outputs[i];
        stems[i] = file_stem(port->name, i, stems);
        table_row((Cell[]){cell_text(port->name), cell_text(port->type_name), shape_of(outputs[i]),
                           cell_text(save_value(folder, stems[i], outputs[i]))});
    }
    table_end();
    free(stems);
}

static void show_outputs(const SardModelInfo *info, SardValue **outputs, bool is_json) {
    static const Column columns[] = {{"name", 0}, {"type", 0}, {"shape", 0}, {"value", 0}, {0}};
    table_begin("outputs", NULL, columns);
    for (size_t i = 0; i < info->output_count; i++) {
        const SardPort *port = &info->outputs[i];
        Cell row[] = {cell_text(port->name),
                      cell_text(port->type_name),
                      shape_of(outputs[i]),
                      {.json = value_text(outputs[i], is_json)}};
        if (is_json) table_row(row);
        else report_remark("%s: %s %s\n%s", row[0].shown, row[1].shown, row[2].shown, row[3].json);
    }
    table_end();
}

int command_run(const Arguments *arguments) {
    SardEngine *engine = load_engine(arguments, options_from(arguments));
    const SardModelInfo *info = sard_engine_info(engine);
    SardValue **inputs = gather_inputs(arguments, engine);
    if (arguments->out && !*arguments->out) fail_usage("--out is empty, expected a folder");
    if (arguments->out) REQUIRE(folder_create(arguments->out, &error));
    progress("Running");
    SardValue **outputs = run_engine(engine, inputs, NULL, NULL);

    report_begin(arguments->json);
    if (arguments->out) save_outputs(info, outputs, arguments->out);
    else show_outputs(info, outputs, arguments->json);
    report_end();
    free_values(outputs, info->output_count);
    free_values(inputs, info->input_count);
    sard_engine_free(engine);
    return EXIT_SUCCESS;
}
