// MatMulNBits and GatherBlockQuantized, whose weights have a scale for each block of a row.
#include "ops/evaluate.h"
#include "ops/expect.h"
#include "ops/indexing.h"
#include "ops/neural/arithmetic.h"
#include "ops/quantized.h"

static Status check_bits(int64_t bits, Error *error) {
    if (bits == 2 || bits == 4 || bits == 8) return SARD_OK;
    return error_set(error, SARD_UNSUPPORTED, "bits is %" PRId64 ", expected 2, 4 or 8", bits);
}

// ---- MatMulNBits ----

static const Field nbits_fields[] = {{FIELD_NAMED("K", MatMulNBits, depth), .required = true},
                                     {FIELD_NAMED("N", MatMulNBits, columns), .required = true},
                                     {FIELD(MatMulNBits, bits)},
                                     {FIELD(MatMulNBits, block_size), .required = true},
                                     {FIELD(MatMulNBits, accuracy_level)},
                                     {FIELD(MatMulNBits, weight_prepacked)},
                                     {0}};

static Status nbits_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    const MatMulNBits *product = attributes;
    TRY(expect_size(product->depth, "K", 1, error));
    TRY(expect_size(product->columns, "N", 1, error));
    TRY(expect_size(product->block_size, "block_size", 16, error));
    REQUIRE((product->block_size & (product->block_size - 1)) == 0, error,
            "block_size is %" PRId64 ", expected a power of two", product->block_size);
    if (product->weight_prepacked)
        return error_set(error, SARD_UNSUPPORTED,
                         "its weights are prepacked for another runtime's kernels");
    return check_bits(product->bits, error);
}

static Status nbits_type(const ShapeCall *call, Error *error) {
    ElementType zeros = call->inputs[NBITS_ZEROS].type;
    REQUIRE(!zeros || type_in(zeros, TYPES_FLOAT | TYPE_BIT(SARD_UINT8)), error,
            "the zero points hold %s, expected uint8 or floats", element_name(zeros));
    return SARD_OK;
}

// Converters write these flat or in rows.
static Status expect_count(const Shape *shape, const char *name, int64_t rows, int64_t columns,
                           Error *error) {
    Dim count = dim_multiply(dim_integer(rows), dim_integer(columns));
    REQUIRE(!shape_is_present(shape) ||
                (!dim_is_invalid(count) && !dim_differs(shape_count(shape), count)),
            error, "%s has shape %s, expected %" PRId64 " by %" PRId64 " elements", name,
            shape_text(shape).text, rows, columns);
    return SARD_OK;
}

static Status nbits_shape(const ShapeCall *call, Error *error) {
    const MatMulNBits *product = call->attributes;
    const Shape *inputs = call->inputs, *a = &inputs[NBITS_A];
    int64_t columns = product->columns, blocks = divide_up(product->depth, product->block_size);
    TRY(expect_rank(a, "A", 1, MAX_RANK, error));
    REQUIRE(!dim_differs(a->dims[a->rank - 1], dim_integer(product->depth)), error,
            "A has shape %s, expected its last dimension to be K, %" PRId64, shape_text(a).text,
            product->depth);
    TRY(EXPECT_DIMS(&inputs[NBITS_BIAS], "the bias", error, dim_integer(columns)));
    shape_copy_dims(&call->outputs[0], a);
    call->outputs[0].dims[a->rank - 1] = dim_integer(columns);
    if (!dim_differs(shape_count(&inputs[NBITS_B]), dim_integer(0))) return SARD_OK;

    TRY(expect_count(&inputs[NBITS_B], "B", columns,
                     blocks * product->block_size * product->bits / 8, error));
    TRY(expect_count(&inputs[NBITS_SCALES], "scales", columns, blocks, error));
    bool packed = inputs[NBITS_ZEROS].type == SARD_UINT8;
    TRY(expect_count(&inputs[NBITS_ZEROS], "zero_points", columns,
                     packed ? divide_up(blocks * product->bits, 8) : blocks, error));
    const Shape *groups = &inputs[NBITS_GROUPS];
    if (shape_is_present(groups) && dim_is(shape_count(groups), blocks * product->block_size))
        return SARD_OK;
    return expect_count(groups, "g_idx", 1, product->depth, error);
}

double nbits_zero(const MatMulNBits *product, const Tensor *zeros, int64_t column, int64_t block) {
    int64_t blocks = divide_up(product->depth, product->block_size);
    if (!tensor_is_present(zeros)) return 1 << (product->bits - 1);
    if (zeros->type != SARD_UINT8)
        return element_number(zeros->type, zeros->data, (size_t)(column * blocks + block));
    const uint8_t *row =
        (const uint8_t *)zeros->data + column * divide_up(blocks * product->bits, 8);
    return packed_field(row, block, product->bits);
}

