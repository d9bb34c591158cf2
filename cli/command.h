// The parsed command line, and the commands.
#ifndef SARD_CLI_COMMAND_H
#define SARD_CLI_COMMAND_H

#include "support.h"

typedef struct {
    const char **items;
    size_t count;
} Words;

// A flag that was not given is NULL, and one without a value is "".
typedef struct {
    const char *model;
    Words inputs;
    Words shapes;
    Words options; // NAME=VALUE, for sard_options_set.
    const char *json, *verbose;
    const char *out, *embed;
    const char *runs, *seconds, *profile, *trace;
    const char *dot;
    const char *tolerance;
} Arguments;

// Each returns the exit status.
int command_run(const Arguments *arguments);
int command_info(const Arguments *arguments);
int command_bench(const Arguments *arguments);
int command_explain(const Arguments *arguments);
int command_check(const Arguments *arguments);
int command_compile(const Arguments *arguments);
int command_doctor(const Arguments *arguments);

// A flag's value, which must be a number of at least lowest.
double number_argument(const char *flag, const char *text, double lowest, double fallback);

// The options that the command line gives.
SardOptions *options_from(const Arguments *arguments);

// Sets the shape profile that the --shape flags describe.
void set_profile(const Arguments *arguments, SardOptions *options);

// One point of a --shape's sizes, which are a range or else stand for every point.
typedef enum { SMALLEST, USUAL, LARGEST } RangePoint;
char *range_point(const char *sizes, RangePoint point);

// Frees the options.
SardEngine *load_engine(const Arguments *arguments, SardOptions *options);

// A value for each of the engine's inputs: given on the command line, or else made up.
SardValue **gather_inputs(const Arguments *arguments, const SardEngine *engine);

// Runs once, and returns new outputs. observer may be NULL.
SardValue **run_engine(SardEngine *engine, SardValue *const *inputs, SardObserver observer,
                       void *user);
void free_values(SardValue **values, size_t count);

#endif
