// What the classical machine-learning operators share: lists as tensors, and tables of rows.
#pragma once

#include "ops/builder.h"
#include "ops/scoring.h"

#define TYPES_FEATURE (TYPE_BIT(SARD_FLOAT32) | TYPE_BIT(SARD_FLOAT64) | TYPES_INDEX)

// A list as a vector. An empty list gives an absent tensor.
Tensor integers_tensor(Integers list);
Tensor numbers_tensor(Numbers list);
Tensor texts_tensor(Texts list);
Tensor attribute_tensor(const Datum *datum); // Accepts NULL.

// Of several attributes for one list, takes the one that is given. `name` stands for them all.
Status choose_list(const char *name, const Tensor *lists, size_t count, Tensor *chosen,
                   Error *error);
#define CHOOSE_LIST(name, chosen, error, ...) \
    choose_list(name, (Tensor[]){__VA_ARGS__}, COUNT_OF(((Tensor[]){__VA_ARGS__})), chosen, error)

Status choose_labels(Integers integers, Texts texts, Tensor *labels, Error *error);

// Fails unless the attribute has that many entries.
Status require_entries(const char *name, int64_t found, int64_t expected, Error *error);

// A constant vector of another type.
Value *emit_list(Builder *builder, Tensor list, ElementType type);

// How many rows a table has. A vector is one row.
Status table_rows(const Shape *table, Dim *rows, Error *error);

// The same for a table that must have that many columns.
Status table_rows_of(const Shape *table, Dim columns, Dim *rows, Error *error);

// A classifier's `type` function, given its labels.
static inline Status labels_type(const ShapeCall *call, const Scoring *scoring) {
    call->outputs[0].type = scoring->labels.type;
    return SARD_OK;
}

// Sard's operator Classify(raw scores) -> labels, scores. Without labels its first output is zeros.
typedef struct {
    Scoring scoring;
    Integers label_integers;
    Texts label_texts;
    int64_t targets; // How many raw scores a row has.
} Classify;

// A regressor's output, [rows, targets], from its raw scores.
Value *emit_transform(Builder *builder, Value *scores, int64_t targets, Transform transform);
