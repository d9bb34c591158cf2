// Records what the library's observer sees.
#include "steps.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *copy_name(const char *name) { return format("%s", name ? name : ""); }

static const char *const *copy_names(const char *const *names, size_t count) {
    const char **copies = allocate(count, sizeof *copies);
    for (size_t i = 0; i < count; i++) copies[i] = copy_name(names[i]);
    return copies;
}

static Step copy_step(const SardStep *seen) {
    Step step = {*seen, cell_text(NULL), cell_text(NULL), NULL, 0};
    step.seen.node = copy_name(seen->node);
    step.seen.operation = copy_name(seen->operation);
    step.seen.kernel = copy_name(seen->kernel);
    step.seen.input_names = copy_names(seen->input_names, seen->input_count);
    step.seen.output_names = copy_names(seen->output_names, seen->output_count);
    step.seen.result = NULL;
    SardTensor result;
    if (seen->result && sard_tensor_describe(seen->result, &result)) {
        step.result_type = cell_text(sard_element_name(result.type));
        step.result_shape = cell_shape(result.rank, result.dims, NULL);
    }
    return step;
}

static void observe(void *user, const SardStep *seen) {
    Steps *steps = user;
    if (steps->next == steps->count) *APPEND(steps->items, steps->count) = copy_step(seen);
    Step *step = &steps->items[steps->next++];
    // A model that draws random numbers may take another branch this time.
    if (strcmp(step->seen.operation, seen->operation) == 0)
        *APPEND(step->samples, step->sample_count) = (double)seen->nanoseconds * 1e-9;
}

void steps_record(Steps *steps, SardEngine *engine, SardValue *const *inputs) {
    steps->next = 0;
    free_values(run_engine(engine, inputs, observe, steps), sard_engine_info(engine)->output_count);
}

static int compare_numbers(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double percentile(double *samples, size_t count, double share) {
    qsort(samples, count, sizeof *samples, compare_numbers);
    size_t rank = (size_t)ceil(share * (double)count);
    return samples[rank ? rank - 1 : 0];
}

bool step_is_reference(const Step *step) { return strcmp(step->seen.kernel, "reference") == 0; }

const char *step_name(const SardStep *step) {
    return (step->node && *step->node) || !step->output_count ? step->node : step->output_names[0];
}
