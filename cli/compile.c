// sard compile: saves a model as an engine.
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "report.h"

static const char *default_output(const char *model) {
    const char *dot = strrchr(path_name(model), '.');
    size_t length = dot ? (size_t)(dot - model) : strlen(model);
    return format("%.*s_ctx.onnx", (int)length, model);
}

int command_compile(const Arguments *arguments) {
    const char *output = arguments->out ? arguments->out : default_output(arguments->model);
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
    report_field("milliseconds", "Time", cell_milliseconds(seconds_now() - start));
    report_end();
    return EXIT_SUCCESS;
}
