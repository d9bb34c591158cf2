// Operators that select, join and rescale the columns of a table.
#include "ops/expect.h"
#include "ops/infer.h"
#include "ops/ml/common.h"

#include <inttypes.h>
#include <math.h>

// ---- Scaler, Imputer and Binarizer ----

typedef struct {
    Numbers offset, scale;
} Scaler;

static const Field scaler_fields[] = {{FIELD(Scaler, offset)}, {FIELD(Scaler, scale)}, {0}};

// One number for all columns, or one for each. Broadcasting alone would stretch a single column.
static Value *emit_per_column(const LowerCall *call, Tensor list, ElementType type) {
    const Shape *table = &call->inputs[0]->shape;
    Builder *builder = call->builder;
    if (list.count == 1) list = tensor_dense(list.type, 0, NULL, list.data);
    else if (table->rank > 0 &&
             dim_differs(table->dims[table->rank - 1], dim_integer(list.count)) && !builder->status)
        builder->status = error_set(builder->error, SARD_INVALID_MODEL,
                                    "its input has shape %s, expected %" PRId64 " columns",
                                    shape_text(table).text, list.count);
    return emit_list(builder, list, type);
}

static Status scaler_lower(const LowerCall *call, Error *error) {
    (void)error;
    const Scaler *scaler = call->attributes;
    Builder *builder = call->builder;
    ElementType type = call->inputs[0]->shape.type == SARD_FLOAT64 ? SARD_FLOAT64 : SARD_FLOAT32;
    Value *x = emit(builder, VALUES(call->inputs[0]), "Cast to=%d", type);
    if (scaler->offset.count)
        x = emit(builder, VALUES(x, emit_per_column(call, numbers_tensor(scaler->offset), type)),
                 "Sub");
    if (scaler->scale.count)
        x = emit(builder, VALUES(x, emit_per_column(call, numbers_tensor(scaler->scale), type)),
                 "Mul");
    call->outputs[0] = emit(builder, VALUES(x), "Cast to=float");
    return builder->status;
}

typedef struct {
    Numbers imputed_value_floats;
    Integers imputed_value_int64s;
    float replaced_value_float;
    int64_t replaced_value_int64;
} Imputer;

static const Field imputer_fields[] = {{FIELD(Imputer, imputed_value_floats)},
                                       {FIELD(Imputer, imputed_value_int64s)},
                                       {FIELD(Imputer, replaced_value_float)},
                                       {FIELD(Imputer, replaced_value_int64)},
                                       {0}};

static Status imputer_lower(const LowerCall *call, Error *error) {
    const Imputer *imputer = call->attributes;
    Builder *builder = call->builder;
    Value *x = call->inputs[0];
    ElementType type = x->shape.type;
    Tensor fills;
    TRY(CHOOSE_LIST("imputed_value_*", &fills, error, numbers_tensor(imputer->imputed_value_floats),
                    integers_tensor(imputer->imputed_value_int64s)));
    bool floats = fills.type == SARD_FLOAT32;
    REQUIRE(floats == type_in(type, TYPES_FLOAT), error,
            "its input holds %s, but the imputed values are %s", element_name(type),
            element_name(fills.type));
    const void *replaced = floats ? (const void *)&imputer->replaced_value_float
                                  : (const void *)&imputer->replaced_value_int64;
    Value *marker = emit_list(builder, tensor_dense(fills.type, 0, NULL, (void *)replaced), type);
    Value *missing = floats && isnan(imputer->replaced_value_float)
                         ? emit(builder, VALUES(x), "IsNaN")
                         : emit(builder, VALUES(x, marker), "Equal");
    call->outputs[0] =
        emit(builder, VALUES(missing, emit_per_column(call, fills, type), x), "Where");
    return builder->status;
}

typedef struct {
    float threshold;
} Binarizer;

static const Field binarizer_fields[] = {{FIELD(Binarizer, threshold)}, {0}};

static Status binarizer_lower(const LowerCall *call, Error *error) {
    (void)error;
    Builder *builder = call->builder;
    ElementType type = call->inputs[0]->shape.type;
    ElementType compared = type == SARD_FLOAT32 ? type : SARD_FLOAT64;
    Value *x = emit(builder, VALUES(call->inputs[0]), "Cast to=%d", compared);
    Value *threshold = emit_scalar(builder, compared, ((Binarizer *)call->attributes)->threshold);
    Value *above = emit(builder, VALUES(x, threshold), "Greater");
    call->outputs[0] = emit(builder, VALUES(above), "Cast to=%d", type);
    return builder->status;
}

// ---- Normalizer ----

typedef enum { NORM_MAX, NORM_L1, NORM_L2 } Norm;
typedef struct {
    Norm norm;
} Normalizer;

static const char *const norm_names[] = {"MAX", "L1", "L2", NULL};
static const Field normalizer_fields[] = {{CHOICE("norm", Normalizer, norm, norm_names)}, {0}};

static Status normalizer_shape(const ShapeCall *call, Error *error) {
    Dim rows;
    TRY(table_rows(&call->inputs[0], &rows, error));
    return shape_like_input(call, error);
}

static double row_norm(Norm norm, const double *row, int64_t count) {
    double total = norm == NORM_MAX ? -INFINITY : 0;
    for (int64_t i = 0; i < count; i++) {
        if (norm == NORM_MAX) total = row[i] > total ? row[i] : total;
        else total += norm == NORM_L1 ? fabs(row[i]) : row[i] * row[i];
    }
    return norm == NORM_L2 ? sqrt(total) : total;
}

