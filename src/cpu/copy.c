// Copies between any two layouts, and fills.
#include "cpu/backend.h"

#include <string.h>

enum { TARGET, SOURCE };

// A copy is cut into tiles of its two innermost axes: the target's densest, and the source's.
enum { TILE_ELEMENTS = 4096, TRANSPOSED_SIDE = 64 };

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
    if (size == sizeof(float) && target->strides[across] == 1) {
        copy->kernels->copy(&from, to, target->strides[down]);
        return;
    }
    for (int64_t i = 0; i < from.rows; i++)
        elements_copy(from.bytes + i * from.row_stride * size, from.column_stride,
                      to + i * target->strides[down] * size, target->strides[across], from.columns,
                      (size_t)size);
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

// Makes the source's dense axis the last but one, if it is not the last. Returns whether it did.
static bool choose_tile_axes(Tensor *tensors) {
    int rank = tensors[TARGET].rank, last = rank - 1, dense = last, permutation[MAX_RANK];
    for (int i = 0; rank == 1 && i < 2; i++)
        tensor_reshape(&tensors[i], 2, (int64_t[]){1, tensors[i].dims[0]});
    for (int axis = 0; axis < last; axis++)
        if (tensors[SOURCE].strides[axis] == 1 && tensors[SOURCE].strides[last] > 1) dense = axis;
    if (dense == last) return false;
    for (int i = 0; i < rank; i++) permutation[i] = i < dense || i == last ? i : i + 1;
    permutation[last - 1] = dense;
    for (int i = 0; i < 2; i++) tensor_permute(&tensors[i], permutation);
    return true;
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
    const MapKernels *kernels;
    const void *element;
    char *target;
    int64_t count, size;
} Fill;

static void fill_share(const void *arguments, Share share) {
    const Fill *fill = arguments;
    char *start = fill->target + share.first * fill->size;
    int64_t count = share.end - share.first;
    if (!fill->element) memset(start, 0, (size_t)(count * fill->size));
    else if (fill->size == sizeof(float))
        fill->kernels->fill(*(const float *)fill->element, (float *)start, count);
    else elements_copy(fill->element, 0, start, 1, count, (size_t)fill->size);
}

static Status run_fill(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    cpu_parallel(context, ((const Fill *)arguments)->count, 1, fill_share, arguments);
    return SARD_OK;
}

void cpu_bind_fill(Binder *binder, const Operand *element, const Operand *target) {
    if (target->tensor.count == 0) return;
    Fill *fill = BINDER_STEP(binder, "fill", run_fill, Fill);
    *fill = (Fill){.kernels = ((const Cpu *)binder_backend(binder))->kernels->map,
                   .count = target->tensor.count,
                   .size = (int64_t)element_size(target->tensor.type)};
    if (element) binder_link(binder, (void *)&fill->element, element);
    binder_link(binder, (void *)&fill->target, target);
}
