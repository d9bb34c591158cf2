// sard bench: how soon a model answers, how fast it runs, and how much memory it takes.
#include <stdlib.h>
#include <string.h>

#include "steps.h"

enum { MOST_RUNS = 1000000, MOST_PROFILED_RUNS = 200, FEWEST_RUNS = 3 };
static const double DEFAULT_SECONDS = 2, WARM_UP_SHARE = 0.1;

// Runs go on until either limit is reached.
typedef struct {
    double runs, seconds;
} Budget;

static Budget budget_from(const Arguments *arguments) {
    double no_limit = 1e9;
    return (Budget){number_argument("runs", arguments->runs, 1, MOST_RUNS),
                    number_argument("seconds", arguments->seconds, 0,
                                    arguments->runs ? no_limit : DEFAULT_SECONDS)};
}

static bool may_go_on(Budget budget, size_t runs, double seconds) {
    return (double)runs < budget.runs && (runs < FEWEST_RUNS || seconds < budget.seconds);
}

typedef struct {
    SardEngine *engine;
    SardValue **inputs;
    double *samples;
    size_t sample_count;
} Bench;

// Each run creates its outputs, as most callers' runs do.
static double time_run(const Bench *bench) {
    double start = seconds_now();
    free_values(run_engine(bench->engine, bench->inputs, NULL, NULL),
                sard_engine_info(bench->engine)->output_count);
    return seconds_now() - start;
}

// Returns the time of all the timed runs.
static double measure(Bench *bench, Budget budget) {
    double spent = 0;
    for (size_t runs = 0;
         (double)runs < WARM_UP_SHARE * budget.runs && spent < WARM_UP_SHARE * budget.seconds;
         runs++)
        spent += time_run(bench);
    for (spent = 0; may_go_on(budget, bench->sample_count, spent);)
        spent += *APPEND(bench->samples, bench->sample_count) = time_run(bench);
    return spent;
}

static Steps profile(const Bench *bench, Budget budget) {
    Steps steps = {0};
    if (budget.runs > MOST_PROFILED_RUNS) budget.runs = MOST_PROFILED_RUNS;
    double start = seconds_now();
    for (size_t runs = 0; may_go_on(budget, runs, seconds_now() - start); runs++)
        steps_record(&steps, bench->engine, bench->inputs);
    return steps;
}

static void report_latency(const Bench *bench, double spent) {
    static const struct {
        const char *key, *label;
        double share;
    } rows[] = {{"min_ms", "Fastest", 0},
                {"p50_ms", "Median", 0.5},
                {"p90_ms", "90%", 0.9},
                {"p99_ms", "99%", 0.99},
                {"max_ms", "Slowest", 1}};
    report_field("runs", "Runs", cell_count(bench->sample_count));
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        report_field(
            rows[i].key, rows[i].label,
            cell_milliseconds(percentile(bench->samples, bench->sample_count, rows[i].share)));
    report_field("runs_per_second", "Throughput",
                 cell_number("%.1f runs a second", (double)bench->sample_count / spent));
}

int command_bench(const Arguments *arguments) {
    Budget budget = budget_from(arguments);
    double start = seconds_now();
    Bench bench = {.engine = load_engine(arguments, options_from(arguments))};
    double load = seconds_now() - start;
    bench.inputs = gather_inputs(arguments, bench.engine);
    progress("Timing");
    double first_run = time_run(&bench);
    uint64_t peak = process_peak_memory(); // Before the samples take any.
    double spent = measure(&bench, budget);
    progress("Profiling");
    Steps steps = arguments->profile || arguments->trace ? profile(&bench, budget) : (Steps){0};
    if (arguments->trace) write_trace(&steps, arguments->trace);

    report_begin(arguments->json);
    if (arguments->profile) report_profile(&steps);
    report_field("device", "Device", cell_device(sard_engine_device(bench.engine)));
    report_field("load_ms", "Load", cell_milliseconds(load));
    report_field("first_run_ms", "First run", cell_milliseconds(first_run));
    report_field("peak_memory_bytes", "Peak memory", cell_bytes(peak));
    report_latency(&bench, spent);
    report_end();
    free(bench.samples);
    free_values(bench.inputs, sard_engine_info(bench.engine)->input_count);
    sard_engine_free(bench.engine);
    return EXIT_SUCCESS;
}
