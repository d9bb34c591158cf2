#include "ops/ml/common.h"

#include <inttypes.h>

static Tensor list_tensor(ElementType type, const void *items, size_t count) {
    if (count == 0) return (Tensor){0};
    return tensor_dense(type, 1, (int64_t[]){(int64_t)count}, (void *)items);
}

Tensor integers_tensor(Integers list) { return list_tensor(SARD_INT64, list.items, list.count); }
Tensor numbers_tensor(Numbers list) { return list_tensor(SARD_FLOAT32, list.items, list.count); }
Tensor texts_tensor(Texts list) { return list_tensor(SARD_STRING, list.items, list.count); }

Tensor attribute_tensor(const Datum *datum) {
    if (!datum) return (Tensor){0};
    return list_tensor(datum->tensor.type, datum->tensor.data, (size_t)datum->tensor.count);
}

Status choose_list(const char *name, const Tensor *lists, size_t count, Tensor *chosen,
                   Error *error) {
    *chosen = (Tensor){0};
    for (size_t i = 0; i < count; i++) {
        if (!tensor_is_present(&lists[i])) continue;
        REQUIRE(!tensor_is_present(chosen), error, "it has several attributes '%s', expected one",
                name);
        *chosen = lists[i];
    }
    REQUIRE(tensor_is_present(chosen), error, "attribute '%s' is missing or empty", name);
    return SARD_OK;
}

Status choose_labels(Integers integers, Texts texts, Tensor *labels, Error *error) {
    return CHOOSE_LIST("classlabels_*", labels, error, integers_tensor(integers),
                       texts_tensor(texts));
}

Status require_entries(const char *name, int64_t found, int64_t expected, Error *error) {
    REQUIRE(found == expected, error, "attribute '%s' has %" PRId64 " entries, expected %" PRId64,
            name, found, expected);
    return SARD_OK;
}

Value *emit_list(Builder *builder, Tensor list, ElementType type) {
    Datum *datum = datum_tensor(builder->graph->arena, type, list.rank, list.dims);
    elements_convert(list.type, list.data, type, datum->tensor.data, (size_t)list.count);
    return graph_add_constant(builder->graph, "", datum);
}

Status table_rows(const Shape *table, Dim *rows, Error *error) {
    REQUIRE(table->rank == 1 || table->rank == 2, error,
            "its input has shape %s, expected [rows, features] or [features]",
            shape_text(table).text);
    *rows = table->rank == 1 ? dim_integer(1) : table->dims[0];
    return SARD_OK;
}

Status table_rows_of(const Shape *table, Dim columns, Dim *rows, Error *error) {
    TRY(table_rows(table, rows, error));
    REQUIRE(!dim_differs(table->dims[table->rank - 1], columns), error,
            "its input has shape %s, expected %s columns", shape_text(table).text,
            dim_text(columns).text);
    return SARD_OK;
}
