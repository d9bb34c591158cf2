// Support vector machines. Their kernel functions become standard arithmetic, and Sard's operator
// PairwiseVote turns a classifier's kernel values into labels and scores.
#include "ops/compose.h"
#include "ops/ml/common.h"
#include "ops/neural/arithmetic.h"

#include <inttypes.h>
#include <math.h>

typedef enum { SVM_LINEAR, SVM_POLY, SVM_RBF, SVM_SIGMOID } SvmKernel;
static const char *const kernel_names[] = {"LINEAR", "POLY", "RBF", "SIGMOID", NULL};

typedef struct {
    Scoring scoring;
    Integers label_integers, vectors_per_class;
    Texts label_texts;
    SvmKernel kernel;
    Numbers kernel_params; // Gamma, the offset and the degree.
    Numbers support_vectors, coefficients, rho, prob_a, prob_b;
    int64_t vector_count; // Zero for a plain linear model.
    bool one_class;
} Svm;

// ---- SquaredDistances(table [rows, features], vectors [features, count]) -> [rows, count] ----
//
// As a matrix product it would lose its digits wherever a row is close to a vector.

static Status distances_shape(const ShapeCall *call, Error *error) {
    const Shape *table = &call->inputs[0], *vectors = &call->inputs[1];
    REQUIRE(vectors->rank == 2, error, "the support vectors have rank %d, expected 2",
            vectors->rank);
    Dim rows;
    TRY(table_rows_of(table, vectors->dims[0], &rows, error));
    SHAPE_SET(&call->outputs[0], rows, vectors->dims[1]);
    return SARD_OK;
}

static Status distances_reference(const RunCall *call, Error *error) {
    (void)error;
    const double *table = call->inputs[0].data, *vectors = call->inputs[1].data;
    int64_t features = call->inputs[1].dims[0], count = call->inputs[1].dims[1];
    for (int64_t row = 0; row < call->outputs[0].dims[0]; row++) {
        double *sums = (double *)call->outputs[0].data + row * count;
        for (int64_t i = 0; i < count; i++) sums[i] = 0;
        for (int64_t feature = 0; feature < features; feature++)
            for (int64_t i = 0; i < count; i++) {
                double difference = table[row * features + feature] - vectors[feature * count + i];
                sums[i] += difference * difference;
            }
    }
    return SARD_OK;
}

// ---- PairwiseVote(kernel values [rows, vectors]) -> labels, scores ----

static int64_t pair_count(const Svm *svm) {
    return svm->scoring.labels.count * (svm->scoring.labels.count - 1) / 2;
}

static Status read_classes(Svm *svm, Error *error) {
    svm->vector_count = 0;
    for (size_t i = 0; i < svm->vectors_per_class.count; i++) {
        int64_t count = svm->vectors_per_class.items[i];
        REQUIRE(count >= 0 && count <= (int64_t)svm->coefficients.count, error,
                "class %zu has %" PRId64 " support vectors, which the model does not hold", i,
                count);
        svm->vector_count += count;
    }
    return choose_labels(svm->label_integers, svm->label_texts, &svm->scoring.labels, error);
}

static Status vote_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    Svm *svm = attributes;
    TRY(read_classes(svm, error));
    int64_t classes = svm->scoring.labels.count;
    REQUIRE(classes >= 2, error, "it has one class, expected at least two");
    TRY(require_entries("vectors_per_class", (int64_t)svm->vectors_per_class.count, classes,
                        error));
    TRY(require_entries("rho", (int64_t)svm->rho.count, pair_count(svm), error));
    TRY(require_entries("coefficients", (int64_t)svm->coefficients.count,
                        (classes - 1) * svm->vector_count, error));
    TRY(require_entries("prob_b", (int64_t)svm->prob_b.count, (int64_t)svm->prob_a.count, error));
    if (svm->prob_a.count)
        return require_entries("prob_a", (int64_t)svm->prob_a.count, pair_count(svm), error);
    if (pair_count(svm) == 1)
        svm->scoring.opposite = svm->scoring.transform ? OPPOSITE_COMPLEMENT : OPPOSITE_NEGATIVE;
    return SARD_OK;
}