static Status decode_column(const RunCall *call, int64_t column, double *weights, Error *error) {
    const MatMulNBits *product = call->attributes;
    const Tensor *b = &call->inputs[NBITS_B], *scales = &call->inputs[NBITS_SCALES];
    const uint8_t *fields = (const uint8_t *)b->data + column * (b->count / product->columns);
    const int32_t *groups =
        call->inputs[NBITS_GROUPS].count ? call->inputs[NBITS_GROUPS].data : NULL;
    int64_t blocks = divide_up(product->depth, product->block_size);
    for (int64_t k = 0; k < product->depth;) {
        int64_t block = groups ? groups[k] : k / product->block_size;
        REQUIRE(block >= 0 && block < blocks, error,
                "g_idx holds %" PRId64 ", but there are %" PRId64 " blocks", block, blocks);
        double scale =
            element_number(scales->type, scales->data, (size_t)(column * blocks + block));
        double zero = nbits_zero(product, &call->inputs[NBITS_ZEROS], column, block);
        for (int64_t end = minimum(product->depth, k + (groups ? 1 : product->block_size)); k < end;
             k++)
            weights[k] = (packed_field(fields, k, product->bits) - zero) * scale;
    }
    return SARD_OK;
}

static Status nbits_reference(const RunCall *call, Error *error) {
    const MatMulNBits *product = call->attributes;
    const Tensor *output = &call->outputs[0], *bias = &call->inputs[NBITS_BIAS];
    const double *a = tensor_widen(&call->inputs[NBITS_A], call->scratch).data;
    double *weights = doubles_zeroed(call->scratch, product->depth);
    double *sums = doubles_zeroed(call->scratch, output->count);
    bool omitted = call->inputs[NBITS_B].count == 0;
    for (int64_t column = 0; column < product->columns; column++) {
        if (!omitted) TRY(decode_column(call, column, weights, error));
        double start = bias->count ? element_number(bias->type, bias->data, (size_t)column) : 0;
        for (int64_t row = 0; row < output->count / product->columns; row++)
            sums[row * product->columns + column] =
                start + (omitted ? 0 : dot(a + row * product->depth, weights, product->depth));
    }
    elements_convert(SARD_FLOAT64, sums, output->type, output->data, (size_t)output->count);
    return SARD_OK;
}

// ---- GatherBlockQuantized ----

enum { DATA, INDICES, SCALES, ZEROS };

static const Field gather_fields[] = {{FIELD(GatherBlockQuantized, gather_axis)},
                                      {FIELD(GatherBlockQuantized, quantize_axis)},
                                      {FIELD(GatherBlockQuantized, block_size)},
                                      {FIELD(GatherBlockQuantized, bits)},
                                      {0}};

static int64_t fields_per_element(const GatherBlockQuantized *gather, ElementType type) {
    return type == SARD_UINT8 ? 8 / gather->bits : 1;
}

// Scales have one entry for each block, and along the other axes either all entries or one.
static Status check_scales(const GatherBlockQuantized *gather, const Shape *table,
                           const Shape *scales, Error *error) {
    TRY(expect_rank(scales, "scales", table->rank, table->rank, error));
    Shape blocks = *table;
    int axis = axis_wrap(gather->quantize_axis, table->rank);
    blocks.dims[axis] = gather->block_size
                            ? dim_divide_up(table->dims[axis], dim_integer(gather->block_size))
                            : dim_integer(1);
    for (int i = 0; i < table->rank; i++)
        if (i != axis && !dim_differs(scales->dims[i], dim_integer(1)))
            blocks.dims[i] = dim_unknown();
    return expect_like(scales, "scales", &blocks, error);
}

static Status gather_shape(const ShapeCall *call, Error *error) {
    const GatherBlockQuantized *gather = call->attributes;
    Shape table = call->inputs[DATA], zeros = call->inputs[SCALES], *output = &call->outputs[0];
    const Shape *indices = &call->inputs[INDICES];
    if (table.type == SARD_UINT8) TRY(check_bits(gather->bits, error));
    TRY(expect_size(gather->block_size, "block_size", 0, error));
    TRY(axis_check(gather->gather_axis, table.rank, error));
    TRY(axis_check(gather->quantize_axis, table.rank, error));
    TRY(rank_check(table.rank + indices->rank - 1, error));
    int last = table.rank - 1, axis = axis_wrap(gather->gather_axis, table.rank);
    Dim fields = dim_integer(fields_per_element(gather, table.type));
    table.dims[last] = dim_multiply(table.dims[last], fields);
    TRY(check_scales(gather, &table, &call->inputs[SCALES], error));
    zeros.dims[last] = dim_divide_up(zeros.dims[last], fields);
    TRY(expect_like(&call->inputs[ZEROS], "zero_points", &zeros, error));

    shape_set_dims(output, axis, table.dims);
    for (int i = 0; i < indices->rank; i++) output->dims[output->rank++] = indices->dims[i];
    for (int i = axis + 1; i <= last; i++) output->dims[output->rank++] = table.dims[i];
    return SARD_OK;
}