static Status normalizer_reference(const RunCall *call, Error *error) {
    (void)error;
    const Tensor *input = &call->inputs[0];
    int64_t columns = input->dims[input->rank - 1];
    double *row = arena_reserve(call->scratch, (size_t)columns, sizeof(double));
    for (int64_t first = 0; first < input->count; first += columns) {
        elements_convert(input->type,
                         (char *)input->data + (size_t)first * element_size(input->type),
                         SARD_FLOAT64, row, (size_t)columns);
        double norm = row_norm(((const Normalizer *)call->attributes)->norm, row, columns);
        double factor = norm == 0 ? 1 : 1 / norm;
        float *output = (float *)call->outputs[0].data + first;
        for (int64_t i = 0; i < columns; i++) output[i] = (float)(row[i] * factor);
    }
    return SARD_OK;
}

// ---- ArrayFeatureExtractor ----

static Status extractor_lower(const LowerCall *call, Error *error) {
    Builder *builder = call->builder;
    Value *table = call->inputs[0];
    TRY(expect_rank(&table->shape, "X", 1, MAX_RANK, error));
    if (table->shape.rank < 2) // A vector is one row.
        table = emit(builder, VALUES(table, EMIT_INTEGERS(builder, 1, 1)), "Expand");
    Value *columns = emit(builder, VALUES(call->inputs[1], EMIT_INTEGERS(builder, -1)), "Reshape");
    call->outputs[0] = emit(builder, VALUES(table, columns), "Gather axis=-1");
    return builder->status;
}

// ---- FeatureVectorizer ----

typedef struct {
    Integers inputdimensions;
    int64_t width; // Their sum.
} FeatureVectorizer;

static const Field vectorizer_fields[] = {{FIELD(FeatureVectorizer, inputdimensions)}, {0}};

static Status vectorizer_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    FeatureVectorizer *vectorizer = attributes;
    vectorizer->width = 0;
    for (size_t i = 0; i < vectorizer->inputdimensions.count; i++) {
        int64_t width = vectorizer->inputdimensions.items[i];
        REQUIRE(width >= 0 && width <= MAX_ELEMENTS - vectorizer->width, error,
                "attribute 'inputdimensions' holds %" PRId64 ", which is no possible size", width);
        vectorizer->width += width;
    }
    return SARD_OK;
}

static Status vectorizer_shape(const ShapeCall *call, Error *error) {
    const FeatureVectorizer *vectorizer = call->attributes;
    TRY(require_entries("inputdimensions", (int64_t)vectorizer->inputdimensions.count,
                        call->input_count, error));
    Dim rows = dim_unknown();
    for (int i = 0; i < call->input_count; i++) {
        Dim own = call->inputs[i].rank < 2 ? dim_integer(1) : call->inputs[i].dims[0];
        if (i == 0) rows = own;
        REQUIRE(dim_unify(&rows, own), error, "input %d has %s rows, expected %s", i,
                dim_text(own).text, dim_text(rows).text);
    }
    SHAPE_SET(&call->outputs[0], rows, dim_integer(vectorizer->width));
    return SARD_OK;
}

// Each input's rows are cut or padded with zeros to their declared width.
static Status vectorizer_reference(const RunCall *call, Error *error) {
    (void)error;
    const FeatureVectorizer *vectorizer = call->attributes;
    int64_t rows = call->outputs[0].dims[0];
    float *output = call->outputs[0].data;
    for (int64_t row = 0; row < rows; row++)
        for (int i = 0; i < call->input_count; i++) {
            const Tensor *input = &call->inputs[i];
            int64_t columns = input->count / rows;
            for (int64_t j = 0; j < vectorizer->inputdimensions.items[i]; j++) {
                size_t at = (size_t)(row * columns + j);
                *output++ = j < columns ? (float)element_number(input->type, input->data, at) : 0;
            }
        }
    return SARD_OK;
}

const Operator feature_operators[] = {
    {"Scaler", DOMAIN_ML, .signature = "X:T -> float", .types = TYPES_FEATURE,
     ATTRIBUTES(Scaler, scaler_fields, .offset = {0}), .lower = scaler_lower},
    {"Imputer", DOMAIN_ML, .signature = "X:T -> T", .types = TYPES_FEATURE,
     ATTRIBUTES(Imputer, imputer_fields, .replaced_value_float = 0), .lower = imputer_lower},
    {"Binarizer", DOMAIN_ML, .signature = "X:T -> T", .types = TYPES_FEATURE,
     ATTRIBUTES(Binarizer, binarizer_fields, .threshold = 0), .lower = binarizer_lower},
    {"Normalizer", DOMAIN_ML, .signature = "X:T -> float", .types = TYPES_FEATURE,
     ATTRIBUTES(Normalizer, normalizer_fields, .norm = NORM_MAX), .shape = normalizer_shape,
     .reference = normalizer_reference},
    {"ArrayFeatureExtractor", DOMAIN_ML, .signature = "X:T Y:int64 -> T", .lower = extractor_lower},
    {"FeatureVectorizer", DOMAIN_ML, .signature = "X:number* -> float",
     ATTRIBUTES(FeatureVectorizer, vectorizer_fields, .width = 0), .prepare = vectorizer_prepare,
     .shape = vectorizer_shape, .reference = vectorizer_reference},
    {0},
};