static Status vote_type(const ShapeCall *call, Error *error) {
    (void)error;
    return labels_type(call, &((const Svm *)call->attributes)->scoring);
}

static int64_t raw_score_count(const Svm *svm) {
    return svm->prob_a.count ? svm->scoring.labels.count : pair_count(svm);
}

static Status vote_shape(const ShapeCall *call, Error *error) {
    const Svm *svm = call->attributes;
    Dim rows;
    TRY(table_rows_of(&call->inputs[0], dim_integer(svm->vector_count), &rows, error));
    SHAPE_SET(&call->outputs[0], rows);
    SHAPE_SET(&call->outputs[1], rows,
              dim_integer(scoring_width(&svm->scoring, raw_score_count(svm))));
    return SARD_OK;
}

// The matrix of the quadratic form whose minimum is the classes' probabilities.
static void coupling_matrix(const Svm *svm, const double *decisions, double *matrix) {
    int64_t classes = svm->scoring.labels.count;
    for (int64_t i = 0; i < classes; i++) matrix[i * classes + i] = 0;
    for (int64_t i = 0, pair = 0; i < classes; i++)
        for (int64_t j = i + 1; j < classes; j++, pair++) {
            double margin = decisions[pair] * svm->prob_a.items[pair] + svm->prob_b.items[pair];
            double wins = fmin(fmax(1 / (1 + exp(margin)), 1e-7), 1 - 1e-7), loses = 1 - wins;
            matrix[i * classes + i] += loses * loses;
            matrix[j * classes + j] += wins * wins;
            matrix[i * classes + j] = matrix[j * classes + i] = -wins * loses;
        }
}

// Wu, Lin and Weng's second method (2004), with the stopping rule that libsvm trains under.
static void couple(const double *matrix, int64_t classes, double *slopes, double *shares) {
    for (int64_t i = 0; i < classes; i++) shares[i] = 1 / (double)classes;
    for (int round = 0; round < 100; round++) {
        for (int64_t i = 0; i < classes; i++)
            slopes[i] = dot(matrix + i * classes, shares, classes);
        double level = dot(shares, slopes, classes), worst = 0;
        for (int64_t i = 0; i < classes; i++) worst = fmax(worst, fabs(slopes[i] - level));
        if (worst < 0.005 / (double)classes) return;

        for (int64_t i = 0; i < classes; i++) {
            const double *row = matrix + i * classes;
            double step = (dot(shares, slopes, classes) - slopes[i]) / row[i];
            shares[i] += step;
            for (int64_t j = 0; j < classes; j++) {
                slopes[j] = (slopes[j] + step * row[j]) / (1 + step);
                shares[j] /= 1 + step;
            }
        }
    }
}

// Each vector weighs in the decisions between its own class and each of the others.
static void decide(const Svm *svm, const double *kernels, double *decisions) {
    int64_t classes = svm->scoring.labels.count;
    for (size_t i = 0; i < svm->rho.count; i++) decisions[i] = svm->rho.items[i];
    for (int64_t own = 0, first = 0; own < classes; first += svm->vectors_per_class.items[own++])
        for (int64_t row = 0; row < classes - 1; row++) {
            const float *weights = svm->coefficients.items + row * svm->vector_count + first;
            double sum = 0;
            for (int64_t i = 0; i < svm->vectors_per_class.items[own]; i++)
                sum += weights[i] * kernels[first + i];
            int64_t low = minimum(own, row), high = row < own ? own : row + 1;
            decisions[low * classes - low * (low + 1) / 2 + high - low - 1] += sum;
        }
}

static int64_t most_voted(const double *decisions, int64_t classes, double *votes) {
    for (int64_t i = 0; i < classes; i++) votes[i] = 0;
    for (int64_t i = 0; i < classes; i++)
        for (int64_t j = i + 1; j < classes; j++) votes[*decisions++ > 0 ? i : j]++;
    return scoring_choose(&(Scoring){0}, votes, classes);
}

