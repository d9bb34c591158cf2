// Loading and running the model, as every command does it.
#include <stdlib.h>
#include <string.h>

#include "command.h"

static void log_message(void *is_verbose, SardLogLevel level, const char *message) {
    if (level == SARD_LOG_WARNING) note("warning: %s", message);
    else if (is_verbose) note("%s", message);
}

SardOptions *options_from(const Arguments *arguments) {
    SardOptions *options;
    REQUIRE(sard_options_create(&options, &error));
    sard_options_set_logger(options, log_message, (void *)arguments->verbose);
    for (size_t i = 0; i < arguments->options.count; i++) {
        char *value = format("%s", arguments->options.items[i]), *name = strsep(&value, "=");
        if (!value) fail_usage("--option is '%s', expected NAME=VALUE", name);
        SardError error;
        if (sard_options_set(options, name, value, &error)) fail_usage("%s", error.message);
        free(name);
    }
    return options;
}

SardEngine *load_engine(const Arguments *arguments, SardOptions *options) {
    SardEngine *engine;
    progress("Loading the model");
    REQUIRE(sard_engine_load(arguments->model, options, &engine, &error));
    progress(NULL);
    sard_options_free(options);
    return engine;
}

SardValue **run_engine(SardEngine *engine, SardValue *const *inputs, SardObserver observer,
                       void *user) {
    SardValue **outputs = allocate(sard_engine_info(engine)->output_count, sizeof *outputs);
    SardRunOptions options = {.size = sizeof options, .observer = observer, .observer_user = user};
    REQUIRE(sard_run(engine, inputs, outputs, &options, &error));
    return outputs;
}

void free_values(SardValue **values, size_t count) {
    for (size_t i = 0; i < count; i++) sard_value_free(values[i]);
    free(values);
}
