// Reading by index: Gather, GatherElements and GatherND.
#include "ops/tensor/gather.h"

#include "ops/tensor/lists.h"

#include <inttypes.h>

Status index_check(int64_t given, int64_t position, int64_t size, Error *error) {
    if (given >= -size && given < size) return SARD_OK;
    error_format(error, SARD_INVALID_MODEL,
                 "index %" PRId64 " (element %" PRId64 " of the indices) is out of range", given,
                 position);
    if (size == 0) return error_append(error, ": the axis is empty");
    return error_append(error, ", expected %" PRId64 " to %" PRId64, -size, size - 1);
}

Status index_read(const Tensor *indices, int64_t position, int64_t size, int64_t *index,
                  Error *error) {
    int64_t given = index_at(indices, position);
    *index = given < 0 ? given + size : given;
    return index_check(given, position, size, error);
}

// ---- Gather ----

static const Field gather_fields[] = {{FIELD(Gather, axis)}, {0}};

static void append_dims(Shape *output, const Shape *source, int first, int end) {
    for (int i = first; i < end; i++) output->dims[output->rank++] = source->dims[i];
}

static Status gather_shape(const ShapeCall *call, Error *error) {
    const Gather *gather = call->attributes;
    const Shape *data = &call->inputs[0], *indices = &call->inputs[1];
    Shape *output = &call->outputs[0];
    TRY(axis_check(gather->axis, data->rank, error));
    TRY(rank_check(data->rank - 1 + indices->rank, error));
    int axis = axis_wrap(gather->axis, data->rank);
    output->rank = 0;
    append_dims(output, data, 0, axis);
    append_dims(output, indices, 0, indices->rank);
    append_dims(output, data, axis + 1, data->rank);
    return SARD_OK;
}

static Status gather_reference(const RunCall *call, Error *error) {
    const Gather *gather = call->attributes;
    const Tensor *data = &call->inputs[0], *indices = &call->inputs[1];
    int axis = axis_wrap(gather->axis, data->rank);
    int64_t rows = count_before(data, axis), size = data->dims[axis];
    int64_t run = count_from(data, axis + 1), index;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t i = 0; i < indices->count; i++) {
            TRY(index_read(indices, i, size, &index, error));
            elements_move(data, (row * size + index) * run, &call->outputs[0],
                          (row * indices->count + i) * run, run);
        }
    return SARD_OK;
}

// ---- GatherElements ----

Status element_indices_check(const Shape *data, const Shape *indices, int64_t axis, Error *error) {
    TRY(axis_check(axis, data->rank, error));
    int along = axis_wrap(axis, data->rank);
    bool fits = indices->rank == data->rank;
    for (int i = 0; fits && i < data->rank; i++)
        fits = i == along || !dim_at_most(dim_add(data->dims[i], dim_integer(1)), indices->dims[i]);
    REQUIRE(fits, error,
            "the indices have the shape %s, expected one within the data's %s, apart from axis %d",
            shape_text(indices).text, shape_text(data).text, along);
    return SARD_OK;
}

Status element_offsets(const Tensor *data, const Tensor *indices, int64_t axis, Arena *scratch,
                       Offsets *offsets, Error *error) {
    int along = axis_wrap(axis, data->rank), last = data->rank - 1;
    *offsets = (Offsets){arena_reserve(scratch, (size_t)indices->count, sizeof(int64_t)),
                         indices->count, 1};
    Tensor places = *indices; // Of the indices themselves, within the data.
    for (int i = 0; i <= last; i++) places.strides[i] = i == along ? 0 : data->strides[i];
    for (int64_t position = 0, index; position < indices->count;) {
        int64_t start = tensor_offset(&places, position);
        for (int64_t i = 0; i < places.dims[last]; i++, position++) {
            TRY(index_read(indices, position, data->dims[along], &index, error));
            offsets->items[position] =
                start + i * places.strides[last] + index * data->strides[along];
        }
    }
    return SARD_OK;
}

static Status gather_elements_shape(const ShapeCall *call, Error *error) {
    const Gather *gather = call->attributes;
    shape_copy_dims(&call->outputs[0], &call->inputs[1]);
    return element_indices_check(&call->inputs[0], &call->inputs[1], gather->axis, error);
}

