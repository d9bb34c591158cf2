// sard compile: saves a model as an engine.
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "report.h"

// The file that `out` stands for, which may be a folder or NULL.
static const char *output_file(const char *model, const char *out) {
    if (out && !*out) fail_usage("--out is empty, expected a file or a folder");
    if (out && *path_name(out) && !folder_exists(out)) return out;
    const char *dot = strrchr(path_name(model), '.');
    size_t length = dot ? (size_t)(dot - model) : strlen(model);
    const char *beside = format("%.*s_ctx.onnx", (int)length, model);
    return out ? format("%s%s%s", out, *path_name(out) ? "/" : "", path_name(beside)) : beside;
}

int command_compile(const Arguments *arguments) {
    const char *output = output_file(arguments->model, arguments->out);
    SardOptions *options = options_from(arguments);
    set_profile(arguments, options);
    if (arguments->embed) REQUIRE(sard_options_set(options, "embed_engine", "1", &error));
    double start = seconds_now();
    progress("Compiling the model");
    REQUIRE(sard_model_compile(arguments->model, options, output, &error));
    progress(NULL);
    sard_options_free(options);

    report_begin(arguments->json);
    report_field("output", "Saved to", cell_text(output));
    report_field("compile_ms", "Time", cell_milliseconds(seconds_now() - start));
    report_end();
    return EXIT_SUCCESS;
}
