// The steps of a run, kept after the run has ended.
#ifndef SARD_CLI_STEPS_H
#define SARD_CLI_STEPS_H

#include "command.h"
#include "report.h"

typedef struct {
    SardStep seen; // With its own copies of the names, and no result.
    Cell result_type, result_shape;
    double *samples; // Seconds, one for each run.
    size_t sample_count;
} Step;

typedef struct {
    Step *items;
    size_t count;
    size_t next; // The position in the current run.
} Steps;

// Runs once. The first run lists the steps, and each later one adds their times.
void steps_record(Steps *steps, SardEngine *engine, SardValue *const *inputs);

// Sorts the samples. share is 0.5 for the median.
double percentile(double *samples, size_t count, double share);

bool step_is_reference(const Step *step);

// The node's name, or else its first output's.
const char *step_name(const SardStep *step);

// ---- profile.c ----

void report_profile(const Steps *steps);
void write_trace(const Steps *steps, const char *path);

#endif
