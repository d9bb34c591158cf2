// Copies between any two layouts, and fills.
#include "cpu/backend.h"

#include <string.h>

enum { TARGET, SOURCE };

// A copy is cut into tiles of two axes: the target's densest, and one that suits the source.
enum { TILE_ELEMENTS = 4096, TRANSPOSED_SIDE = 64, SMALL_TILE = 512 };

#define INLINE static inline __attribute__((always_inline))

// Every processor has vectors of this size.
typedef uint8_t Sixteen __attribute__((vector_size(16)));

INLINE void repeat(const char *element, char *target, int64_t count, int64_t size) {
    char pattern[2 * sizeof(Sixteen)];
    int64_t done = 0, together = (int64_t)sizeof pattern / size;
#pragma GCC unroll 16
    for (int64_t i = 0; i < together; i++) memcpy(pattern + i * size, element, (size_t)size);
    for (; done + together <= count; done += together)
        memcpy(target + done * size, pattern, sizeof pattern);
    for (; done < count; done++) memcpy(target + done * size, pattern, (size_t)size);
}

void line_copy(const void *source, int64_t stride, void *target, int64_t count, int64_t size) {
    if (stride == 0 && size == 1) memset(target, *(const uint8_t *)source, (size_t)count);
    else if (stride == 0 && size == 4) repeat(source, target, count, 4);
    else if (stride == 0 && size == 8) repeat(source, target, count, 8);
    else elements_copy(source, stride, target, 1, count, (size_t)size);
}

// Transposes a square of bytes whose columns are dense.
static void transpose_bytes(const char *source, int64_t stride, char *target,
                            int64_t target_stride) {
    enum { SIDE = sizeof(Sixteen) };
    Sixteen square[SIDE], mixed[SIDE];
#pragma GCC unroll 16
    for (int i = 0; i < SIDE; i++) memcpy(&square[i], source + i * stride, SIDE);
#pragma GCC unroll 4
    for (int round = 1; round < SIDE; round *= 2) {
#pragma GCC unroll 8
        for (int i = 0; i < SIDE / 2; i++) {
            Sixteen a = square[i], b = square[i + SIDE / 2];
            mixed[2 * i] = __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21,
                                                   6, 22, 7, 23);
            mixed[2 * i + 1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28,
                                                       13, 29, 14, 30, 15, 31);
        }
#pragma GCC unroll 16
        for (int i = 0; i < SIDE; i++) square[i] = mixed[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < SIDE; i++) memcpy(target + i * target_stride, &square[i], SIDE);
}

// The last squares overlap those before them.
static void transpose_byte_tile(const Matrix *from, char *to, int64_t down) {
    enum { SIDE = sizeof(Sixteen) };
    for (int64_t i = 0; i < from->rows; i += SIDE)
        for (int64_t j = 0; j < from->columns; j += SIDE) {
            int64_t row = minimum(i, from->rows - SIDE), column = minimum(j, from->columns - SIDE);
            transpose_bytes(from->bytes + row + column * from->column_stride, from->column_stride,
                            to + row * down + column, down);
        }
}

// `down` and `across` are the target's strides.
static void copy_matrix(const GemmKernels *kernels, const Matrix *from, int64_t size, char *to,
                        int64_t down, int64_t across) {
    enum { NARROW = 3 };
    int64_t side = minimum(from->rows, from->columns);
    bool transposes = across == 1 && from->row_stride == 1 && from->column_stride > 1;
    bool has_rows = across == 1 && from->column_stride == 1;
    if (size == sizeof(float) && (has_rows || (transposes && side > NARROW)))
        kernels->copy(from, to, down);
    else if (size == 1 && transposes && side >= (int64_t)sizeof(Sixteen))
        transpose_byte_tile(from, to, down);
    else if (from->rows > from->columns && from->columns < PANEL)
        for (int64_t i = 0; i < from->columns; i++)
            elements_copy(from->bytes + i * from->column_stride * size, from->row_stride,
                          to + i * across * size, down, from->rows, (size_t)size);
    else
        for (int64_t i = 0; i < from->rows; i++) {
            const char *row = from->bytes + i * from->row_stride * size;
            if (across == 1)
                line_copy(row, from->column_stride, to + i * down * size, from->columns, size);
            else
                elements_copy(row, from->column_stride, to + i * down * size, across, from->columns,
                              (size_t)size);
        }
}

typedef struct {
    const GemmKernels *kernels;
    Tensor tensors[2]; // Coalesced, with at least two axes.
    Tensor tiles[2];   // The same with one element for each tile.
    int64_t tile_rows, tile_columns;
} Copy;