static Status vote_reference(const RunCall *call, Error *error) {
    (void)error;
    const Svm *svm = call->attributes;
    const Tensor *output = &call->outputs[1];
    int64_t classes = svm->scoring.labels.count, pairs = pair_count(svm);
    double *decisions = ARENA_ARRAY(call->scratch, double, (size_t)pairs);
    double *work = ARENA_ARRAY(call->scratch, double, (size_t)classes);
    double *matrix = ARENA_ARRAY(call->scratch, double, (size_t)(classes * classes));
    for (int64_t row = 0; row < output->dims[0]; row++) {
        decide(svm, (const double *)call->inputs[0].data + row * svm->vector_count, decisions);
        double *scores = (double *)output->data + row * output->dims[1];
        scoring_write_label(&svm->scoring, most_voted(decisions, classes, work),
                            call->outputs[0].data, row);
        if (svm->prob_a.count) {
            coupling_matrix(svm, decisions, matrix);
            couple(matrix, classes, work, scores);
        } else {
            for (int64_t i = 0; i < pairs; i++) scores[i] = decisions[i];
        }
        scoring_transform(&svm->scoring, scores, raw_score_count(svm));
    }
    return SARD_OK;
}

// ---- SVMClassifier and SVMRegressor ----

static Status check_vectors(const Svm *svm, Error *error) {
    int64_t count = svm->vector_count, numbers = (int64_t)svm->support_vectors.count;
    REQUIRE(count > 0 && numbers > 0 && numbers % count == 0, error,
            "attribute 'support_vectors' has %" PRId64 " entries, expected as many for each of "
            "%" PRId64 " vectors",
            numbers, count);
    if (!svm->kernel_params.count) return SARD_OK;
    return require_entries("kernel_params", (int64_t)svm->kernel_params.count, 3, error);
}

static Status check_linear(const Svm *svm, int64_t targets, Error *error) {
    int64_t count = (int64_t)svm->coefficients.count;
    REQUIRE(count > 0 && count % targets == 0, error,
            "it has %" PRId64 " coefficients, expected as many for each of %" PRId64 " targets",
            count, targets);
    REQUIRE(svm->rho.count > 0, error, "attribute 'rho' is empty");
    return SARD_OK;
}

static Status classifier_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    Svm *svm = attributes;
    TRY(read_classes(svm, error));
    if (svm->vector_count > 0) return check_vectors(svm, error);
    return check_linear(svm, svm->scoring.labels.count, error);
}

static Status regressor_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    const Svm *svm = attributes;
    TRY(check_linear(svm, 1, error));
    if (svm->vector_count == 0) return SARD_OK;
    TRY(require_entries("coefficients", (int64_t)svm->coefficients.count, svm->vector_count,
                        error));
    return check_vectors(svm, error);
}

// A list that holds `rows` rows, transposed.
static Value *emit_columns(Builder *builder, Numbers list, int64_t rows) {
    int64_t dims[] = {rows, (int64_t)list.count / rows};
    Tensor matrix = tensor_dense(SARD_FLOAT32, 2, dims, (void *)list.items);
    tensor_permute(&matrix, (int[]){1, 0});
    return graph_add_constant(builder->graph, "", datum_copy(builder->graph->arena, &matrix));
}

// The kernel function of each row with each support vector; for a linear model, the rows.
static Value *emit_kernel_values(const LowerCall *call) {
    const Svm *svm = call->attributes;
    Builder *builder = call->builder;
    Value *table = emit(builder, VALUES(call->inputs[0]), "Cast to=float");
    if (svm->vector_count == 0) return table;
    const float *params = svm->kernel_params.count ? svm->kernel_params.items : (float[3]){0};
    Value *vectors = emit_columns(builder, svm->support_vectors, svm->vector_count);
    if (svm->kernel == SVM_RBF) {
        Value *distances = emit(builder, VALUES(table, vectors), "SquaredDistances");
        return emit(builder, VALUES(compose_with(builder, distances, "Mul", -params[0])), "Exp");
    }
    Value *products = emit(builder, VALUES(table, vectors), "MatMul");
    if (svm->kernel == SVM_LINEAR) return products;
    Value *scaled = compose_with(builder, products, "Mul", params[0]);
    Value *shifted = compose_with(builder, scaled, "Add", params[1]);
    if (svm->kernel == SVM_POLY) return compose_with(builder, shifted, "Pow", params[2]);
    return emit(builder, VALUES(shifted), "Tanh");
}

