// Where a run's time goes: by step, by kernel, and as a trace.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "escape.h"
#include "steps.h"

// The cost of one step, or of all that share a kernel.
typedef struct {
    const Step *first;
    size_t count;
    double seconds, operations, bytes;
} Cost;

static Cost cost_of(const Step *step) {
    return (Cost){step, 1, percentile(step->samples, step->sample_count, 0.5),
                  (double)step->seen.operations, (double)step->seen.bytes};
}

static Cell billions_a_second(double amount, double seconds) {
    return cell_number("%.1f", amount > 0 && seconds > 0 ? amount / seconds * 1e-9 : NAN);
}

// Fills the cells with which both tables begin.
#define COST_COLUMNS                                                                             \
    {"time_us", "Time, us"}, {"percent", "%"}, {"gflops", "GFLOP/s"}, {"gb_per_second", "GB/s"}, \
        {"is_reference", ""}, {"kernel", "Kernel"}
enum { COST_COLUMN_COUNT = 6 };

static void fill_cost(Cell *row, const Cost *cost, double total) {
    row[0] = cell_number("%.1f", cost->seconds * 1e6);
    row[1] = cell_number("%.1f", 100 * cost->seconds / total);
    row[2] = billions_a_second(cost->operations, cost->seconds);
    row[3] = billions_a_second(cost->bytes, cost->seconds);
    row[4] = cell_flag(step_is_reference(cost->first), "*");
    row[5] = cell_text(cost->first->seen.kernel);
}

static void report_by_step(const Steps *steps, double total) {
    static const Column columns[] = {
        COST_COLUMNS, {"operation", "Operation"}, {"shape", "Result"}, {"node", "Node"}, {0}};
    table_begin("steps", "Steps, in order", columns);
    for (const Step *step = steps->items; step < steps->items + steps->count; step++) {
        Cell row[] = {[COST_COLUMN_COUNT] = cell_text(step->seen.operation),
                      step->result_shape,
                      cell_text(step_name(&step->seen))};
        Cost cost = cost_of(step);
        fill_cost(row, &cost, total);
        table_row(row);
    }
    table_end();
}

// Each operator has a reference kernel of its own.
static bool share_kernel(const Step *a, const Step *b) {
    return !strcmp(a->seen.kernel, b->seen.kernel) &&
           (!step_is_reference(a) || !strcmp(a->seen.operation, b->seen.operation));
}

static int slowest_first(const void *left, const void *right) {
    double a = ((const Cost *)left)->seconds, b = ((const Cost *)right)->seconds;
    return (a < b) - (a > b);
}

static void report_by_kernel(const Steps *steps, double total) {
    static const Column columns[] = {
        COST_COLUMNS, {"operation", "For"}, {"step_count", "Steps"}, {0}};
    Cost *sums = allocate(steps->count, sizeof *sums), *end = sums;
    for (const Step *step = steps->items; step < steps->items + steps->count; step++) {
        Cost *sum = sums, cost = cost_of(step);
        while (sum < end && !share_kernel(sum->first, step)) sum++;
        if (sum == end) end++->first = step;
        sum->count++;
        sum->seconds += cost.seconds;
        sum->operations += cost.operations;
        sum->bytes += cost.bytes;
    }
    qsort(sums, (size_t)(end - sums), sizeof *sums, slowest_first);
    table_begin("kernels", "Kernels, slowest first", columns);
    for (const Cost *sum = sums; sum < end; sum++) {
        const char *operation = step_is_reference(sum->first) ? sum->first->seen.operation : NULL;
        Cell row[] = {[COST_COLUMN_COUNT] = cell_text(operation), cell_count(sum->count)};
        fill_cost(row, sum, total);
        table_row(row);
    }
    table_end();
    free(sums);
}

void report_profile(const Steps *steps) {
    double total = 0, in_reference = 0;
    for (const Step *step = steps->items; step < steps->items + steps->count; step++) {
        double seconds = cost_of(step).seconds;
        total += seconds;
        if (step_is_reference(step)) in_reference += seconds;
    }
    report_by_step(steps, total);
    report_by_kernel(steps, total);
    report_field("steps_ms", "All steps", cell_milliseconds(total));
    report_field("reference_ms", "* Untuned", cell_milliseconds(in_reference));
}

// The steps lie end to end, each with its median time.
void write_trace(const Steps *steps, const char *path) {
    FILE *file = create_file(path);
    double start = 0;
    fputc('[', file);
    for (const Step *step = steps->items; step < steps->items + steps->count; step++) {
        double duration = cost_of(step).seconds * 1e6;
        fprintf(file,
                "%s\n{\"name\": %s, \"cat\": \"Node\", \"ph\": \"X\", \"pid\": 0, \"tid\": 0, "
                "\"ts\": %.3f, \"dur\": %.3f, \"args\": {\"node\": %s, \"kernel\": %s, "
                "\"device\": %s, \"shape\": %s}}",
                step == steps->items ? "" : ",", for_json(step->seen.operation), start, duration,
                for_json(step_name(&step->seen)), for_json(step->seen.kernel),
                cell_device(step->seen.device).json, step->result_shape.json);
        start += duration;
    }
    fputs("\n]\n", file);
    close_file(file, path);
}