static void gather_runs(const RunCall *call, const Offsets *offsets) {
    for (int64_t i = 0; i < offsets->count; i++)
        elements_move(&call->inputs[0], offsets->items[i], &call->outputs[0], i * offsets->run,
                      offsets->run);
}

static Status gather_elements_reference(const RunCall *call, Error *error) {
    const Gather *gather = call->attributes;
    Offsets offsets;
    TRY(element_offsets(&call->inputs[0], &call->inputs[1], gather->axis, call->scratch, &offsets,
                        error));
    gather_runs(call, &offsets);
    return SARD_OK;
}

// ---- GatherND ----

static const Field gather_nd_fields[] = {{FIELD(GatherND, batch_dims)}, {0}};

Status tuple_indices_shape(const Shape *data, const Shape *indices, int64_t batch_dims,
                           Shape *picked, Error *error) {
    REQUIRE(batch_dims >= 0 && batch_dims < minimum(indices->rank, data->rank + 1), error,
            "the indices have the shape %s and the data %s, too few axes for %" PRId64
            " batch axes and a tuple of indices",
            shape_text(indices).text, shape_text(data).text, batch_dims);
    int batch = (int)batch_dims;
    Dim depth = indices->dims[indices->rank - 1];
    picked->rank = RANK_UNKNOWN;
    if (!dim_is_integer(depth)) return SARD_OK;
    REQUIRE(depth.number <= data->rank - batch, error,
            "each tuple has %" PRId64 " indices, expected at most %d for data of shape %s",
            depth.number, data->rank - batch, shape_text(data).text);
    int indexed = batch + (int)depth.number;
    TRY(rank_check(indices->rank - 1 + data->rank - indexed, error));
    picked->rank = 0;
    append_dims(picked, indices, 0, indices->rank - 1);
    append_dims(picked, data, indexed, data->rank);
    for (int i = 0; i < batch; i++)
        REQUIRE(dim_unify(&picked->dims[i], data->dims[i]), error,
                "batch axis %d differs between the data, %s, and the indices, %s", i,
                shape_text(data).text, shape_text(indices).text);
    return SARD_OK;
}

Status tuple_offsets(const Tensor *data, const Tensor *indices, int batch_dims, Arena *scratch,
                     Offsets *offsets, Error *error) {
    int last = indices->rank - 1, depth = (int)indices->dims[last];
    int64_t count = count_before(indices, last), index;
    int64_t per_batch = count_between(indices, batch_dims, last);
    *offsets = (Offsets){arena_reserve(scratch, (size_t)count, sizeof(int64_t)), count,
                         count_from(data, batch_dims + depth)};
    for (int64_t i = 0; i < count; i++) {
        int64_t position = i / per_batch;
        for (int j = 0; j < depth; j++) {
            int64_t size = data->dims[batch_dims + j];
            TRY(index_read(indices, i * depth + j, size, &index, error));
            position = position * size + index;
        }
        offsets->items[i] = position * offsets->run;
    }
    return SARD_OK;
}

static Status gather_nd_shape(const ShapeCall *call, Error *error) {
    const GatherND *gather = call->attributes;
    return tuple_indices_shape(&call->inputs[0], &call->inputs[1], gather->batch_dims,
                               &call->outputs[0], error);
}

static Status gather_nd_reference(const RunCall *call, Error *error) {
    const GatherND *gather = call->attributes;
    Offsets offsets;
    TRY(tuple_offsets(&call->inputs[0], &call->inputs[1], (int)gather->batch_dims, call->scratch,
                      &offsets, error));
    gather_runs(call, &offsets);
    return SARD_OK;
}

#define GATHERS .signature = "data:T indices:index -> T"

const Operator gather_operators[] = {
    {"Gather", GATHERS, .flags = OPERATOR_MOVES, ATTRIBUTES(Gather, gather_fields, 0),
     .shape = gather_shape, .reference = gather_reference},
    {"GatherElements", GATHERS, .flags = OPERATOR_MOVES | OPERATOR_KEEPS_RANK,
     ATTRIBUTES(Gather, gather_fields, 0), .shape = gather_elements_shape,
     .reference = gather_elements_reference},
    {"GatherND", GATHERS, .flags = OPERATOR_MOVES, ATTRIBUTES(GatherND, gather_nd_fields, 0),
     .shape = gather_nd_shape, .reference = gather_nd_reference},
    {0},
};
