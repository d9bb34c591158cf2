// sard check: compares the optimised model on tuned kernels with the model as written on reference
// kernels. The outputs decide; the values in between show where a difference starts.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "names.h"
#include "steps.h"
#include "tensor.h"

static const double USUAL_TOLERANCE = 1e-4, HALF_PRECISION_TOLERANCE = 2e-2;

// ---- Differences ----

static bool have_same_form(const SardTensor *a, const SardTensor *b) {
    bool same = a->type == b->type && a->rank == b->rank;
    for (int i = 0; same && i < a->rank; i++) same = a->dims[i] == b->dims[i];
    return same;
}

static double real_difference(const double *found, const double *expected, size_t count) {
    double largest = 0, difference = 0;
    for (size_t i = 0; i < count; i++) {
        if (isfinite(expected[i])) largest = fmax(largest, fabs(expected[i]));
        if (found[i] == expected[i] || (isnan(found[i]) && isnan(expected[i]))) continue;
        if (!isfinite(found[i]) || !isfinite(expected[i])) return INFINITY;
        difference = fmax(difference, fabs(found[i] - expected[i]));
    }
    return difference > 0 ? difference / largest : 0;
}

static bool are_identical(const SardTensor *a, const SardTensor *b) {
    size_t count = element_count(a);
    if (a->type != SARD_STRING) return !count || !memcmp(a->data, b->data, count * sizeof(int64_t));
    const SardString *left = a->data, *right = b->data;
    for (size_t i = 0; i < count; i++)
        if (left[i].length != right[i].length ||
            (left[i].length && memcmp(left[i].bytes, right[i].bytes, left[i].length) != 0))
            return false;
    return true;
}

// The largest difference, as a share of the largest expected value. It is infinite where no
// tolerance applies: between shapes, strings, integers, or a number and NaN.
static double difference(const SardValue *found, const SardValue *expected) {
    if (sard_value_kind(found) != sard_value_kind(expected)) return INFINITY;
    SardTensor a, b;
    if (!sard_tensor_describe(found, &a) || !sard_tensor_describe(expected, &b)) {
        size_t count, expected_count;
        SardValue *const *items = sard_container_items(found, &count);
        SardValue *const *expected_items = sard_container_items(expected, &expected_count);
        double worst = count == expected_count ? 0 : INFINITY;
        for (size_t i = 0; i < count && isfinite(worst); i++)
            worst = fmax(worst, difference(items[i], expected_items[i]));
        return worst;
    }
    if (!have_same_form(&a, &b)) return INFINITY;
    SardElementType wide = widest_like(a.type);
    SardValue *wide_found = tensor_cast(found, wide), *wide_expected = tensor_cast(expected, wide);
    a = tensor_of(wide_found);
    b = tensor_of(wide_expected);
    double result = wide == SARD_FLOAT64    ? real_difference(a.data, b.data, element_count(&a))
                    : are_identical(&a, &b) ? 0
                                            : INFINITY;
    sard_value_free(wide_found);
    sard_value_free(wide_expected);
    return result;
}

// ---- Values in between ----

// A value in a loop is compared as it was the first time.
typedef struct {
    SardValue *value; // NULL once it has been compared.
    const char *name, *operation, *kernel;
    double difference;
} Kept;

typedef struct {
    double tolerance; // Negative for the default, which depends on the precision.
    bool is_half_precision;
    Names kept;
    size_t compared;
    const Kept *first_different;
} Check;

static double tolerance_of(const Check *check) {
    if (check->tolerance >= 0) return check->tolerance;
    return check->is_half_precision ? HALF_PRECISION_TOLERANCE : USUAL_TOLERANCE;
}

// A name that is empty or starts with "#" is not the model's.
static bool has_named_tensor(const SardStep *step) {
    return step->result && step->output_count && !strchr("#", *step->output_names[0]) &&
           sard_value_kind(step->result) == SARD_TENSOR;
}

static void keep_result(void *user, const SardStep *step) {
    Check *check = user;
    if (!has_named_tensor(step)) return;
    SardElementType type = tensor_of(step->result).type;
    if (type == SARD_FLOAT16 || type == SARD_BFLOAT16) check->is_half_precision = true;
    void **slot = names_slot(&check->kept, step->output_names[0]);
    if (*slot) return;
    Kept *kept = *slot = allocate(1, sizeof *kept);
    *kept = (Kept){tensor_clone(step->result), format("%s", step->output_names[0]),
                   format("%s", step->operation), format("%s", step->kernel), 0};
}