static Value *emit_weighted_sums(const LowerCall *call, int64_t targets) {
    const Svm *svm = call->attributes;
    Value *weights = emit_columns(call->builder, svm->coefficients, targets);
    Value *sums = emit(call->builder, VALUES(emit_kernel_values(call), weights), "MatMul");
    return compose_with(call->builder, sums, "Add", svm->rho.items[0]);
}

static Status classifier_lower(const LowerCall *call, Error *error) {
    (void)error;
    const Svm *svm = call->attributes;
    if (svm->vector_count > 0)
        return lower_to(call, VALUES(emit_kernel_values(call)), "PairwiseVote", svm);
    Classify classify = {svm->scoring, svm->label_integers, svm->label_texts,
                         svm->scoring.labels.count};
    return lower_to(call, VALUES(emit_weighted_sums(call, classify.targets)), "Classify",
                    &classify);
}

static Status regressor_lower(const LowerCall *call, Error *error) {
    (void)error;
    const Svm *svm = call->attributes;
    Builder *builder = call->builder;
    Value *scores = emit_weighted_sums(call, 1);
    if (svm->one_class) {
        Value *inside = compose_with(builder, scores, "Greater", 0);
        scores = emit(builder,
                      VALUES(inside, emit_scalar(builder, SARD_FLOAT32, 1),
                             emit_scalar(builder, SARD_FLOAT32, -1)),
                      "Where");
    }
    call->outputs[0] = emit_transform(builder, scores, 1, svm->scoring.transform);
    return builder->status;
}

// clang-format off
#define COEFFICIENT_FIELDS \
    TRANSFORM_FIELD(Svm), {FIELD(Svm, coefficients), .required = true}, \
    {FIELD(Svm, rho), .required = true}
#define KERNEL_FIELDS \
    {CHOICE("kernel_type", Svm, kernel, kernel_names)}, {FIELD(Svm, kernel_params)}, \
    {FIELD(Svm, support_vectors)}
#define CLASS_FIELDS \
    LABEL_FIELDS(Svm, "classlabels_ints"), {FIELD(Svm, vectors_per_class)}, \
    {FIELD(Svm, prob_a)}, {FIELD(Svm, prob_b)}
// clang-format on

static const Field vote_fields[] = {COEFFICIENT_FIELDS, CLASS_FIELDS, {0}};
static const Field classifier_fields[] = {COEFFICIENT_FIELDS, KERNEL_FIELDS, CLASS_FIELDS, {0}};
static const Field regressor_fields[] = {COEFFICIENT_FIELDS,
                                         KERNEL_FIELDS,
                                         {FIELD_NAMED("n_supports", Svm, vector_count)},
                                         {FIELD(Svm, one_class)},
                                         {0}};

const Operator svm_operators[] = {
    {"SquaredDistances", DOMAIN_SARD, .signature = "table:T vectors:T -> T", .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS, .shape = distances_shape, .reference = distances_reference},
    {"PairwiseVote", DOMAIN_SARD, .signature = "kernels:float -> own float",
     .flags = OPERATOR_WIDENS, ATTRIBUTES(Svm, vote_fields, .kernel = SVM_LINEAR),
     .prepare = vote_prepare, .type = vote_type, .shape = vote_shape, .reference = vote_reference},
    {"SVMClassifier", DOMAIN_ML, .signature = "X:T -> own float", .types = TYPES_FEATURE,
     ATTRIBUTES(Svm, classifier_fields, .kernel = SVM_LINEAR), .prepare = classifier_prepare,
     .lower = classifier_lower},
    {"SVMRegressor", DOMAIN_ML, .signature = "X:T -> float", .types = TYPES_FEATURE,
     ATTRIBUTES(Svm, regressor_fields, .kernel = SVM_LINEAR), .prepare = regressor_prepare,
     .lower = regressor_lower},
    {0},
};