// Where the row of the last axis that an index lies in starts.
static int64_t row_start(const Tensor *tensor, const int64_t *index) {
    int64_t start = 0;
    for (int i = 0; i < tensor->rank - 1; i++) start += index[i] * tensor->strides[i];
    return start;
}

// An element of a row, which may hold several fields a byte.
static inline double field_at(const Tensor *tensor, int64_t bits, int64_t start, int64_t column) {
    if (tensor->type == SARD_UINT8)
        return packed_field((const uint8_t *)tensor->data + start, column, bits);
    return element_number(tensor->type, tensor->data, (size_t)(start + column));
}

// Decodes the table from `index` along its last axis, as far as one scale serves, but at most
// `limit` elements. Returns how many.
static int64_t decode_run(const RunCall *call, int64_t *index, int64_t limit, float *values) {
    const GatherBlockQuantized *gather = call->attributes;
    const Tensor *data = &call->inputs[DATA], *scales = &call->inputs[SCALES];
    int last = data->rank - 1, axis = axis_wrap(gather->quantize_axis, data->rank);
    int64_t block[MAX_RANK], count = limit;
    for (int i = 0; i <= last; i++)
        block[i] = scales->dims[i] == 1 ? 0 : i == axis ? index[i] / gather->block_size : index[i];
    if (scales->dims[last] > 1)
        count = axis == last ? minimum(limit, gather->block_size - index[last] % gather->block_size)
                             : 1;

    const Tensor *zeros = &call->inputs[ZEROS];
    int64_t bits = gather->bits, start = row_start(data, index), first = index[last];
    double scale = field_at(scales, bits, row_start(scales, block), block[last]);
    double zero = data->type == SARD_UINT8 ? 1 << (bits - 1) : 0;
    if (tensor_is_present(zeros))
        zero = field_at(zeros, bits, row_start(zeros, block), block[last]);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)((field_at(data, bits, start, first + i) - zero) * scale);
    index[last] += count;
    return count;
}

static Status gather_reference(const RunCall *call, Error *error) {
    const GatherBlockQuantized *gather = call->attributes;
    const Tensor *indices = &call->inputs[INDICES], *output = &call->outputs[0];
    Tensor table = call->inputs[DATA];
    int last = table.rank - 1, axis = axis_wrap(gather->gather_axis, table.rank);
    table.dims[last] *= fields_per_element(gather, table.type);
    int64_t choices = table.dims[axis], width = axis == last ? 1 : table.dims[last];
    table.dims[axis] = indices->count;

    float *values = arena_reserve(call->scratch, (size_t)width, sizeof(float));
    char *target = output->data;
    int64_t position[MAX_RANK] = {0}, index[MAX_RANK];
    do {
        for (int i = 0; i <= last; i++) index[i] = position[i];
        TRY(index_read(indices, position[axis], choices, &index[axis], error));
        for (int64_t done = 0; done < width;)
            done += decode_run(call, index, width - done, values + done);
        elements_convert(SARD_FLOAT32, values, output->type, target, (size_t)width);
        target += (size_t)width * element_size(output->type);
    } while (index_next(position, table.dims, axis == last ? table.rank : last));
    return SARD_OK;
}

const Operator block_quantization_operators[] = {
    {"MatMulNBits", DOMAIN_MICROSOFT,
     .signature = "A:T B:uint8 scales:T zero_points:number? g_idx:int32? bias:T? -> T",
     .types = TYPES_FLOAT, .flags = OPERATOR_KEEPS_RANK,
     ATTRIBUTES(MatMulNBits, nbits_fields, .bits = 4), .prepare = nbits_prepare, .type = nbits_type,
     .shape = nbits_shape, .reference = nbits_reference},
    {"GatherBlockQuantized", DOMAIN_MICROSOFT,
     .signature = "data:U indices:index scales:T zero_points:U? -> T", .types = TYPES_FLOAT,
     ATTRIBUTES(GatherBlockQuantized, gather_fields, .quantize_axis = 1, .block_size = 128,
                .bits = 4),
     .shape = gather_shape, .reference = gather_reference},
    {0},
};