static void compare_result(void *user, const SardStep *step) {
    Check *check = user;
    Kept *kept = has_named_tensor(step) ? *names_slot(&check->kept, step->output_names[0]) : NULL;
    if (!kept || !kept->value) return;
    SardTensor found = tensor_of(kept->value), expected = tensor_of(step->result);
    // A back end may hold a value in another type or layout, and then it cannot be compared.
    if (!check->first_different && have_same_form(&found, &expected)) {
        check->compared++;
        kept->difference = difference(kept->value, step->result);
        if (kept->difference > tolerance_of(check)) check->first_different = kept;
    }
    sard_value_free(kept->value);
    kept->value = NULL;
}

// ---- The command ----

// It writes no file, which would replace that of the model under test.
static SardOptions *reference_options(const Arguments *arguments) {
    static const char *const settings[][2] = {
        {"device", "cpu"},         {"precision", "fp32"}, {"kernels", "reference"},
        {"optimization", "none"},  {"engine_cache", ""},  {"optimized_model_path", ""},
        {"ep.context_enable", "0"}};
    SardOptions *options = options_from(arguments);
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        REQUIRE(sard_options_set(options, settings[i][0], settings[i][1], &error));
    return options;
}

// The last value that the command line gives an option, or the default.
static const char *option_value(const Arguments *arguments, const char *name, const char *value) {
    const char *start = format("%s=", name);
    for (size_t i = 0; i < arguments->options.count; i++)
        if (!strncmp(arguments->options.items[i], start, strlen(start)))
            value = arguments->options.items[i] + strlen(start);
    return value;
}

// Whether products may round their factors, though their results are floats.
static bool rounds_factors(const Arguments *arguments, const SardEngine *engine) {
    if (strcmp(option_value(arguments, "precision", "fp32"), "fp32") != 0) return true;
    return sard_engine_device(engine).kind != SARD_CPU &&
           strcmp(option_value(arguments, "tf32", "1"), "0") != 0;
}

// Returns whether all agree.
static bool report_outputs(const Check *check, const SardModelInfo *info, SardValue **found,
                           SardValue **expected) {
    static const Column columns[] = {
        {"name", "Name"}, {"difference", "Difference"}, {"differs", ""}, {0}};
    bool agree = true;
    table_begin("outputs", "Outputs, with the largest difference as a share of the largest value",
                columns);
    for (size_t i = 0; i < info->output_count; i++) {
        double share = difference(found[i], expected[i]);
        bool differs = share > tolerance_of(check);
        table_row((Cell[]){cell_text(info->outputs[i].name), cell_number("%.2g", share),
                           cell_flag(differs, "differs")});
        agree &= !differs;
    }
    table_end();
    return agree;
}

static void report_verdict(const Check *check, bool agree) {
    const Kept *first = check->first_different;
    report_field("tolerance", "Tolerance", cell_number("%g", tolerance_of(check)));
    report_field("values_compared", "Values seen", cell_count(check->compared));
    report_field("first_difference", NULL, cell_text(first ? first->name : NULL));
    report_field("agree", NULL, cell_flag(agree, ""));
    if (first)
        report_remark(
            "The first value that differs is '%s', by %.2g. It comes from %s, on kernel %s.",
            cell_text(first->name).shown, first->difference, cell_text(first->operation).shown,
            cell_text(first->kernel).shown);
    report_remark("The outputs %s the reference.", agree ? "agree with" : "differ from");
}

int command_check(const Arguments *arguments) {
    Check check = {.tolerance = number_argument("tolerance", arguments->tolerance, 0, -1)};
    SardEngine *engine = load_engine(arguments, options_from(arguments));
    check.is_half_precision = rounds_factors(arguments, engine);
    const SardModelInfo *info = sard_engine_info(engine);
    SardValue **inputs = gather_inputs(arguments, engine);
    progress("Running the optimised model");
    // The answers come from a run like any user's, with no observer.
    SardValue **found = run_engine(engine, inputs, NULL, NULL);
    free_values(run_engine(engine, inputs, keep_result, &check), info->output_count);

    SardEngine *reference = load_engine(arguments, reference_options(arguments));
    progress("Running the reference, which is slow");
    SardValue **expected = run_engine(reference, inputs, compare_result, &check);

    report_begin(arguments->json);
    bool agree = report_outputs(&check, info, found, expected);
    report_verdict(&check, agree);
    report_end();
    free_values(expected, info->output_count);
    free_values(found, info->output_count);
    free_values(inputs, info->input_count);
    sard_engine_free(reference);
    sard_engine_free(engine);
    return agree ? EXIT_SUCCESS : EXIT_FAILURE;
}
