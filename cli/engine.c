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
        char *value = format("%s", arguments->options.items[i]), *name = cut_at(&value, '=');
        if (!value) fail_usage("--option is '%s', expected NAME=VALUE", name);
        SardError error;
        if (sard_options_set(options, name, value, &error)) fail_usage("%s", error.message);
        free(name);
    }
    return options;
}

char *range_point(const char *sizes, RangePoint point) {
    char *rest = format("%s", sizes), *parts[LARGEST + 1];
    for (size_t i = 0; i < COUNT_OF(parts); i++) parts[i] = cut_at(&rest, ':');
    if (rest || (parts[USUAL] && !parts[LARGEST]))
        fail_usage("the range in --shape is '%s', expected a form like 1x8:1x128:32x512", sizes);
    return parts[parts[USUAL] ? point : SMALLEST];
}

static void add_to_profile(FILE *profile, const char *word, RangePoint point) {
    const char *equals = strrchr(word, '=');
    if (!equals) fail_usage("--shape is '%s', expected NAME=SIZES, such as x=1x128", word);
    char *sizes = range_point(equals + 1, point);
    for (char *separator = sizes; (separator = strpbrk(separator, "X,"));) *separator = 'x';
    if (*sizes) fprintf(profile, ",%.*s:%s", (int)(equals - word), word, sizes);
}

void set_profile(const Arguments *arguments, SardOptions *options) {
    static const char *const names[] = {"shapes_min", "shapes_opt", "shapes_max"};
    for (RangePoint point = SMALLEST; point <= LARGEST; point++) {
        Text text;
        FILE *stream = text_start(&text);
        for (size_t i = 0; i < arguments->shapes.count; i++)
            add_to_profile(stream, arguments->shapes.items[i], point);
        const char *profile = text_finish(&text);
        SardError error;
        if (*profile && sard_options_set(options, names[point], profile + 1, &error))
            fail_usage("--shape: %s", error.message);
    }
}

static bool has_range(const Words *shapes) {
    for (size_t i = 0; i < shapes->count; i++) {
        const char *equals = strrchr(shapes->items[i], '=');
        if (equals && strchr(equals, ':')) return true;
    }
    return false;
}

SardEngine *load_engine(const Arguments *arguments, SardOptions *options) {
    if (has_range(&arguments->shapes)) set_profile(arguments, options);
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