static void copy_tile(const Copy *copy, int64_t index) {
    const Tensor *target = &copy->tensors[TARGET], *source = &copy->tensors[SOURCE];
    int across = target->rank - 1, down = across - 1;
    int64_t size = (int64_t)element_size(target->type),
            tiles_across = copy->tiles[TARGET].dims[across];
    int64_t column = index % tiles_across * copy->tile_columns;
    int64_t row = index / tiles_across % copy->tiles[TARGET].dims[down] * copy->tile_rows;
    char *to = (char *)target->data + tensor_offset(&copy->tiles[TARGET], index) * size;
    Matrix from = {(const char *)source->data + tensor_offset(&copy->tiles[SOURCE], index) * size,
                   minimum(target->dims[down] - row, copy->tile_rows),
                   minimum(target->dims[across] - column, copy->tile_columns),
                   source->strides[down], source->strides[across]};
    copy_matrix(copy->kernels, &from, size, to, target->strides[down], target->strides[across]);
}

static void copy_tiles(const void *copy, Share share) {
    for (int64_t index = share.first; index < share.end; index++) copy_tile(copy, index);
}

static Status run_copy(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Copy *copy = arguments;
    cpu_parallel(context, copy->tiles[TARGET].count, copy->tile_rows * copy->tile_columns,
                 copy_tiles, copy);
    return SARD_OK;
}

// Puts the source's dense axis last but one, if it is not the last, or else a longer axis if tiles
// would be small. Returns whether tiles are transposed.
static bool choose_tile_axes(Tensor *tensors) {
    for (int i = 0, rank = tensors[TARGET].rank; rank == 1 && i < 2; i++)
        tensor_reshape(&tensors[i], 2, (int64_t[]){1, tensors[i].dims[0]});
    const Tensor *source = &tensors[SOURCE];
    int last = source->rank - 1, down = last - 1, permutation[MAX_RANK];
    for (int axis = 0; axis < last; axis++)
        if (source->strides[axis] == 1 && source->strides[last] > 1) down = axis;
    for (int axis = last - 1; axis >= 0; axis--)
        if (source->dims[down] * source->dims[last] < SMALL_TILE &&
            source->dims[axis] > 2 * source->dims[down])
            down = axis;
    for (int i = 0; i <= last; i++) permutation[i] = i < down || i == last ? i : i + 1;
    permutation[last - 1] = down;
    for (int i = 0; i < 2; i++) tensor_permute(&tensors[i], permutation);
    return source->strides[last - 1] == 1 && source->strides[last] > 1;
}

void cpu_bind_copy(Binder *binder, const Operand *source, const Operand *target) {
    if (target->tensor.count == 0) return;
    Tensor tensors[] = {target->tensor, source->tensor};
    tensors_coalesce(tensors, 2);
    bool transposes = choose_tile_axes(tensors);
    int across = tensors[TARGET].rank - 1, down = across - 1;
    int64_t rows = tensors[TARGET].dims[down], columns = tensors[TARGET].dims[across];

    Copy *copy = BINDER_STEP(binder, transposes ? "transpose" : "copy", run_copy, Copy);
    copy->kernels = ((const Cpu *)binder_backend(binder))->kernels->gemm;
    int64_t side = transposes ? minimum(rows, TRANSPOSED_SIDE) : 1;
    copy->tile_columns = minimum(columns, round_up(TILE_ELEMENTS / side, PANEL));
    copy->tile_rows = minimum(
        rows, round_up(divide_up(TILE_ELEMENTS, copy->tile_columns), transposes ? PANEL : 1));
    for (int i = 0; i < 2; i++) {
        Tensor *tiles = &copy->tiles[i];
        *tiles = copy->tensors[i] = tensors[i];
        tiles->dims[down] = divide_up(rows, copy->tile_rows);
        tiles->dims[across] = divide_up(columns, copy->tile_columns);
        tiles->strides[down] *= copy->tile_rows;
        tiles->strides[across] *= copy->tile_columns;
        tiles->count = count_from(tiles, 0);
    }
    binder_link(binder, (void *)&copy->tensors[TARGET].data, target);
    binder_link(binder, (void *)&copy->tensors[SOURCE].data, source);
}

typedef struct {
    const void *element;
    char *target;
    int64_t count, size;
} Fill;

static void fill_share(const void *arguments, Share share) {
    const Fill *fill = arguments;
    char *start = fill->target + share.first * fill->size;
    int64_t count = share.end - share.first;
    if (!fill->element) memset(start, 0, (size_t)(count * fill->size));
    else line_copy(fill->element, 0, start, count, fill->size);
}

static Status run_fill(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    cpu_parallel(context, ((const Fill *)arguments)->count, 1, fill_share, arguments);
    return SARD_OK;
}

void cpu_bind_fill(Binder *binder, const Operand *element, const Operand *target) {
    if (target->tensor.count == 0) return;
    Fill *fill = BINDER_STEP(binder, "fill", run_fill, Fill);
    *fill =
        (Fill){.count = target->tensor.count, .size = (int64_t)element_size(target->tensor.type)};
    if (element) binder_link(binder, (void *)&fill->element, element);
    binder_link(binder, (void *)&fill->target, target);
}
