// Linear models: a matrix product, and then Sard's operator Classify to finish the scores.
#include "ops/matmul.h"
#include "ops/ml/common.h"

#include <inttypes.h>

// ---- Classify ----

static const Field classify_fields[] = {TRANSFORM_FIELD(Classify),
                                        LABEL_FIELDS(Classify, "classlabels_ints"),
                                        {FIELD(Classify, targets)},
                                        {0}};

static Status read_labels(Classify *classify, Error *error) {
    return choose_labels(classify->label_integers, classify->label_texts, &classify->scoring.labels,
                         error);
}

static Status classify_prepare(Arena *arena, void *attributes, Error *error) {
    Classify *classify = attributes;
    REQUIRE(classify->targets > 0, error, "targets is %" PRId64 ", expected at least 1",
            classify->targets);
    if (classify->label_integers.count + classify->label_texts.count == 0) {
        size_t count = (size_t)classify->targets;
        classify->scoring.labels =
            integers_tensor((Integers){ARENA_ARRAY(arena, int64_t, count), count});
        return SARD_OK;
    }
    TRY(read_labels(classify, error));
    int64_t labels = classify->scoring.labels.count;
    if (labels == 2 && classify->targets == 1) classify->scoring.opposite = OPPOSITE_COMPLEMENT;
    else TRY(require_entries("classlabels_*", labels, classify->targets, error));
    return SARD_OK;
}

static Status classify_type(const ShapeCall *call, Error *error) {
    (void)error;
    return labels_type(call, &((const Classify *)call->attributes)->scoring);
}

static Status classify_shape(const ShapeCall *call, Error *error) {
    const Classify *classify = call->attributes;
    Dim rows;
    TRY(table_rows_of(&call->inputs[0], dim_integer(classify->targets), &rows, error));
    SHAPE_SET(&call->outputs[0], rows);
    SHAPE_SET(&call->outputs[1], rows,
              dim_integer(scoring_width(&classify->scoring, classify->targets)));
    return SARD_OK;
}

static Status classify_reference(const RunCall *call, Error *error) {
    (void)error;
    const Classify *classify = call->attributes;
    const Scoring *scoring = &classify->scoring;
    const Tensor *output = &call->outputs[1];
    const double *raw = call->inputs[0].data;
    for (int64_t row = 0; row < output->dims[0]; row++) {
        double *scores = (double *)output->data + row * output->dims[1];
        for (int64_t i = 0; i < classify->targets; i++) scores[i] = *raw++;
        scoring_write_label(scoring, scoring_choose(scoring, scores, classify->targets),
                            call->outputs[0].data, row);
        scoring_transform(scoring, scores, classify->targets);
    }
    return SARD_OK;
}

Value *emit_transform(Builder *builder, Value *scores, int64_t targets, Transform transform) {
    if (transform == TRANSFORM_NONE && scores->shape.rank == 2) return scores;
    Value *outputs[2];
    emit_many(builder, VALUES(scores), outputs, 2, "Classify targets=%" PRId64 " post_transform=%s",
              targets, transform_names[transform]);
    return outputs[1];
}

// ---- LinearClassifier and LinearRegressor ----

typedef struct {
    Classify classify; // First, so that its fields serve here too.
    Numbers coefficients, intercepts;
} Linear;

static const Field classifier_fields[] = {
    TRANSFORM_FIELD(Classify),
    LABEL_FIELDS(Classify, "classlabels_ints"),
    {FIELD(Linear, coefficients), .required = true},
    {FIELD(Linear, intercepts)},
    {IGNORED("multi_class")}, // It tells only how the model was trained.
    {0},
};
static const Field regressor_fields[] = {TRANSFORM_FIELD(Classify),
                                         {FIELD(Linear, coefficients), .required = true},
                                         {FIELD(Linear, intercepts)},
                                         {FIELD(Classify, targets)},
                                         {0}};

static Status regressor_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    const Linear *linear = attributes;
    int64_t count = (int64_t)linear->coefficients.count;
    REQUIRE(linear->classify.targets > 0 && count > 0 && count % linear->classify.targets == 0,
            error,
            "it has %" PRId64 " coefficients, expected as many for each of %" PRId64 " targets",
            count, linear->classify.targets);
    if (!linear->intercepts.count) return SARD_OK;
    return require_entries("intercepts", (int64_t)linear->intercepts.count,
                           linear->classify.targets, error);
}

static Status classifier_prepare(Arena *arena, void *attributes, Error *error) {
    Linear *linear = attributes;
    TRY(read_labels(&linear->classify, error));
    linear->classify.targets = linear->intercepts.count ? (int64_t)linear->intercepts.count
                                                        : linear->classify.scoring.labels.count;
    return regressor_prepare(arena, attributes, error);
}

static Value *emit_raw_scores(const LowerCall *call) {
    const Linear *linear = call->attributes;
    Builder *builder = call->builder;
    int64_t dims[] = {linear->classify.targets,
                      (int64_t)linear->coefficients.count / linear->classify.targets};
    Tensor weights = tensor_dense(SARD_FLOAT32, 2, dims, (void *)linear->coefficients.items);
    Value *table = emit(builder, VALUES(call->inputs[0]), "Cast to=float");
    Value *raw = emit_with(builder, VALUES(table, emit_list(builder, weights, SARD_FLOAT32)),
                           "MatMul", &(MatMul){.transpose_b = true, .alpha = 1});
    if (!linear->intercepts.count) return raw;
    Value *intercepts = emit_list(builder, numbers_tensor(linear->intercepts), SARD_FLOAT32);
    return emit(builder, VALUES(raw, intercepts), "Add");
}

static Status classifier_lower(const LowerCall *call, Error *error) {
    (void)error;
    return lower_to(call, VALUES(emit_raw_scores(call)), "Classify", call->attributes);
}

static Status regressor_lower(const LowerCall *call, Error *error) {
    (void)error;
    const Classify *classify = call->attributes;
    call->outputs[0] = emit_transform(call->builder, emit_raw_scores(call), classify->targets,
                                      classify->scoring.transform);
    return call->builder->status;
}

const Operator linear_operators[] = {
    {"Classify", DOMAIN_SARD, .signature = "scores:float -> own float", .flags = OPERATOR_WIDENS,
     ATTRIBUTES(Classify, classify_fields, .targets = 1), .prepare = classify_prepare,
     .type = classify_type, .shape = classify_shape, .reference = classify_reference},
    {"LinearClassifier", DOMAIN_ML, .signature = "X:T -> own float", .types = TYPES_FEATURE,
     ATTRIBUTES(Linear, classifier_fields, .classify.targets = 1), .prepare = classifier_prepare,
     .lower = classifier_lower},
    {"LinearRegressor", DOMAIN_ML, .signature = "X:T -> float", .types = TYPES_FEATURE,
     ATTRIBUTES(Linear, regressor_fields, .classify.targets = 1), .prepare = regressor_prepare,
     .lower = regressor_lower},
    {0},
};
